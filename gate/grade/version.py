"""Tells apart grades that other code made. A release's number would not, for those who follow a branch."""

from functools import cache
from pathlib import Path

from gate.model.base import digest


@cache
def grading_version() -> str:
    return digest(*(file.read_bytes() for file in sorted(Path(__file__).parent.rglob("*.py"))))[:8]

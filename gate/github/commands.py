"""Speaks to the Actions runner: annotations, the job summary and step outputs."""

import os
import secrets
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from gate.model.report import Report
from gate.model.text import shorten, visible
from gate.report.links import source_path

MOST_ANNOTATIONS = 10  # GitHub shows no more of one level for a step


def annotate(level: str, message: str, **properties: str | int | None) -> None:
    listed = ",".join(
        f"{name}={_escaped(str(value)).replace(':', '%3A').replace(',', '%2C')}"
        for name, value in properties.items()
        if value
    )
    print(f"::{level} {listed}::{_escaped(shorten(message, 4000))}", flush=True)


def annotate_findings(report: Report) -> None:
    """Each on the line of the dataset that holds its case."""
    for level, blocking in (("error", True), ("warning", False)):
        findings = [each for each in report.findings if each.blocking == blocking and not each.waiver]
        for finding in findings[:MOST_ANNOTATIONS]:
            place = finding.source
            file = source_path(report.run, place) if place and not place.file.startswith("langsmith:") else None
            line = place.line if place and file else None
            annotate(level, finding.message, file=file, line=line, title=shorten(finding.id, 200))
    for error in report.errors[:MOST_ANNOTATIONS]:
        annotate("error", error, title="No verdict")


def write_summary(markdown: str) -> None:
    _append("GITHUB_STEP_SUMMARY", markdown + "\n")


def set_outputs(**outputs: str) -> None:
    end = secrets.token_hex(16)
    lines = (
        f"{name}<<{end}\n{value}\n{end}" if "\n" in value else f"{name}={value}" for name, value in outputs.items()
    )
    _append("GITHUB_OUTPUT", "\n".join(lines) + "\n")


@contextmanager
def commands_stopped() -> Iterator[None]:
    """The runner obeys nothing that is printed meanwhile."""
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", flush=True)
    try:
        yield
    finally:
        sys.stderr.flush()
        print(f"\n::{token}::", flush=True)


def _escaped(text: str) -> str:
    return visible(text).replace("%", "%25").replace("\n", "%0A").replace("##[", "##\\[")


def _append(variable: str, text: str) -> None:
    if file := os.environ.get(variable):
        with open(file, "a", encoding="utf-8") as stream:
            stream.write(text)

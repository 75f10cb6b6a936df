"""Files that tools leave behind, which are no part of a project unless they were committed."""

import os
from pathlib import Path

_FOLDERS = frozenset(
    {".git", ".hg", ".hypothesis", ".mypy_cache", ".nox", ".pytest_cache", ".ruff_cache", ".tox", ".venv"}
    | {"__pycache__", "gate-out", "node_modules"}
)
# Any one of these sets marks a virtual environment, a cache or an earlier run, whatever the folder is called.
_MARKS = (("pyvenv.cfg",), ("conda-meta",), ("CACHEDIR.TAG",), ("report.json", "trials.jsonl"))


def is_clutter(folder: Path) -> bool:
    return folder.name in _FOLDERS or any(all(os.path.lexists(folder / name) for name in marks) for marks in _MARKS)


def without_clutter(root: Path, paths: list[str]) -> list[str]:
    known = {"": False}

    def in_clutter(path: str) -> bool:
        folder = path.rpartition("/")[0]
        if folder not in known:
            known[folder] = in_clutter(folder) or is_clutter(root / folder)
        return known[folder]

    return [path for path in paths if not in_clutter(path) and path.rpartition("/")[2] not in _FOLDERS]

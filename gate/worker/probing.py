"""The trial's end of the probes, which `external/preload/probes.py` puts into changed code."""

import builtins
import os
from collections.abc import Mapping
from typing import Any

FOLDER = "GATE_PROBES"
_PRELOAD = os.path.join(os.path.dirname(__file__), "external", "preload")


def with_probes(variables: Mapping[str, str], folder: str) -> dict[str, str]:
    """For a process in which any Python is to load them."""
    path = os.pathsep.join(filter(None, (_PRELOAD, variables.get("PYTHONPATH"))))
    return {**variables, FOLDER: folder, "PYTHONPATH": path}


def pass_on_probes() -> None:
    """To a program that is given variables of its own, as MCP's client gives its servers."""
    if not (folder := os.environ.get(FOLDER)):
        return
    import subprocess

    start: Any = subprocess.Popen.__init__

    def probed(process: Any, *args: Any, **named: Any) -> None:
        if named.get("env") is not None and all(isinstance(name, str) for name in named["env"]):
            named["env"] = with_probes(named["env"], folder)
        start(process, *args, **named)

    probed.__wrapped__ = start  # type: ignore[attr-defined]
    subprocess.Popen.__init__ = probed  # type: ignore[assignment,method-assign]


def marks_so_far() -> list[str] | None:
    """Of the whole run. A trial carries them, so that shards and resumed runs add up."""
    marks = bytes(getattr(builtins, "__gate_ran__", b""))
    table = os.path.basename(os.environ.get(FOLDER, ""))
    return [f"{table}:{number}" for number, mark in enumerate(marks) if mark] or None

"""The files that earlier runs saw an agent read. They are kept among the trials, so one cache holds both."""

import contextlib
import os
import time
from pathlib import Path

from pydantic import ValidationError

from gate.model.base import Model, digest

KEPT_RUNS = 50


class Seen(Model):
    files: dict[str, str]  # each with the hash of its content
    whole: bool  # every case ran, so a file that is not listed was not read


class SeenFiles:
    def __init__(self, cache: Path, config_file: Path) -> None:
        self._folder = cache / "trials" / f"read-{digest(str(config_file))}"

    def runs(self) -> list[Seen]:
        found = []
        for file in self._folder.glob("*.json"):
            with contextlib.suppress(OSError, ValidationError):
                found.append(Seen.model_validate_json(file.read_bytes()))
        return found

    def add(self, seen: Seen) -> None:
        with contextlib.suppress(OSError):  # without it, more changes are run
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / f"{time.time_ns()}-{os.getpid()}.json").write_text(seen.model_dump_json())
            for old in sorted(self._folder.glob("*.json"))[:-KEPT_RUNS]:
                old.unlink()

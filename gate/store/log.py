"""A file of trials, one a line, that is only ever added to.

Large results and model replies are stored once, as `blobs/HASH.json`; a trial holds `{"$blob": HASH}` in their place.
"""

import fcntl
import os
import re
from collections.abc import Iterable, Iterator
from math import isfinite
from pathlib import Path
from typing import BinaryIO

from pydantic import ValidationError
from pydantic_core import from_json, to_json

from gate.model.base import Json, digest
from gate.model.evidence import Trial
from gate.model.grades import StoredTrial
from gate.model.problems import GateError, Problem
from gate.store.files import open_plain_file, read_plain_file, replace_file

LARGE = 16_384
# By type of event: the field that can grow, and the most bytes of it that stay in a large trial. Only a replay reads
# replies, and a trial may have dozens.
_KEPT = {"tool_call": ("result", LARGE), "model_call": ("reply", 1024)}
_CASE = re.compile(rb'"trial": ?\{"case": ?("[^"\\]*(?:\\.[^"\\]*)*")')
# How gate begins a line, unless the case's id has an escape.
_PLAIN_START = re.compile(rb'\{[^{]*"trial":\{"case":"([^"\\]*)","lane":"([a-z-]+)","round":(\d{1,9}),')

Place = tuple[str, str, int]  # a trial's case, lane and round


class TrialLog:
    def __init__(self, folder: Path) -> None:
        self.file = folder / "trials.jsonl"
        self._blobs = folder / "blobs"
        self._writer: BinaryIO | None = None
        self._end = 0

    def open(self) -> None:
        """Raises BlockingIOError while another run writes here."""
        writer = open_plain_file(self.file, "a+b", buffering=0)
        try:
            fcntl.flock(writer, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not os.path.samestat(os.fstat(writer.fileno()), self.file.stat()):
                raise BlockingIOError("another run has just set this log aside")
        except OSError:
            writer.close()
            raise
        self._writer = writer
        # A killed run can leave half a line behind.
        self._end = sum(len(line) for _, line in self._lines())
        writer.truncate(self._end)

    def append(self, stored: StoredTrial) -> int:
        """Returns the line's offset. The line is with the operating system when this returns."""
        assert self._writer, "the log is not open"
        encoded = _encode(stored)
        if len(encoded) > LARGE or b'"$blob"' in encoded:
            encoded = _encode(stored.model_copy(update={"trial": _set_aside(stored.trial, self._blobs)}))
        offset, rest = self._end, encoded + b"\n"
        try:
            while rest:
                rest = rest[self._writer.write(rest) :]
        except OSError:
            self._writer.truncate(offset)
            raise
        self._end += len(encoded) + 1
        return offset

    def __iter__(self) -> Iterator[tuple[int, StoredTrial]]:
        for number, (offset, line) in enumerate(self._lines(), 1):
            if line.strip():
                yield offset, self._decode(line, number)

    def offsets(self) -> dict[Place, int]:
        """Of the last trial in each place. Most lines need no parsing for that."""
        offsets = {}
        for number, (offset, line) in enumerate(self._lines(), 1):
            if start := _PLAIN_START.match(line):
                offsets[start[1].decode(errors="replace"), start[2].decode(), int(start[3])] = offset
            elif line.strip():
                trial = self._decode(line, number).trial
                offsets[trial.case, trial.lane, trial.round] = offset
        return offsets

    def at(self, offset: int) -> StoredTrial:
        with open_plain_file(self.file, "rb") as stream:
            stream.seek(offset)
            return self._decode(stream.readline(), None)

    def lines_of(self, cases: Iterable[str]) -> Iterator[list[bytes]]:
        """Each case's lines as they are stored. None is parsed, so this takes little longer than copying the file."""
        offsets: dict[bytes, list[int]] = {}
        for offset, line in self._lines():
            if found := _CASE.search(line):
                offsets.setdefault(found[1], []).append(offset)
        if not offsets:
            return
        with open_plain_file(self.file, "rb") as stream:
            for case in cases:
                lines = []
                for offset in offsets.get(to_json(case), ()):
                    stream.seek(offset)
                    lines.append(stream.readline())
                yield lines

    def start_of_blob(self, value: Json, most: int) -> str | None:
        """The first bytes of what a stored value stands for, if it is a blob."""
        if not (name := _name(value)):
            return None
        with open_plain_file(self._blobs / f"{name}.json", "rb") as stream:
            return stream.read(most).decode(errors="ignore")

    def close(self) -> None:
        if self._writer:
            self._writer.close()
            self._writer = None

    def _lines(self) -> Iterator[tuple[int, bytes]]:
        if not self.file.exists():
            return
        offset = 0
        with open_plain_file(self.file, "rb") as stream:
            for line in stream:
                if line.endswith(b"\n"):
                    yield offset, line
                offset += len(line)

    def _decode(self, line: bytes, number: int | None) -> StoredTrial:
        try:
            stored = StoredTrial.model_validate_json(line)
            if not all(map(isfinite, stored.grade.metrics.values())):
                raise ValueError("one of its figures is not a number")
            if b'"$blob"' in line:
                _bring_back(stored.trial, self._blobs)
        except (ValueError, OSError) as error:
            raise unreadable(self.file, error, number) from error
        return stored


def unreadable(file: Path, error: Exception, line: int | None = None) -> GateError:
    why = str(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        why = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
    cure = "use the folder as `gate run` wrote it, with this version of gate or a later one"
    return GateError(Problem(f"this is not a stored run that gate can read ({why})", cure, str(file), line))


def _encode(stored: StoredTrial) -> bytes:
    return StoredTrial.__pydantic_serializer__.to_json(stored, exclude_none=True)


def _set_aside(trial: Trial, folder: Path) -> Trial:
    events = []
    for event in trial.events:
        field, most = _KEPT.get(event.type, (None, 0))
        if field and (len(encoded := to_json(value := getattr(event, field))) > most or _name(value)):
            file = folder / f"{digest(encoded)}.json"
            if not file.exists():
                folder.mkdir(exist_ok=True)
                replace_file(file, encoded)
            event = event.model_copy(update={field: {"$blob": file.stem}})
        events.append(event)
    return trial.model_copy(update={"events": events})


def _bring_back(trial: Trial, folder: Path) -> None:
    for event in trial.events:
        field, _ = _KEPT.get(event.type, (None, 0))
        if field and (name := _name(getattr(event, field))):
            setattr(event, field, from_json(read_plain_file(folder / f"{name}.json")))


def _name(result: Json) -> str | None:
    name = result.get("$blob") if isinstance(result, dict) and len(result) == 1 else None
    return name if isinstance(name, str) and re.fullmatch("[0-9a-f]{20}", name) else None

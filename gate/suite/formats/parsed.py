"""What every format is read into, and the limits that they share."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gate.model.base import Json
from gate.model.problems import GateError, Problem
from gate.suite.names import snake

MAX_DEPTH = 100

_SLIPS = {
    "^```": "Remove the ``` lines of the Markdown code block.",
    "^(<{7}|={7}|>{7})": "Resolve the merge conflict.",
    "(^|:) *\xa0": "Replace the no-break spaces, which come with text copied from a web page, with plain ones.",
}

Keys = Sequence[str | int]
Lines = Mapping[str | int, int]


@dataclass(frozen=True)
class Document:
    data: Json
    file: str
    lines: Callable[[Keys], Lines]  # the line of each member of the list or mapping under these keys

    def line(self, *paths: Keys) -> int | None:
        """The line of whichever path can be followed furthest, in any spelling of its keys."""
        found = max(map(self._follow, paths), key=len)
        return self.lines(found[:-1]).get(found[-1]) if found else None

    def problem(self, path: Keys, message: str, cure: str) -> Problem:
        return Problem(message, cure, self.file, self.line(path))

    def _follow(self, path: Keys) -> Keys:
        value, found = self.data, []
        for key in path:
            if isinstance(value, dict) and isinstance(key, str):
                if key not in value:
                    key = next((written for written in value if snake(written) == key), key)
                if key not in value:
                    break
            elif not (isinstance(value, list) and isinstance(key, int) and key < len(value)):
                break
            found.append(key)
            value = value[key]
        return found


class Row(NamedTuple):
    """One record of a file. `document` and `path` are set where it may span lines."""

    data: Json
    line: int | None
    document: Document | None = None
    path: Keys = ()


def usual_slip(text: str, line: int, more: Mapping[str, str]) -> str | None:
    """The cure for a syntax error on or just above this line, where it shows one of the usual causes."""
    near = "\n".join(text.split("\n", line)[max(line - 2, 0) : line])
    return next((cure for sign, cure in {**_SLIPS, **more}.items() if re.search(sign, near, re.MULTILINE)), None)


def too_deep(file: str, line: int | None) -> GateError:
    return GateError(Problem(f"This is nested more than {MAX_DEPTH} levels deep.", "Flatten it.", file, line))


def repeated_key(key: str, first_line: int, file: str, line: int) -> Problem:
    also = "" if first_line == line else f", here and on line {first_line}"
    return Problem(f"The key `{key}` is written twice{also}.", "Keep one of the two.", file, line)

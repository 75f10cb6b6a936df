"""Strict JSON and JSON Lines. Lines are looked up only when someone asks for one."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

from pydantic_core import from_json, to_json

from gate.model.base import Json
from gate.model.problems import GateError, Problem
from gate.suite.formats.parsed import MAX_DEPTH, Document, Keys, Lines, Row, repeated_key, too_deep, usual_slip

_PUNCTUATION = re.compile(r"[\s,:]*")
_PLACE = re.compile(r"(.*) at line (\d+) column (\d+)", re.DOTALL)
_SLIPS = {
    r"^\s*(//|#|/\*)": "Remove the comment: JSON has none. YAML has.",
    r"[:,\[]\s*-?(NaN|Infinity)\b": "JSON has no NaN or Infinity. Write a number, or null.",
}
_CURES = {
    "trailing comma": "Remove the comma before the closing bracket.",
    "trailing characters": "Keep one value here. One record a line goes in a .jsonl file, with no comma after it.",
    "key must be a string": 'Put keys in straight double quotes ("). JSON has no comments; YAML has.',
    "EOF": "Close every bracket and quote. In a .jsonl file, each record stays on one line.",
    "control character": "Close the quote, or write a line break as \\n and a tab as \\t.",
    "invalid escape": "Write a backslash as \\\\.",
    "expected value": 'A value is text in straight double quotes ("), a number, true, false, null, [...] or {...}.',
}


def parse_json(text: str, file: str) -> Document:
    return Document(json_value(text, file), file, _Outline(text).lines)


def parse_json_lines(text: str, file: str) -> Iterator[Row | Problem]:
    lines = text.split("\n")
    if lines[0].strip() in ("[", "{"):
        cure = "Name the file .json, or put each record on one line."
        raise GateError(Problem("This is JSON spread over several lines, not JSON Lines.", cure, file, 1))
    for number, line in enumerate(lines, 1):
        if line and not line.isspace():
            try:
                yield Row(json_value(line, file, number), number)
            except GateError as error:
                yield from error.problems


def json_value(text: str, file: str, first_line: int = 1) -> Json:
    try:
        value = from_json(text, allow_inf_nan=False)
    except ValueError as error:
        raise _syntax_error(str(error), text, file, first_line) from None
    if text.count("{") + text.count("[") > MAX_DEPTH and _is_too_deep(value):
        raise too_deep(file, first_line)
    rewritten = to_json(value)
    if b"Infinity" in rewritten and rewritten.count(b"Infinity") > text.count("Infinity"):
        raise GateError(Problem("A number here is too large.", "Put it in quotes, if it is an id.", file, first_line))
    if _may_repeat_a_key(text, rewritten):
        outline = _Outline(text, first_line)
        if problems := list(outline.repeated_keys(outline.start, file)):
            raise GateError(*problems)
    return value


def _is_too_deep(value: Json) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        containers = (each for each in level if type(each) in (dict, list))
        level = [member for each in containers for member in (each.values() if type(each) is dict else each)]
    return bool(level)


def _may_repeat_a_key(text: str, rewritten: bytes) -> bool:
    """The parser keeps the last of two equal keys, and does not tell. But the other's quotes are then missing."""
    return text.count('"') + text.count("\\u0022") > rewritten.count(b'"')


def _syntax_error(error: str, text: str, file: str, first_line: int) -> GateError:
    if not text.strip():
        return GateError(Problem("This file is empty.", "Write its content, or remove it.", file))
    place = _PLACE.fullmatch(error)
    what, line, column = place.groups() if place else (error, "1", "1")
    number = first_line + int(line) - 1
    if "recursion" in what:
        return too_deep(file, number)
    cure = next((cure for sign, cure in _CURES.items() if sign in what), "Check the commas, quotes and brackets there.")
    cure = usual_slip(text, int(line), _SLIPS) or cure
    return GateError(Problem(f"This is not valid JSON: {what} at column {column}.", cure, file, number))


class _Outline:
    """Finds places in a text that is known to be valid JSON."""

    _skip = json.JSONDecoder(parse_int=str, parse_float=str).raw_decode

    def __init__(self, text: str, first_line: int = 1) -> None:
        self.text = text
        self.first_line = first_line
        self.start = self._next(0)
        self._seen: dict[int, tuple[Lines, Lines]] = {}

    def lines(self, path: Keys) -> Lines:
        offset = self.start
        for key in path:
            offset = self._index(offset)[1][key]
        return self._index(offset)[0]

    def repeated_keys(self, offset: int, file: str) -> Iterator[Problem]:
        first: dict[str | int, int] = {}
        for key, start, value_start in self._members(offset):
            if first.setdefault(key, start) != start:
                yield repeated_key(str(key), self._line(first[key]), file, self._line(start))
            yield from self.repeated_keys(value_start, file)

    def _index(self, offset: int) -> tuple[Lines, Lines]:
        """Each member's line, and the offset of its value."""
        if offset not in self._seen:
            members = list(self._members(offset))
            lines = {key: self._line(start) for key, start, _ in members}
            self._seen[offset] = lines, {key: value_start for key, _, value_start in members}
        return self._seen[offset]

    def _members(self, offset: int) -> Iterator[tuple[str | int, int, int]]:
        opener = self.text[offset]
        if opener not in "[{":
            return
        position, index = self._next(offset + 1), 0
        while self.text[position] not in "]}":
            key, end = self._skip(self.text, position) if opener == "{" else (index, position)
            value_start = self._next(end)
            yield key, position, value_start
            position, index = self._next(self._skip(self.text, value_start)[1]), index + 1

    def _next(self, offset: int) -> int:
        gap = _PUNCTUATION.match(self.text, offset)
        return gap.end() if gap else offset

    def _line(self, offset: int) -> int:
        return self.first_line + bisect_left(self._breaks, offset)

    @cached_property
    def _breaks(self) -> list[int]:
        return [found.start() for found in re.finditer("\n", self.text)]

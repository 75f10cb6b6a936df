"""YAML, read into the values that JSON has.

Only true, false, null and plain decimal numbers are anything but text, so `no`, `007`, `12:30` and `2027-02-01` stay
as they were typed. Values are built from the parser's events, because PyYAML's own builder recurses without a
limit, expands aliases without a limit, and keeps the last of two equal keys.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from gate.model.base import Json
from gate.model.problems import GateError, Problem
from gate.suite.formats.parsed import MAX_DEPTH, Document, Keys, Lines, repeated_key, too_deep, usual_slip

MAX_ALIASED = 20_000_000  # what aliases may add to a file: characters, and `_VALUE_SIZE` more for each value
_VALUE_SIZE = 10

_CONSTANTS: dict[str, Json] = {"": None, "~": None}
for _word, _value in (("null", None), ("true", True), ("false", False)):
    _CONSTANTS |= dict.fromkeys((_word, _word.title(), _word.upper()), _value)
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,99})")
_DECIMAL = re.compile(r"-?((0|[1-9][0-9]{0,99})?\.[0-9]+([eE][-+]?[0-9]{1,2})?|[1-9][eE][-+][0-9]{1,2})")
_NUMBER_SIGN = re.compile(r" (#[A-Z-]{0,10}[0-9]\w{0,30})")  # as in: Refund order #1042
_TEXT_TAGS = ("!", "tag:yaml.org,2002:str", "tag:yaml.org,2002:timestamp")
_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("int", "float", "bool", "null", "map", "seq")}
_QUOTE = "Check the indentation, and put quotes around text that has `: ` or ` #` in it or starts with a symbol."


def parse_yaml(text: str, file: str) -> Document:
    """Several documents in one file are read as a list."""
    builder = _Builder(text, file)
    try:
        data = builder.stream()
    except yaml.MarkedYAMLError as error:
        raise GateError(*builder.problems, _syntax_problem(error, text, file)) from None
    except yaml.reader.ReaderError as error:
        line = text.encode()[: error.position].count(b"\n") + 1
        raise GateError(Problem("There is a control character here.", "Remove it.", file, line)) from None
    except UnicodeDecodeError:
        raise GateError(Problem("A tag has a broken % escape.", "Remove the tag.", file)) from None
    if builder.problems:
        raise GateError(*builder.problems)

    def lines(path: Keys) -> Lines:
        value = data
        for key in path:
            value = value[key]
        return builder.lines.get(id(value), {})

    return Document(data, file, lines)


def _syntax_problem(error: yaml.MarkedYAMLError, text: str, file: str) -> Problem:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    if "nesting depth" in str(error.problem):
        return too_deep(file, line).problems[0]
    began = f" {error.context} from line {error.context_mark.line + 1}" if error.context and error.context_mark else ""
    cure = usual_slip(text, line, {r"^ *\t": "Indent with spaces, not tabs."}) or _QUOTE
    return Problem(f"This is not valid YAML: {error.problem}{began}.", cure, file, line)


def scalar(text: str) -> Json:
    """What text without quotes stands for."""
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if text[0] not in "-.0123456789":
        return text
    return int(text) if _INTEGER.fullmatch(text) else float(text) if _DECIMAL.fullmatch(text) else text


class _Builder:
    def __init__(self, text: str, file: str) -> None:
        self.events: Iterator[Any] = yaml.parse(text, Loader=getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        self.numbered = {found.start(): found[1] for found in _NUMBER_SIGN.finditer(text)}
        self.file = file
        self.problems: list[Problem] = []
        self.lines: dict[int, dict[str | int, int]] = {}  # by the id of a list or mapping
        self.anchors: dict[str, tuple[Json, int, int]] = {}  # value, size, height
        self.size = self.aliased = self.deepest = 0

    def stream(self) -> Json:
        documents: list[Json] = []
        lines = self.lines[id(documents)] = {}
        for event in self.events:
            if isinstance(event, yaml.NodeEvent) and (value := self.value(event, 0)) is not None:
                lines[len(documents)] = _line(event)
                documents.append(value)
        return documents if len(documents) > 1 else next(iter(documents), None)

    def value(self, event: Any, depth: int) -> Json:
        if isinstance(event, yaml.AliasEvent):
            return self.alias(event, depth)
        if depth > MAX_DEPTH:
            raise too_deep(self.file, _line(event))
        if event.tag and event.tag not in _TEXT_TAGS and event.tag not in _PLAIN_TAGS:
            self.refuse(event, f"The tag `{event.tag}` is not supported.", "Remove it, or put the text in quotes.")
        size, deepest, self.deepest = self.size, self.deepest, depth
        self.size += _VALUE_SIZE
        end: int = event.end_mark.index
        if isinstance(event, yaml.ScalarEvent):
            self.size += len(event.value)
            plain = event.tag in _PLAIN_TAGS if event.tag else not event.style
            value = scalar(event.value) if plain else event.value
            if plain and isinstance(value, str) and (number := self.numbered.get(end)):
                cure = "Put the text in quotes. If this is a comment, put a space after the #."
                self.refuse(event, f"YAML would take `{number}` for a comment, and cut the text short.", cure)
        else:
            value = self.mapping(depth) if isinstance(event, yaml.MappingStartEvent) else self.sequence(depth)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - size, self.deepest - depth
        self.deepest = max(deepest, self.deepest)
        return value

    def alias(self, event: Any, depth: int) -> Json:
        if event.anchor not in self.anchors:
            cure = f"Define `&{event.anchor}` earlier in the file, or put the text in quotes."
            self.refuse(event, f"The alias `*{event.anchor}` refers to nothing complete.", cure)
            return None
        value, size, height = self.anchors[event.anchor]
        self.size += size
        self.aliased += size
        self.deepest = max(self.deepest, depth + height)
        if self.deepest > MAX_DEPTH:
            raise too_deep(self.file, _line(event))
        if self.aliased > MAX_ALIASED:
            message = f"Aliases add more than {MAX_ALIASED // 1_000_000} MB to this file."
            raise GateError(Problem(message, "Put shared data in a fixture file.", self.file, _line(event)))
        return _copy(value)  # a write to one place in a fixture must not show in another

    def sequence(self, depth: int) -> list[Json]:
        items: list[Json] = []
        lines = self.lines[id(items)] = {}
        while not isinstance(event := next(self.events), yaml.SequenceEndEvent):
            lines[len(items)] = _line(event)
            items.append(self.value(event, depth + 1))
        return items

    def mapping(self, depth: int) -> dict[str, Json]:
        entries: dict[str, Json] = {}
        merged: dict[str, Json] = {}
        lines = self.lines[id(entries)] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            key = self.value(event, depth + 1)
            value = self.value(next(self.events), depth + 1)
            if isinstance(event, yaml.ScalarEvent):
                key = event.value
            if not isinstance(key, str):
                self.refuse(event, "This key is not text.", "Put quotes around text that starts with { or [.")
            elif key == "<<" and not getattr(event, "style", None):
                for other in value if isinstance(value, list) else [value]:
                    if isinstance(other, dict):
                        merged = other | merged
                    else:
                        self.refuse(event, "`<<` merges mappings only.", "Give it the alias of a mapping.")
            elif key in entries:
                self.problems.append(repeated_key(key, lines[key], self.file, _line(event)))
            else:
                entries[key], lines[key] = value, _line(event)
        for key, value in merged.items():
            entries.setdefault(key, value)
        return entries

    def refuse(self, event: Any, message: str, cure: str) -> None:
        self.problems.append(Problem(message, cure, self.file, _line(event)))


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _copy(value: Json) -> Json:
    if isinstance(value, dict):
        return {key: _copy(item) for key, item in value.items()}
    return [_copy(item) for item in value] if isinstance(value, list) else value

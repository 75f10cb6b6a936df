"""Puts cases into a dataset's file, and leaves all else in it as it was written.

The text is edited where the parser says that a value stands. Nothing is saved unless it reads back as it should.
"""

import fcntl
import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import partial
from pathlib import Path

import yaml

from gate.model.base import Json
from gate.model.problems import GateError, Problem
from gate.store.files import replace_file
from gate.suite.cases.adk import eval_set_rows
from gate.suite.cases.goldens import are_goldens
from gate.suite.formats.documents import DOCUMENT_SUFFIXES, LINES_SUFFIXES, YAML_SUFFIXES, read_text
from gate.suite.formats.json_text import parse_json
from gate.suite.formats.yaml_text import parse_yaml, scalar
from gate.suite.names import snake

WRITABLE = (*DOCUMENT_SUFFIXES, *LINES_SUFFIXES)
WIDTH = 110

Edit = tuple[int, int, str]  # the text to put in place of a stretch
_PLAIN = re.compile(r"[A-Za-z/$][\w/$.@ -]*(?<! )")
_OTHER_READERS = ("yes", "no", "on", "off", "y", "n")  # YAML 1.1 takes these for booleans


def flow_yaml(value: Json) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow_yaml(key)}: {flow_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(flow_yaml, value)) + "]"
    if isinstance(value, float):
        return f"{Decimal(repr(value)):f}" + ".0" * (abs(value) >= 1e16)
    if (
        isinstance(value, str)
        and _PLAIN.fullmatch(value)
        and scalar(value) == value
        and value.lower() not in _OTHER_READERS
    ):
        return value
    if isinstance(value, str) and not value.isprintable():
        return str(yaml.safe_dump(value, default_style='"', width=2**30)).strip()
    if isinstance(value, str) and "\\" in value:
        return "'{}'".format(value.replace("'", "''"))
    return json.dumps(value, ensure_ascii=False)


def block_yaml(mapping: dict[str, Json], indent: str = "") -> Iterator[str]:
    """A line for each key, and for each part of a value that is too long for one."""
    for key, value in mapping.items():
        line = f"{indent}{flow_yaml(key)}:"
        fits = len(f"{line} {flow_yaml(value)}") <= WIDTH
        if isinstance(value, dict) and value and (key == "expected" or not fits):
            yield from (line, *block_yaml(value, f"{indent}  "))
        elif isinstance(value, list) and not fits:
            yield from (line, *(f"{indent}  - {flow_yaml(item)}" for item in value))
        else:
            yield f"{line} {flow_yaml(value)}"


class CaseFile:
    def __init__(self, path: Path) -> None:
        self.path, self._suffix = path, path.suffix.lower()
        self._is_yaml = self._suffix in YAML_SUFFIXES
        if self._suffix not in WRITABLE:
            cure = "Name a .yaml, .json or .jsonl file with --out, and list it under `dataset`."
            raise GateError(Problem("gate does not write cases in this format.", cure, str(path)))
        self.cases()

    def cases(self) -> list[Json]:
        """As they are written."""
        cases = self._read(self._text())
        if are_goldens(cases) or any(isinstance(each, dict) and "goldens" in each for each in cases[:1]):
            cure = "Edit the golden by hand, or put new cases in another file with --out."
            raise GateError(Problem("gate does not write DeepEval's goldens.", cure, str(self.path)))
        return cases

    def append(self, *new: dict[str, Json]) -> None:
        """The first gives an empty file or a lone case its layout. The others follow it, in one edit."""

        def edit(batch: Sequence[Json], text: str, cases: list[Json]) -> tuple[list[Edit], list[Json]]:
            layout = (None, []) if self._suffix in LINES_SUFFIXES else self._holder(text)
            # Of edits at one place, each goes in before those that were made earlier.
            edits = [each for case in reversed(batch) for each in self._appended(text, *layout, case)]
            return edits, [*cases, *batch]

        for batch in filter(None, (new[:1], new[1:])):
            self._save(partial(edit, batch))

    def replace(self, old: dict[str, Json], new: dict[str, Json]) -> None:
        def edit(text: str, cases: list[Json]) -> tuple[list[Edit], list[Json]]:
            if old not in cases:
                raise GateError(Problem("The case was edited meanwhile.", "Run this again.", str(self.path)))
            at = cases.index(old)
            start, node = self._nodes(text)[at]
            edits = [(start + a, start + b, put) for a, b, put in self._changed(text[start:], node, old, new)]
            return edits, [*cases[:at], new, *cases[at + 1 :]]

        self._save(edit)

    def _save(self, edit: Callable[[str, list[Json]], tuple[list[Edit], list[Json]]]) -> None:
        file = self.path.resolve()
        file.parent.mkdir(parents=True, exist_ok=True)
        lock = os.open(file.parent, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            text, before = self._text(), file.read_bytes() if file.exists() else b""
            cases = self._read(text)
            try:
                edits, wanted = edit(text, cases)
                for start, end, put in sorted(edits, key=lambda each: each[:2], reverse=True):
                    text = text[:start] + put + text[end:]
                sound = self._read(text) == wanted
            except (yaml.YAMLError, LookupError, _Unreadable):
                sound = False
            if not sound:
                cure = "Paste it in by hand, or name another file with --out."
                raise GateError(Problem("The case cannot be written into this layout.", cure, str(self.path)))
            text = text.replace("\n", "\r\n") if b"\r\n" in before else text
            mode = file.stat().st_mode if file.exists() else None
            replace_file(file, text.encode("utf-8-sig" if before.startswith(b"\xef\xbb\xbf") else "utf-8"))
            if mode:
                file.chmod(mode)
        finally:
            os.close(lock)

    def _text(self) -> str:
        return read_text(self.path) if self.path.exists() else ""

    def _read(self, text: str) -> list[Json]:
        file = str(self.path)
        try:
            if self._suffix in LINES_SUFFIXES or not text.strip():
                return [parse_json(line, file).data for line in text.split("\n") if line.strip()]
            document = parse_yaml(text, file) if self._is_yaml else parse_json(text, file)
        except GateError as error:
            raise _Unreadable(*error.problems) from None
        if document.data and eval_set_rows(document, "") is not None:
            raise GateError(Problem("gate does not write ADK eval sets.", "Name another file with --out.", file))
        data = document.data
        if isinstance(data, dict):
            data = next((data[key] for key in data if snake(key) == "cases"), [data])
        return data or []

    def _nodes(self, text: str) -> list[tuple[int, yaml.Node]]:
        """Each case's node, and the place in the text from which its marks count."""
        if self._suffix in LINES_SUFFIXES:
            return [(line.start(), _compose(line[0], False)[0]) for line in re.finditer(r".*\S.*", text)]
        holder, documents = self._holder(text)
        return [(0, node) for node in (holder.value if holder else documents)]

    def _holder(self, text: str) -> tuple[yaml.Node | None, list[yaml.Node]]:
        """The node of the list of cases, if there is one, and the file's documents."""
        documents = _compose(text, self._is_yaml)
        if len(documents) != 1:
            return None, documents
        if isinstance(top := documents[0], yaml.MappingNode):
            return next((value for key, value in top.value if snake(key.value) == "cases"), None), documents
        return top, documents

    def _appended(self, text: str, holder: yaml.Node | None, documents: list[yaml.Node], case: Json) -> list[Edit]:
        end, line_break = len(text), "\n" * (text[-1:] not in ("", "\n"))
        if self._suffix in LINES_SUFFIXES:
            return [(end, end, line_break + self._flow(case) + "\n")]
        if not documents:
            return [
                (end, end, line_break + (_item(case, 0) if self._is_yaml else f"[\n  {self._flow(case)}\n]") + "\n")
            ]
        if holder is None and self._is_yaml:
            return [(end, end, line_break + "\n".join(["---", *block_yaml(case), ""]))]
        if holder is None:  # one case, which becomes the first of a list
            start, end = documents[0].start_mark.index, documents[0].end_mark.index
            return [(start, start, "["), (end, end, f",\n{self._flow(case)}]")]
        start = holder.start_mark.index
        if not holder.value and self._is_yaml:
            after = _line_end(text, holder.end_mark.index)
            item = _item(case, 0 if holder is documents[0] else 2)
            return [(len(text[:start].rstrip(" ")), holder.end_mark.index, ""), (after, after, f"\n{item}")]
        if not holder.value:
            return [(start + 1, start + 1, f"\n  {self._flow(case)}\n")]
        last = holder.value[-1]
        end = _end(text, last)
        if text[start] == "[":
            indent = " " * last.start_mark.column
            shown = self._flow(case)
            if not self._is_yaml and last.end_mark.line > last.start_mark.line and last.value:
                step = max(1, last.value[0][0].start_mark.column - len(indent))
                shown = json.dumps(case, ensure_ascii=False, indent=step).replace("\n", f"\n{indent}")
            return [(end, end, f",\n{indent}{shown}")]
        column = text[: last.start_mark.index].rpartition("-")[0][::-1].find("\n")
        column = holder.start_mark.column if column < 0 else column
        end = _line_end(text, end)
        end += len(re.match(rf"(\n {{{column + 1},}}#.*)*", text[end:])[0])  # type: ignore[index]  # its own comments
        spaced = len(holder.value) < 2 or "\n\n" in text[_end(text, holder.value[-2]) : last.start_mark.index]
        return [(end, end, "\n" * (1 + spaced) + _item(case, column))]

    def _changed(self, text: str, node: yaml.Node, old: Json, new: Json) -> Iterator[Edit]:
        """Of a mapping, only the keys that differ are touched."""
        start, end = node.start_mark.index, _end(text, node)
        if old == new:
            return
        if isinstance(old, dict) and isinstance(new, dict) and isinstance(node, yaml.MappingNode):
            added = {key: value for key, value in new.items() if key not in old}
            if not node.flow_style and (added or new.keys() & old.keys()):
                yield from self._changed_block(text, node, old, new, added)
                return
            if old and old.keys() <= new.keys():
                for key, value in node.value:
                    yield from self._changed(text, value, old.get(key.value), new.get(key.value))
                last = node.value[-1][0].start_mark
                gap = " " if last.line == node.start_mark.line else "\n" + " " * last.column
                end = _end(text, node.value[-1][1])
                yield end, end, "".join(f",{gap}{self._flow({key: value})[1:-1]}" for key, value in added.items())
                return
        # A block list may stand no deeper than its key, and nothing else may.
        deeper = "  " if isinstance(node, yaml.SequenceNode) and not node.flow_style else ""
        comments = _comments(text, node, start, end)
        yield start, end, deeper + self._flow(new) + "".join(f" {comment}\n" for comment in comments)

    def _changed_block(self, text: str, node: yaml.Node, old: Json, new: Json, added: Json) -> Iterator[Edit]:
        indent = " " * node.value[0][0].start_mark.column
        for key, value in node.value:
            if key.value in new or key.value not in old:
                yield from self._changed(text, value, old.get(key.value), new.get(key.value))
                continue
            start, end = key.start_mark.index, _line_end(text, _end(text, value))
            comments = f"\n{indent}".join(_comments(text, value, start, end))
            alone = not comments and text[:start].endswith(f"\n{indent}")
            yield start - (len(indent) + 1) * alone, end, comments
        end = _line_end(text, _end(text, node))
        yield end, end, "".join(f"\n{line}" for line in block_yaml(added, indent))

    def _flow(self, value: Json) -> str:
        return flow_yaml(value) if self._is_yaml else json.dumps(value, ensure_ascii=False)


class _Unreadable(GateError):
    pass


def _compose(text: str, is_yaml: bool) -> list[yaml.Node]:
    """JSON is YAML, but for its tabs."""
    nodes = yaml.compose_all(text if is_yaml else text.replace("\t", " "), yaml.SafeLoader)
    return [node for node in nodes if node.value != ""]


def _item(case: dict[str, Json], column: int) -> str:
    return " " * column + "- " + "\n".join(block_yaml(case, " " * (column + 2))).lstrip()


def _end(text: str, node: yaml.Node) -> int:
    """A block's own mark is at the start of whatever follows it, past any comments."""
    if isinstance(node, yaml.CollectionNode) and not node.flow_style:
        parts = [part for entry in node.value for part in (entry if isinstance(entry, tuple) else [entry])]
        return max(_end(text, part) for part in parts)
    return len(text[: node.end_mark.index].rstrip()) if getattr(node, "style", None) else int(node.end_mark.index)


def _line_end(text: str, at: int) -> int:
    return end if (end := text.find("\n", at)) >= 0 else len(text)


def _comments(text: str, node: yaml.Node, start: int, end: int) -> list[str]:
    def texts(node: yaml.Node) -> Iterator[range]:
        if isinstance(node, yaml.ScalarNode):
            yield range(node.start_mark.index, node.end_mark.index)
        else:
            for entry in node.value:
                yield from (span for part in (entry if isinstance(entry, tuple) else [entry]) for span in texts(part))

    spans = list(texts(node))
    bare = "".join(" " if any(at in span for span in spans) else text[at] for at in range(start, end))
    return re.findall("#.*", bare)

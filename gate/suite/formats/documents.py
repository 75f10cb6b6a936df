"""The one reader of users' YAML, JSON, JSON Lines and CSV files, with their lines and limits."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

from gate.model.base import Json
from gate.model.problems import GateError, Problem
from gate.suite.formats.json_text import parse_json, parse_json_lines
from gate.suite.formats.parsed import Document, Keys, Row
from gate.suite.formats.yaml_text import parse_yaml
from gate.suite.names import snake, suggest

MAX_MEGABYTES = 256
MAX_YAML_MEGABYTES = 32  # it is many times slower to read

YAML_SUFFIXES = (".yaml", ".yml")
DOCUMENT_SUFFIXES = (".json", *YAML_SUFFIXES)
TABLE_SUFFIXES = (".csv", ".tsv")
LINES_SUFFIXES = (".jsonl", ".ndjson")
ROW_SUFFIXES = (*LINES_SUFFIXES, *DOCUMENT_SUFFIXES, *TABLE_SUFFIXES)

_VALUE_IS_DUE = re.compile(r"(^-|:)( +[|>][-+\d]{0,2})?$")
_COMMENT = re.compile(r"(^|\s)#.*")


def read_text(path: Path, megabytes: int = MAX_MEGABYTES) -> str:
    file = str(path)
    try:
        if not path.is_file():
            raise GateError(missing_file(path))
        if path.stat().st_size > megabytes * 1_000_000:
            cure = "Split it into several files" + (", or save it as JSON." if megabytes < MAX_MEGABYTES else ".")
            raise GateError(Problem(f"This file is larger than the limit of {megabytes} MB.", cure, file))
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise GateError(Problem("This is not UTF-8 text.", "Save the file as UTF-8.", file, line)) from None
    except OSError as error:
        cure = "Check its name and permissions."
        raise GateError(Problem(f"This file cannot be read: {error.strerror}.", cure, file)) from None
    if "\0" in text:
        raise GateError(Problem("This is not UTF-8 text: it has NUL bytes.", "Save the file as UTF-8.", file))
    if text.startswith("version https://git-lfs"):
        raise GateError(Problem("This is a Git LFS pointer, not the file.", "Run `git lfs pull`.", file))
    return text


def missing_file(path: Path) -> Problem:
    if path.exists():
        return Problem("This is not a file.", "Name a file.", str(path))
    beside = sorted(other.name for other in path.parent.glob("*"))
    return Problem("There is no such file.", suggest(path.name, beside, "Create it, or correct the path."), str(path))


def read_document(path: Path) -> Document:
    """A .json file, or else YAML. Raises GateError."""
    if path.suffix.lower() == ".json":
        return parse_json(read_text(path), str(path))
    return parse_yaml(read_text(path, MAX_YAML_MEGABYTES), str(path))


def read_whole_document(path: Path, if_empty: str) -> Document:
    """For a file that holds checks or limits, which must not vanish because it was emptied or cut short."""
    document = read_document(path)
    if document.data is None:
        raise GateError(Problem("This file is empty, or holds only comments.", if_empty, str(path)))
    keys: list[Json] = []
    last = document.data
    while last and isinstance(last, (dict, list)):
        keys.append(next(reversed(last)) if isinstance(last, dict) else len(last) - 1)
        last = last[keys[-1]]
    passes_variable_on = len(keys) == 3 and snake(str(keys[1])) in ("env", "install_env")
    if last in (None, "") and not passes_variable_on:
        lines = [_COMMENT.sub("", line).strip() for line in read_text(path).split("\n")]
        number, line = [(number, line) for number, line in enumerate(lines, 1) if line][-1]
        if _VALUE_IS_DUE.search(line):
            cure = "Restore the rest. If no value is meant, write `null` or remove the line."
            raise GateError(Problem("The file ends where a value is due, as if cut short.", cure, str(path), number))
    return document


def read_rows(path: Path, columns: Collection[str] = ()) -> list[Row]:
    """The records of a file in any of the formats. Raises GateError with every bad one.

    A table's cells stay text, empty ones are left out, and its column names are put in snake case. `columns` are
    names to look for, which tell its header from a title.
    """
    found = list(scan_rows(path, columns))
    if problems := [item for item in found if isinstance(item, Problem)]:
        raise GateError(*problems)
    return [item for item in found if isinstance(item, Row)]


def scan_rows(path: Path, columns: Collection[str] = ()) -> Iterator[Row | Problem]:
    """Like `read_rows`, but goes on past a bad record."""
    suffix = path.suffix.lower()
    try:
        if suffix in LINES_SUFFIXES:
            yield from parse_json_lines(read_text(path), str(path))
        elif suffix in TABLE_SUFFIXES:
            from gate.suite.formats.csv_text import parse_csv

            yield from parse_csv(read_text(path), str(path), columns)
        elif suffix in DOCUMENT_SUFFIXES:
            yield from rows_of(read_document(path))
        else:
            cure = f"Save it as one of: {', '.join(ROW_SUFFIXES)}."
            yield Problem("The file's name does not end in a known format.", cure, str(path))
    except GateError as error:
        yield from error.problems


def rows_of(document: Document, key: str | None = None) -> list[Row]:
    """The items of a document's list, which may be under `key`. Any other value is one row."""
    path: Keys = () if key is None else (key,)
    data = document.data if key is None else document.data[key]
    if not isinstance(data, list):
        return [] if data is None else [Row(data, document.line(path) or 1, document, path)]
    lines = document.lines(path)
    return [Row(item, lines.get(index), document, (*path, index)) for index, item in enumerate(data)]

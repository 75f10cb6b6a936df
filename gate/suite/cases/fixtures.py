"""Finds the state that each case starts from. A file is read once, however many cases name it."""

import os
from pathlib import Path, PurePosixPath

from gate.model.base import Json
from gate.model.case import value_digest
from gate.model.problems import GateError, Problem
from gate.model.suite import Fixture
from gate.suite.formats.documents import DOCUMENT_SUFFIXES, read_document
from gate.suite.names import show, suggest
from gate.suite.validation import Flaw

_PLACE = ("fixture",)


class Fixtures:
    """A fixture's key is its path in the folder without the suffix, so that its format is no part of a case."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.loaded: dict[str, Fixture] = {}
        self.files: dict[str, Path] = {}
        self.problems: list[Problem] = []
        self._named: dict[str, str | Flaw] = {}
        self._default = "default" if self._matches("default") else None

    def key(self, written: Json) -> str | Flaw | None:
        """`written` is a case's `fixture`: a name, the state itself, or nothing."""
        written = self._default if written is None else written
        if written is None:
            return None
        if isinstance(written, (dict, list)):
            content = value_digest(written)
            self.loaded.setdefault(f"inline:{content}", Fixture(written, content))
            return f"inline:{content}"
        name = str(written)
        if name not in self._named:
            self._named[name] = self._load(name)
        return self._named[name]

    def version(self) -> str:
        return value_digest({key: fixture.digest for key, fixture in self.loaded.items()})

    def _load(self, written: str) -> str | Flaw:
        name = PurePosixPath(written.replace("\\", "/"))
        if name.is_absolute() or ".." in name.parts:
            cure = "Move it there, or point `fixtures` in gate.yaml at a folder that holds it."
            return Flaw(_PLACE, f"The fixture {show(written)} is outside the fixtures folder.", cure)
        matches = self._matches(str(name))
        if not matches:
            cure = suggest(written, self._available(), "Create it there as JSON or YAML, or correct the name.")
            return Flaw(_PLACE, f"There is no fixture {show(written)} in the folder `{self.folder.name}`.", cure)
        path = matches[0]
        key = path.relative_to(self.folder).with_suffix("").as_posix()
        if len(matches) > 1 or self.files.get(key, path) != path:
            return Flaw(_PLACE, f"The fixture {show(key)} is there in two formats.", "Remove or rename one file.")
        if key not in self.files:
            self.files[key] = path
            try:
                self.loaded[key] = _read(path)
            except GateError as error:
                self.problems += error.problems
        return key

    def _matches(self, name: str) -> list[Path]:
        names = [name] if name.lower().endswith(DOCUMENT_SUFFIXES) else [name + end for end in DOCUMENT_SUFFIXES]
        return [self.folder / each for each in names if os.path.isfile(self.folder / each)]

    def _available(self) -> list[str]:
        paths = (path for path in self.folder.rglob("*") if path.suffix.lower() in DOCUMENT_SUFFIXES)
        return sorted(path.relative_to(self.folder).as_posix() for path in paths)


def _read(path: Path) -> Fixture:
    data = read_document(path).data
    if not isinstance(data, (dict, list)):
        cure = "Write a mapping or a list; an empty state is {}."
        raise GateError(Problem(f"A fixture cannot be {show(data)}.", cure, str(path), 1))
    return Fixture(data, value_digest(data))

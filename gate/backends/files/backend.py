"""One side's folder."""

import dataclasses
import itertools
import stat
import time
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path

from pathspec import GitIgnoreSpec
from pydantic_core import to_json

from gate.backends.backend import Backend, DoesNotFit, Seed, Site, Store
from gate.backends.files.entries import Entry, Place, Reader, nested, overlay_of, walk
from gate.backends.files.store import FilesSeed, FilesStore, Snapshot
from gate.backends.owners import make_folder
from gate.model.base import Json, digest
from gate.model.problems import GateError, Problem
from gate.sandbox.pointers import STORE_FOLDER

MOST_FILES = 20_000
MOST_BYTES = 1 << 30


class FilesBackend(Backend):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._numbers = itertools.count(1)
        self._ignored = GitIgnoreSpec.from_lines(site.config.ignore)
        self._blank: Snapshot | None = None
        if name := site.config.source:
            if not (site.folder / name).is_dir():
                message = f"`backends.{site.name}.from` names `{name}`, which is no folder in this revision."
                raise GateError(Problem(message, "Commit it, and give its path from gate.yaml's folder.", "gate.yaml"))
            self._blank = self._snapshot((site.folder / name).resolve())

    @cached_property
    def version(self) -> str:
        return digest(to_json(self._bare.state))

    def open(self, at: Path | None) -> Store:
        store = FilesStore(self.site, at or self._new_folder(), self._is_shown)
        if self._blank:
            store.fill(self._blank.entries, self._blank.folder)
        else:  # the code finds what is committed at its `path`, if anything
            make_folder(self.site, store.root)
        return store

    def keep_as_blank(self, store: Store) -> None:
        self._blank = self._snapshot(Path(store.address))

    def keep_as_prepared(self, store: Store) -> None:
        prepared = self._snapshot(Path(store.address))
        self._bare = FilesSeed(self._state({}, prepared.entries), prepared, {})
        self._prepared_ns = time.time_ns() // 10**9 * 10**9

    def seed(self, fixture: Json) -> Seed:
        if fixture is None:
            return self._bare
        overlay = overlay_of(fixture, self._bare.prepared.entries, (), self._prepared_ns)
        return FilesSeed(self._state(self._bare.state, overlay), self._bare.prepared, overlay)

    def check_pointer(self, keys: Sequence[str]) -> None:
        if keys and not any("*" in key or "{" in key for key in keys) and self._ignored.match_file("/".join(keys)):
            cure = "Point at something else, or take it out of the backend's `ignore`."
            raise DoesNotFit(keys, f"The state leaves out `{'/'.join(keys)}`.", cure)
        if flat := next((key for key in keys if "/" in key), None):
            raise DoesNotFit(keys, "No file has a slash in its name.", f"Write `{flat}` with `/` in place of `~1`.")

    def _state(self, start: Json, entries: Mapping[Place, Entry | None]) -> Json:
        shown = {place: entry for place, entry in entries.items() if entry is None or self._is_shown(place, entry)}
        return nested(start, shown)

    def _is_shown(self, place: Place, entry: Entry) -> bool:
        if not self.site.config.ignore:
            return True
        paths = ["/".join(place[:depth]) + "/" for depth in range(1, len(place) + (entry.text is None))]
        return not any(map(self._ignored.match_file, paths if entry.text is None else [*paths, "/".join(place)]))

    def _new_folder(self) -> Path:
        return self.site.scratch / f"{next(self._numbers)}" / STORE_FOLDER

    def _snapshot(self, folder: Path) -> Snapshot:
        sizes = [status.st_size for _, status in itertools.islice(walk(folder), MOST_FILES + 1)]
        if len(sizes) > MOST_FILES or sum(sizes) > MOST_BYTES:
            message = f"The folder of `{self.site.name}` is over the limit of {MOST_FILES:,} files or 1 GiB."
            raise GateError(Problem(message, "Start from a sample of it.", self.site.config.source or "gate.yaml"))
        entries = Reader(folder).read()
        for place, entry in entries.items():
            if entry.text is None:  # a reset has to write there
                entries[place] = dataclasses.replace(entry, mode=entry.mode | stat.S_IRWXU)
        copy = FilesStore(dataclasses.replace(self.site, user=None), self._new_folder(), self._is_shown)
        copy.fill(
            {place: entry for place, entry in entries.items() if entry.text is None or not entry.is_whole}, folder
        )
        return Snapshot(copy.root, entries)

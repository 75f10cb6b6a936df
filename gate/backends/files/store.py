"""One copy of a folder."""

import os
import shutil
import stat
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from gate.backends.backend import Seed, Site, Store
from gate.backends.files.entries import Entries, Entry, Overlay, Place, Reader, overlay_of, parts_of, printable
from gate.backends.owners import hand_over, make_folder
from gate.model.base import Json
from gate.model.evidence import Change
from gate.sandbox.pointers import escape, split


@dataclass
class Snapshot:
    folder: Path  # has the files that their entries only describe
    entries: Entries


@dataclass
class FilesSeed(Seed):
    state: Json
    prepared: Snapshot
    overlay: Overlay


class FilesStore(Store):
    def __init__(self, site: Site, root: Path, is_shown: Callable[[Place, Entry], bool]) -> None:
        self.site, self.root, self.address = site, root, str(root)
        self.reader = Reader(root)
        self._is_shown = is_shown
        self._lock = threading.Lock()
        self._reported: Entries = {}

    def reset(self, seed: Seed) -> None:
        assert isinstance(seed, FilesSeed)
        with self._lock:
            self._reported = _merged(seed.prepared.entries, seed.overlay)
            self.fill(self._reported, seed.prepared.folder)

    def take_changes(self) -> list[Change]:
        with self._lock:
            before, self._reported = self._reported, self.reader.read()
            return list(self._changes(before, self._reported))

    def put(self, changes: Sequence[Change]) -> None:
        with self._lock:
            for change in changes:
                keys, now = split(change.path)[1:], self.reader.read()
                at = tuple(part for key in keys for part in parts_of(key, keys))
                overlay = overlay_of(None if change.op == "remove" else change.after, now, at, time.time_ns())
                self.fill(_merged(now, overlay), self.root)

    def close(self) -> None:
        self.fill({}, self.root)
        self.root.rmdir()

    def fill(self, wanted: Entries, source: Path) -> None:
        """Touches only what differs, so a folder that the agent has open stays the same folder."""
        if self.root.is_symlink() or self.root.is_file():
            self.root.unlink()
        make_folder(self.site, self.root)
        _open_up(self.root)
        found = self.reader.read()
        stale = [place for place, entry in found.items() if not _is_same(entry, wanted.get(place))]
        for place in stale:
            if found[place].text is None:
                _open_up(self.root.joinpath(*place))
        for place in reversed(stale):
            path, keeps = self.root.joinpath(*place), place in wanted and wanted[place].text is None
            if found.pop(place).text is not None:
                path.unlink()
            elif not keeps:
                path.rmdir()
        for place in sorted(wanted.keys() - found.keys()):
            self._make(self.root.joinpath(*place), wanted[place], source.joinpath(*place))

    def _make(self, path: Path, entry: Entry, source: Path) -> None:
        if entry.text is None:
            path.mkdir(exist_ok=True)
        elif entry.is_whole:
            path.write_bytes(entry.text.encode())
        elif stat.S_ISREG(entry.mode) or stat.S_ISLNK(entry.mode):
            shutil.copyfile(source, path, follow_symlinks=False)
        else:
            os.mkfifo(path)
        hand_over(self.site, path)
        if not stat.S_ISLNK(entry.mode):
            path.chmod(entry.mode & 0o777)
        if entry.text is not None:
            os.utime(path, ns=(entry.modified_ns, entry.modified_ns), follow_symlinks=False)

    def _changes(self, before: Entries, after: Entries) -> Iterator[Change]:
        def kind(entry: Entry | None) -> bool | None:
            return entry.text is None if entry else None

        differing = [place for place, new in after.items() if (old := before.get(place)) is not new and old != new]
        differing += before.keys() - after.keys()
        for place in sorted(differing, reverse=True):
            old = before.get(place)
            if old and kind(old) != kind(after.get(place)) and self._is_shown(place, old):
                yield Change(op="remove", path=self._pointer(place), before=_value(old))
        for place in sorted(differing):
            old, new = before.get(place), after.get(place)
            if not (new and self._is_shown(place, new)):
                continue
            if old is None or kind(old) != kind(new):
                yield Change(op="add", path=self._pointer(place), after=_value(new))
            elif new.text is not None:  # its text, or only its permissions
                yield Change(op="replace", path=self._pointer(place), before=old.text, after=new.text)

    def _pointer(self, place: Place) -> str:
        return "".join(f"/{escape(printable(part))}" for part in (self.site.name, *place))


def _merged(start: Entries, overlay: Mapping[Place, Entry | None]) -> Entries:
    return {place: entry for place, entry in {**start, **overlay}.items() if entry} if overlay else start


def _is_same(found: Entry, wanted: Entry | None) -> bool:
    return wanted is not None and found == wanted and found.modified_ns == wanted.modified_ns


def _open_up(folder: Path) -> None:
    folder.chmod(folder.stat().st_mode | stat.S_IRWXU)


def _value(entry: Entry) -> Json:
    return {} if entry.text is None else entry.text

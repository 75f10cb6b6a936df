"""What a folder holds, as flat entries by path and as the state shows them. No link is ever followed."""

import hashlib
import os
import stat
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from gate.backends.backend import DoesNotFit
from gate.model.base import Json
from gate.sandbox.pointers import MISSING, descend

Place = tuple[str, ...]
MOST_TEXT = 1 << 20  # bytes
_TICK_NS = 50_000_000  # two writes this close together may leave the same times
# Each file's status lets go of the interpreter, so threads that read at once would mostly be handing it back and forth.
_READING = threading.Lock()


@dataclass(frozen=True, slots=True)
class Entry:
    mode: int
    text: str | None  # None for a folder
    modified_ns: int = field(default=0, compare=False)
    is_whole: bool = field(default=True, compare=False)  # otherwise the text only describes it


Entries = dict[Place, Entry]
Overlay = dict[Place, Entry | None]
FOLDER = Entry(stat.S_IFDIR | 0o755, None)


class Reader:
    """Reads again only the files that may have changed."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._known: dict[Place, tuple[tuple[int, ...], Entry]] = {}

    def read(self) -> Entries:
        found: Entries = {}
        settled = time.time_ns() - _TICK_NS
        with _READING:
            listed = list(walk(self._root))
        for place, status in listed:
            stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            known = self._known.get(place)
            if known and known[0] == stamp:
                found[place] = known[1]
                continue
            try:
                found[place] = _entry(os.path.join(self._root, *place), status)
            except FileNotFoundError:  # a trial's thread removed it just now
                continue
            if status.st_ctime_ns < settled:
                self._known[place] = stamp, found[place]
        return found


def walk(root: Path) -> Iterator[tuple[Place, os.stat_result]]:
    """A folder comes before what it holds."""
    folders: list[tuple[Place, str]] = [] if root.is_symlink() or not root.is_dir() else [((), str(root))]
    for above, folder in folders:
        try:
            if not os.access(folder, os.R_OK | os.X_OK):
                os.chmod(folder, 0o700)
            opened = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)  # so that no file's whole path is looked up
        except (FileNotFoundError, NotADirectoryError):
            continue
        try:
            for name in sorted(os.listdir(opened)):
                try:
                    status = os.lstat(name, dir_fd=opened)
                except FileNotFoundError:
                    continue
                yield (place := (*above, name)), status
                if stat.S_ISDIR(status.st_mode):
                    folders.append((place, f"{folder}/{name}"))
        finally:
            os.close(opened)


def _entry(path: str, status: os.stat_result) -> Entry:
    def described(text: str) -> Entry:
        return Entry(status.st_mode, f"<{text}>", status.st_mtime_ns, is_whole=False)

    if stat.S_ISDIR(status.st_mode):
        return Entry(status.st_mode, None)
    if stat.S_ISLNK(status.st_mode):
        return described(f"link to {printable(os.readlink(path))}")
    if not stat.S_ISREG(status.st_mode):
        return described("special file")
    if not os.access(path, os.R_OK):
        return described(f"unreadable, {status.st_size} bytes")
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        data = file.read(MOST_TEXT + 1)
        if len(data) <= MOST_TEXT and b"\0" not in data:
            try:
                return Entry(status.st_mode, data.decode(), status.st_mtime_ns)
            except UnicodeDecodeError:
                pass
        file.seek(0)
        return described(f"{status.st_size} bytes, sha256 {hashlib.file_digest(file, 'sha256').hexdigest()}")


def printable(name: str) -> str:
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def overlay_of(value: Json, start: Mapping[Place, Entry], at: Place, now_ns: int) -> Overlay:
    """What it takes to put `value` at `at`. A mapping is merged into the folder, and None removes."""
    overlay: Overlay = {}

    def current(place: Place) -> Entry | None:
        return overlay[place] if place in overlay else start.get(place)

    def put(place: Place, value: Json, keys: Sequence[str]) -> None:
        if not (value is None or isinstance(value, str | dict)):
            raise DoesNotFit(keys, "A file's content is text, and a folder is a mapping.", "Put the value in quotes.")
        for depth in range(1, len(place) + isinstance(value, dict)) if value is not None else ():
            if (above := current(place[:depth])) and above.text is not None:
                message = f"`{'/'.join(place[:depth])}` is a file or a link, so it cannot be a folder."
                raise DoesNotFit(keys, message, "Give one of the two another name.")
            if above is None:
                overlay[place[:depth]] = FOLDER
        if isinstance(value, dict):
            for name, inner in value.items():
                put((*place, *parts_of(str(name), (*keys, name))), inner, (*keys, name))
            return
        if (old := current(place)) and old.text is None:
            if value is not None:
                raise DoesNotFit(keys, f"`{'/'.join(place)}` is a folder.", "Write a mapping of its files.")
            overlay.update({each: None for each in (*start, *overlay) if each[: len(place)] == place})
        if value is not None and ("\0" in value or len(value.encode(errors="replace")) > MOST_TEXT):
            raise DoesNotFit(keys, "A fixture holds only text, of at most 1 MiB a file.", "Put the file in `from`.")
        mode = old.mode if old and stat.S_ISREG(old.mode) else stat.S_IFREG | 0o644
        overlay[place] = None if value is None else Entry(mode, value.encode(errors="replace").decode(), now_ns)

    if not at and not isinstance(value, dict):
        raise DoesNotFit([], "A folder's fixture is a mapping.", "Write `NAME: TEXT` for each file.")
    put(at, value, at)
    return overlay


def parts_of(name: str, keys: Sequence[str]) -> Place:
    parts = tuple(name.removesuffix("/").split("/"))
    if any(part in ("", ".", "..") or "\0" in part or len(part.encode(errors="replace")) > 255 for part in parts):
        raise DoesNotFit(keys, f"`{name}` is no path inside the folder.", "Write it like `notes/today.txt`.")
    return parts


def nested(start: dict[str, Json], overlay: Mapping[Place, Entry | None]) -> dict[str, Json]:
    """Copies only the folders on the way to what changes."""
    folders: dict[Place, dict[str, Json]] = {(): dict(start)}

    def folder(place: Place) -> dict[str, Json]:
        if place not in folders:
            above, name = folder(place[:-1]), printable(place[-1])
            folders[place] = above[name] = dict(above[name]) if isinstance(above.get(name), dict) else {}
        return folders[place]

    for place in sorted((place for place, entry in overlay.items() if entry is None), reverse=True):
        if descend(folders[()], [*map(printable, place)]) is not MISSING:
            folder(place[:-1]).pop(printable(place[-1]), None)
    for place, entry in overlay.items():
        if entry and entry.text is None:
            folder(place)
        elif entry:
            folder(place[:-1])[printable(place[-1])] = entry.text
    return folders[()]

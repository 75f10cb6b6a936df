"""Keeps trials independent of each other."""

import contextlib
import gc
import os
import stat
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from gate.worker.audit_events import listen


def open_sockets() -> set[int]:
    found = set()
    for name in os.listdir("/dev/fd"):
        try:
            if stat.S_ISSOCK(os.fstat(int(name)).st_mode):
                found.add(int(name))
        except OSError:  # the listing's own
            continue
    return found


def why_not_forkable(sockets_before: set[int], stores: Iterable[str] = ()) -> str | None:
    for store in filter(os.path.isfile, stores):
        for name in os.listdir("/dev/fd"):
            with contextlib.suppress(OSError):
                if os.path.samestat(os.fstat(int(name)), os.stat(store)):
                    return "keeps a database open"
    if (threading := sys.modules.get("threading")) and threading.active_count() > 1:
        return "starts a thread"
    return "opens a socket" if open_sockets() - sockets_before else None


def release_connections() -> None:
    """Those that wait in an SQLAlchemy engine's pool, which opens others as it needs them."""
    engines = sys.modules.get("sqlalchemy.engine")
    for item in gc.get_objects() if engines else ():
        if engines and issubclass(type(item), engines.Engine) and "memory" not in (item.url.database or "memory"):
            with contextlib.suppress(Exception):
                item.dispose(close=not item.dialect.is_async)
    if engines:
        gc.collect()


def reseeders() -> list[Callable[[], Any]]:
    """A fork copies random generators, which would make every trial draw the same numbers."""
    found: list[Callable[[], Any]] = []
    random, numpy_random, torch = map(sys.modules.get, ("random", "numpy.random", "torch"))
    kinds = (*([random.Random] if random else ()), *([numpy_random.BitGenerator] if numpy_random else ()))
    for item in gc.get_objects() if kinds else ():
        if not issubclass(type(item), kinds):
            continue
        if not isinstance(item, random.Random if random else ()):
            found.append(lambda bits=item: setattr(bits, "state", type(bits)().state))  # type: ignore[misc]
        elif item is not random.random.__self__:  # type: ignore[union-attr]  # Python reseeds that one itself
            found.append(item.seed)
    return [*found, *([torch.seed] if torch else ())]


def empty_folder(folder: str) -> None:
    try:
        if not os.listdir(folder):
            return
    except FileNotFoundError:
        pass
    import shutil

    shutil.rmtree(folder, ignore_errors=True)
    if os.path.exists(folder):  # something in it is read-only; the whole scratch folder goes later
        os.rename(folder, f"{folder}.{time.time_ns()}")
    os.mkdir(folder)


class Leftovers:
    """Notices when a trial reads a file that another trial wrote among the side's files. A log is only written."""

    def __init__(self, folders: list[str]) -> None:
        self.found: str | None = None
        self._folders = tuple(os.path.join(folder, "") for folder in folders)
        self._stores: tuple[str, ...] = ()
        self._own: set[str] = set()
        self._since = self._now()
        self._import = range(0)
        listen(["open"], lambda _, args: self._opened(args[0], args[2]))
        listen(["sqlite3.connect"], lambda _, args: self._opened(args[0], os.O_RDWR | os.O_CREAT))
        listen(["os.rename"], lambda _, args: self._opened(args[1], os.O_WRONLY | os.O_TRUNC))

    def move(self, export: str, stores: Iterable[str]) -> None:
        """For a slot with files or stores of its own. The stores are reset for each trial."""
        self._folders = (self._folders[0], os.path.join(export, ""))
        self._stores, self._since = tuple(stores), self._now()

    @contextlib.contextmanager
    def importing(self) -> Iterator[None]:
        """What this process's own import writes is no leftover."""
        began = self._now()
        yield
        self._import = range(began, self._now() + 1)

    def _now(self) -> int:
        """File times come from a coarser clock than time.time(), so this is read off a file too."""
        os.utime(self._folders[0])
        return os.stat(self._folders[0]).st_ctime_ns

    def begin_trial(self) -> None:
        self.found = None
        self._own.clear()

    def _opened(self, file: Any, flags: int) -> None:
        if not isinstance(file, (str, bytes, os.PathLike)) or (type(file) is str and file.startswith("/proc/")):
            return
        try:
            path = os.path.abspath(os.fsdecode(file))
        except OSError:
            return
        if not path.startswith(self._folders) or path in self._own or "__pycache__" in path:
            return
        if path.startswith(self._stores) or flags & os.O_TRUNC or not os.path.exists(path):
            self._own.add(path)
        elif not flags & os.O_WRONLY and os.path.isfile(path):
            if (changed := os.stat(path).st_ctime_ns) > self._since and changed not in self._import:
                self.found = path
            self._own.add(path)

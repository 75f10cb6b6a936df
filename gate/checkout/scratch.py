"""Temporary folders that do not pile up, even if gate is killed."""

import fcntl
import os
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_PREFIX = "gate-"
_LOCK = ".in-use"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """It holds a lock, which the kernel frees when the process ends. Folders whose lock is free are cleared first."""
    with tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as name:
        folder = Path(name).resolve()
        draft = folder / f"{_LOCK}-soon"
        with draft.open("wb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            draft.rename(folder / _LOCK)  # only now, or another run could find it free
            for other in folder.parent.glob(f"{_PREFIX}*"):
                if other != folder:
                    with suppress(OSError):  # it is in use, or is no scratch folder
                        _clear_if_abandoned(other, folder)
            yield folder


def _clear_if_abandoned(other: Path, own: Path) -> None:
    status = other.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
        return
    with (other / _LOCK).open("r+b") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # Unlike rmtree, this also removes what an install left read-only.
        with tempfile.TemporaryDirectory(dir=own, ignore_cleanup_errors=True) as trash:
            other.rename(Path(trash, other.name))

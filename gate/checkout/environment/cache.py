"""Installed dependencies, kept by the hash of what declared them."""

import fcntl
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from gate.checkout.environment.commands import Installer

KEPT_DAYS = 30


def cached(cache: Path, key: str, installer: Installer, build: Callable[[Path], None], expected: str) -> Path:
    """The folder for `key`, built at most once however many threads or gates ask. It must still hold `expected`."""
    entry = cache / "environments" / key
    entry.mkdir(parents=True, exist_ok=True)
    folder, complete = entry / "content", entry / "complete"
    with open(entry / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (complete.exists() and (folder / expected).exists()):
            # Built in place, since a virtual environment cannot be moved.
            complete.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            installer.make_folder(folder)
            build(folder)
            _drop_unused(entry.parent)
        complete.touch()
    return folder


def _drop_unused(environments: Path) -> None:
    """The lock files stay: another gate may be waiting on one."""
    oldest = time.time() - KEPT_DAYS * 86_400
    for complete in environments.glob("*/complete"):
        with suppress(OSError), open(complete.with_name("lock"), "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if complete.stat().st_mtime < oldest:
                complete.unlink()
                shutil.rmtree(complete.with_name("content"))

"""Installed dependencies, kept by the hash of what declared them."""

import fcntl
import shutil
from collections.abc import Callable
from pathlib import Path

from gate.checkout.steps import Steps


def cached(cache: Path, key: str, steps: Steps, build: Callable[[Path], None], proof: str) -> Path:
    """The folder for `key`, built at most once however many threads or gates ask. It must still hold `proof`."""
    entry = cache / "environments" / key
    entry.mkdir(parents=True, exist_ok=True)
    folder, complete = entry / "content", entry / "complete"
    with open(entry / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (complete.exists() and (folder / proof).exists()):
            # Built in place, since a virtual environment cannot be moved.
            complete.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            steps.make_folder(folder)
            build(folder)
            complete.touch()
    return folder

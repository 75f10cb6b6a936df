"""What has changed among a side's files."""

import contextlib
import os
from collections.abc import Iterator

INSTALLED = ("node_modules", ".venv", "venv")


def file_time(folder: str) -> int:
    """Now. File times come from a coarser clock than time.time(), so it is read off a folder."""
    os.utime(folder)
    return os.stat(folder).st_ctime_ns


def changed_files(top: str, since_ns: int) -> Iterator[str]:
    """Apart from logs and what is installed or compiled."""
    for folder, folders, files in os.walk(top):
        folders[:] = [name for name in folders if name not in (*INSTALLED, "__pycache__")]
        for path in (f"{folder}/{name}" for name in files if not name.endswith(".log")):
            with contextlib.suppress(FileNotFoundError):
                if os.lstat(path).st_ctime_ns > since_ns:
                    yield path

"""Where gate keeps its files, and how it opens them.

A run folder may come from a pull request, so its links are never followed.
"""

import os
from pathlib import Path
from typing import BinaryIO


def open_plain_file(file: Path, mode: str, buffering: int = -1) -> BinaryIO:
    return open(file, mode, buffering, opener=lambda path, flags: os.open(path, flags | os.O_NOFOLLOW, 0o666))  # type: ignore[return-value]


def read_plain_file(file: Path) -> bytes:
    with open_plain_file(file, "rb") as stream:
        return stream.read()


def replace_file(file: Path, content: bytes) -> None:
    """A reader sees the old content or the new, never a part."""
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        with open_plain_file(draft, "wb") as stream:
            stream.write(content)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


def cache_dir() -> Path:
    return Path(os.environ.get("GATE_CACHE_DIR") or Path.home() / ".cache" / "gate").absolute()

"""Where gate keeps its files, and how it opens them.

A run folder may come from a pull request, so its links are never followed.
"""

import os
from contextlib import suppress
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


def masking_salt() -> str:
    """For the placeholders of recorded runs. It is in no run folder, so their readers cannot test a guess."""
    file, salt = cache_dir() / "salt", os.urandom(16).hex()
    with suppress(OSError):  # a salt that cannot be kept hides as much
        file.parent.mkdir(parents=True, exist_ok=True)
        with open(file, "a+", opener=lambda path, flags: os.open(path, flags, 0o600)) as stream:
            if not stream.tell():
                stream.write(salt)
            stream.seek(0)
            return stream.read(len(salt))  # the first, where two commands wrote at once
    return salt

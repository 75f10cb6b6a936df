"""Where gate keeps what it can make again."""

import os
from pathlib import Path


def cache_dir() -> Path:
    return Path(os.environ.get("GATE_CACHE_DIR") or Path.home() / ".cache" / "gate").absolute()

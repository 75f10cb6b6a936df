"""Messages between the controller and its workers.

To a worker or a slot goes JSON behind its length, so that a process never reads past its own message. Back from a
trial come JSON lines, one an event, of which the last starts with `END`.
"""

import json
import os
from typing import Any

from gate.sandbox.encoding import encode

HEADER = 4
END = b'{"type":"end"'


def frame(payload: bytes) -> bytes:
    return len(payload).to_bytes(HEADER, "big") + payload


def as_bytes(message: Any) -> bytes:
    return encode(message).encode(errors="replace")


def write_all(fd: int, data: bytes) -> None:
    while data:
        data = data[os.write(fd, data) :]


def read_message(fd: int, header: bytes = b"") -> Any:
    """Raises EOFError once the other end has gone."""
    header += _read(fd, HEADER - len(header))
    return json.loads(_read(fd, int.from_bytes(header, "big")).decode())


def _read(fd: int, size: int) -> bytes:
    pieces = []
    while size:
        piece = os.read(fd, min(size, 1 << 20))
        if not piece:
            raise EOFError
        pieces.append(piece)
        size -= len(piece)
    return b"".join(pieces)

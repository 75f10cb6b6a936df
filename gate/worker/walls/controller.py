"""Asks the controller, which holds the gateway and the record. gate/pool/walls.py answers."""

import socket
from collections.abc import Sequence
from typing import Any

from gate.worker.wire import as_bytes, frame, read_message, write_all

WORKER = 0  # in the place of a slot's number, for the import and what it started


class Controller:
    def __init__(self, channel: int) -> None:
        self._channel = socket.socket(fileno=channel)
        self._channel.set_inheritable(False)

    def ask(self, slot: int, question: str, *about: Any, fds: Sequence[int] = ()) -> Any:
        """Each question brings a socket of its own, so any thread or fork may ask. Raises EOFError with no answer."""
        ours, theirs = socket.socketpair()
        try:
            socket.send_fds(self._channel, [b"?"], [theirs.fileno(), *fds])
            theirs.close()
            write_all(ours.fileno(), frame(as_bytes([slot, question, about])))
            return read_message(ours.fileno())
        except ConnectionError:
            raise EOFError from None
        finally:
            ours.close()
            theirs.close()

    def close(self) -> None:
        self._channel.close()

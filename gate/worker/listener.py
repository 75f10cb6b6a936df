"""Answers the gateway's questions to a running trial. Each comes on a connection of its own."""

import contextlib
import os
import socket
from _thread import start_new_thread  # no `Thread`, which would be taken for the agent's own work
from collections.abc import Callable, Mapping
from typing import Any

from gate.sandbox.errors import ToolError
from gate.sandbox.session import Session
from gate.worker.toolbox import Active
from gate.worker.wire import as_bytes, frame, read_message


def _collect(session: Session, message: Mapping[str, Any]) -> None:
    """A stand-in that holds the lock may be what is waiting for the model. It collects when it ends."""
    if session.lock.acquire(timeout=0.05):
        try:
            if not session.closed:
                session.collect()
        finally:
            session.lock.release()


def _call(session: Session, message: Mapping[str, Any]) -> dict[str, Any] | None:
    """A request to a mounted stand-in. None if the trial is over."""
    session.on_request()
    try:
        more = {name: message[name] for name in ("request", "key", "dropped")}
        call = session.make_call(message["tool"], message["args"], **more)
    except ToolError:
        return None
    return {name: call.get(name) for name in ("result", "error", "fault", "replayed", "reply")}


HANDLERS: dict[str, Callable[[Session, Mapping[str, Any]], Any]] = {"collect": _collect, "call": _call}


class Listener:
    def __init__(self) -> None:
        self._socket = socket.create_server(("127.0.0.1", 0))
        self._token = os.urandom(12).hex()
        self.address = self._socket.getsockname()[1], self._token
        start_new_thread(self._accept, ())

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                start_new_thread(self._answer, (self._socket.accept()[0],))

    def _answer(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, EOFError):
            token, message = read_message(connection.fileno())
            if token == self._token and (session := Active.session):
                connection.sendall(frame(as_bytes(HANDLERS[message["ask"]](session, message))))

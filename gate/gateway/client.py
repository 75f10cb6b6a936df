"""One slot's use of the gateway, or one import's: its ports, and the record of the trial under way."""

import asyncio
import contextlib
import socket
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from gate.model.access import same_host

if TYPE_CHECKING:
    from gate.gateway.gateway import Gateway

MOST_ATTEMPTS = 50  # distinct addresses that are kept of one trial
_TURNS_TO_SETTLE = 16  # of the event loop, from a connection that waits to be accepted to its request being judged

Fields = dict[str, Any]


class Destination(NamedTuple):
    host: str
    port: int
    program: str = ""

    @property
    def address(self) -> str:
        host = same_host(self.host)
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"


@dataclass
class Traffic:
    """What one trial did at the gateway. Times are those of `time.perf_counter`, which every process shares."""

    messages: list[Fields] = field(default_factory=list)  # about its model calls
    attempts: dict[str, Fields] = field(default_factory=dict)  # those that were refused, by address
    replies: list[Fields] = field(default_factory=list)  # for a replay
    _waited_s: float = 0
    _waiting: int = 0
    _since: float = 0

    def clock(self) -> float:
        return time.perf_counter()

    def emit(self, message: Fields) -> None:
        self.messages.append({**message, "at": self.clock()})

    @property
    def waited_s(self) -> float:
        """For a provider's rate limit. That is neither the agent's latency nor part of its timeout."""
        return self._waited_s + (self.clock() - self._since if self._waiting else 0)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        self._waited_s, self._since = self.waited_s, self.clock()
        self._waiting += 1
        try:
            yield
        finally:
            self._waited_s, self._since = self.waited_s, self.clock()
            self._waiting -= 1


class Client:
    def __init__(self, gateway: "Gateway") -> None:
        self.gateway = gateway
        self.traffic = Traffic()
        self.silent: set[tuple[Destination, int]] = set()  # connections that have yet to say what they are
        self._listeners: dict[Destination | None, socket.socket] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._lock = threading.Lock()

    def route(self, host: str, port: int, program: str) -> int:
        """A loopback port that stands for this destination."""
        return self._port(Destination(host, port, program))

    def proxy_port(self) -> int:
        return self._port(None)

    def refused(self, kind: str, address: str, program: str) -> None:
        self.refuse(_line(kind, address), program)

    def retract(self, kind: str, address: str) -> None:
        self.traffic.attempts.pop(_line(kind, address), None)

    def refuse(self, address: str, program: str, why: str | None = None) -> None:
        attempts = self.traffic.attempts
        if address not in attempts and len(attempts) < MOST_ATTEMPTS and not self.gateway.access.ignores(address):
            attempts[address] = {"type": "outside_access", "address": address, "program": program or None, "why": why}

    async def end(self) -> Traffic:
        """For the controller's loop. Returns all since the last trial ended, which takes in a fresh import."""
        if self._listeners:
            await asyncio.wrap_future(self.gateway.submit(self._settle()))
        traffic, self.traffic = self.traffic, Traffic()
        return traffic

    def attempts_so_far(self) -> list[str]:
        """Blocks."""
        if self._listeners:
            self.gateway.submit(self._settle()).result()
        return list(self.traffic.attempts)

    def close(self) -> None:
        if self._listeners:
            self.gateway.loop.call_soon_threadsafe(self._close)

    def _port(self, destination: Destination | None) -> int:
        with self._lock:
            if destination not in self._listeners:
                listener = self._listeners[destination] = socket.create_server(("127.0.0.1", 0), backlog=256)
                listener.setblocking(False)
                loop = self.gateway.loop
                loop.call_soon_threadsafe(loop.add_reader, listener, self._accept, listener, destination)
            port: int = self._listeners[destination].getsockname()[1]
            return port

    def _accept(self, listener: socket.socket, destination: Destination | None) -> None:
        from gate.gateway.connection import serve

        with contextlib.suppress(OSError):
            while True:
                task = asyncio.create_task(serve(self, listener.accept()[0], destination))
                self._tasks.add(task)
                task.add_done_callback(self._tasks.discard)

    async def _settle(self) -> None:
        """A trial can send a request and end without waiting for the reply. That attempt is still its own."""
        for _ in range(_TURNS_TO_SETTLE):
            await asyncio.sleep(0)
        for destination, _ in self.silent:
            self.refuse(f"tcp:{destination.address}", destination.program)

    def _close(self) -> None:
        with self._lock:
            for listener in self._listeners.values():
                asyncio.get_running_loop().remove_reader(listener)
                listener.close()
            self._listeners.clear()
        for task in self._tasks:
            task.cancel()


def _line(kind: str, address: str) -> str:
    if kind in ("tcp", "udp"):
        host, _, port = address.rpartition(":")
        address = Destination(host.strip("[]"), int(port)).address
    return address if kind == "file" else f"{kind}:{address}"

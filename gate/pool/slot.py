"""The controller's end of a slot: sends a job, and keeps all that comes back until the trial ends or must be ended."""

import asyncio
import contextlib
import mmap
import os
import resource
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from gate.gateway.share import Share
from gate.gateway.traffic import Fields, Traffic
from gate.model.evidence import Change
from gate.pool.link import Link
from gate.pool.user import Conversation
from gate.pool.worker import Room, Worker
from gate.worker.wire import END, frame

MOST_EVIDENCE = 64 * 2**20
PIPE_SIZE = max(65_536, 16 * mmap.PAGESIZE)
KEPT_OUTPUT = 16_384  # at each end


@dataclass(slots=True)
class Received:
    events: bytes
    output: str
    cut: str | None = None  # why the trial did not end by itself: timeout, exited, overflow, stopped or lost
    exit_code: int | None = None
    traffic: Traffic = field(default_factory=Traffic)
    at_import: Sequence[Fields] = ()  # the attempts of the import that the trial was forked from
    last_changes: Sequence[Change] = ()  # to its backends, by a trial that was cut short


def allow_open_files() -> None:
    """A slot takes four descriptors, and the usual soft limit is 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 8192 if hard == resource.RLIM_INFINITY else min(hard, 8192)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))


class Slot:
    def __init__(
        self, worker: Worker, shared: bool, room: Room | None, listens: bool, users: Mapping[str, Conversation]
    ) -> None:
        """`listens`: the gateway has questions for its trials, or they have some for their `users`."""
        self._users = users
        self.room = room
        self._loop = asyncio.get_running_loop()
        pairs = [socket.socketpair() for _ in range(2)]
        (self._channel, their_channel), (self._control, their_control) = pairs
        self._output, their_output = os.pipe()  # /dev/stdout cannot be opened where it is a socket
        if worker.plan.user:  # nor where it is another user's
            os.fchown(their_output, *worker.plan.user)
        self._pipe, their_pipe = os.pipe()
        self.alive = True
        self._dying = False
        self._said = b""
        self._waiter: asyncio.Future[str | None] | None = None
        self._events = bytearray()
        self._printed = bytearray()
        self._dropped = 0
        self._enclosure = worker.enclose()
        self._enclosure.admit(room.stores.of.values() if room else ())
        self.client = self._enclosure.client
        theirs = [their_channel.fileno(), their_pipe, their_output, their_control.fileno()]
        self.link = Link(self.client, room, self._ask_user) if room or listens else None
        self.client.importing = bool(room and worker.afresh)
        theirs += [self.link.theirs.fileno()] if self.link else []
        opened = worker.open_slot(self._enclosure.number, theirs, shared, room)
        if self.link:
            self.link.theirs.close()
        their_channel.close()
        their_control.close()
        os.close(their_output)
        os.close(their_pipe)
        os.set_blocking(self._pipe, False)
        self._readers = {
            self._channel.fileno(): self._answer_bell,
            self._output: self._read_output,
            self._control.fileno(): self._read_control,
        }
        for fd, reader in self._readers.items():
            os.set_blocking(fd, False)
            self._loop.add_reader(fd, reader)
        if not opened:
            self.close()

    def take_part(self, share: Share | None) -> None:
        """For the trial that comes next."""
        self.client.traffic.share = share
        if share:
            share.process = self

    async def said(self) -> bytes:
        """For the gateway's loop."""

        async def read() -> bytes:
            if self.alive:
                self._read_events()
            return bytes(self._events)

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(read(), self._loop))

    def stop(self) -> None:
        """From the gateway's thread."""
        self._loop.call_soon_threadsafe(self._stop, self._waiter)

    def _stop(self, waiter: "asyncio.Future[str | None] | None") -> None:
        if self.alive and waiter is self._waiter:
            self._read_events()
            self._end("stopped")

    async def run(self, job: bytes, timeout_s: float, import_s: float, watch_s: float) -> Received:
        """Where the trial's process has yet to import the agent, its time counts from its first word."""
        if self._dying or not self.alive:
            self.close()
            return Received(b"", "", "lost")
        self._events.clear()
        self._printed.clear()
        self._dropped, self._waited_s, self._watch_s = 0, 0.0, watch_s
        self._waiter = waiter = self._loop.create_future()
        self._timer = self._loop.call_later(timeout_s + import_s, self._time_up)
        self._timeout_after_import = timeout_s if import_s else None
        sending = None
        try:
            data = frame(job)
            with contextlib.suppress(OSError):
                data = data[self._channel.send(data) :]
            if data:
                sending = self._loop.create_task(self._send(data))
            cut = await waiter
        finally:
            self._timer.cancel()
            if sending and sending.cancel():
                self._loop.remove_writer(self._channel.fileno())
        for _ in range(16):  # what was printed before the end may not have been read yet
            if not self._read_output():
                break
        self._enclosure.count_datagrams()
        traffic = await self.client.end()
        self.client.stop_listening()
        if self._enclosure.walls.have_fallen:  # an attempt may have failed unseen, so the trial's own ending is void
            self._events, self._said, cut = self._events.partition(END)[0], b"", "lost"
        if cut or self._dying:
            self.close()
        return Received(bytes(self._events), self._text(), cut, int(self._said) if self._said else None, traffic)

    def close(self) -> None:
        """The slot kills all under it once it sees `control` close."""
        if not self.alive:
            return
        self.alive = False
        for fd in self._readers:
            self._loop.remove_reader(fd)
        self._channel.close()
        self._control.close()
        os.close(self._output)
        os.close(self._pipe)
        self._enclosure.close()

    async def _ask_user(self, trial: str, history: list[dict[str, str]]) -> Fields:
        """The trial's time stands still meanwhile."""
        self._read_events()
        waiter, left_s = self._waiter, self._timer.when() - self._loop.time()
        self._timer.cancel()
        try:
            return await self._users[trial].answer(history)
        finally:
            if waiter and not waiter.done():
                self._timer = self._loop.call_later(left_s, self._time_up)

    async def _send(self, data: bytes) -> None:
        with contextlib.suppress(OSError):
            await self._loop.sock_sendall(self._channel, data)

    def _end(self, cut: str | None) -> None:
        if self._waiter and not self._waiter.done():
            self._waiter.set_result(cut)

    def _time_up(self) -> None:
        self._read_events()  # a busy controller is no reason to fail a trial that has ended
        waited_s = self.client.traffic.waited_s
        if waited_s > self._waited_s:  # nor is a provider's rate limit
            self._timer = self._loop.call_later(waited_s - self._waited_s, self._time_up)
            self._waited_s = waited_s
        elif self._watch_s and b'"work":"the program ' in self._events:  # nor the watch after its answer
            self._timer = self._loop.call_later(self._watch_s + 1, self._time_up)
            self._watch_s = 0
        else:
            self._end("timeout")

    def _read(self, fd: int) -> bytes:
        try:
            data = os.read(fd, PIPE_SIZE)
        except BlockingIOError:
            return b""
        except OSError:
            data = b""
        if not data:
            self._loop.remove_reader(fd)
        return data

    def _answer_bell(self) -> None:
        self._read(self._channel.fileno())
        self._read_events()

    def _read_events(self) -> None:
        """One read empties the pipe."""
        data, events = self._read(self._pipe), self._events
        if not data or not self._waiter or self._waiter.done():
            return
        if self._timeout_after_import and not events:
            self._timer.cancel()
            self._timer = self._loop.call_later(self._timeout_after_import, self._time_up)
        searched = max(0, len(events) - len(END))
        events += data
        if len(events) > MOST_EVIDENCE:
            self._end("overflow")
        elif data.endswith(b"\n") and (
            events.startswith(END, events.rfind(b"\n", 0, -1) + 1) or events.find(b"\n" + END, searched) >= 0
        ):
            self._end(None)

    def _read_output(self) -> bool:
        data = self._read(self._output)
        self._printed += data
        if (excess := len(self._printed) - 2 * KEPT_OUTPUT) > 0:
            del self._printed[KEPT_OUTPUT : KEPT_OUTPUT + excess]
            self._dropped += excess
        return bool(data)

    def _read_control(self) -> None:
        try:
            said = self._control.recv(64)
        except BlockingIOError:
            return
        except OSError:
            said = b""
        self._said = said
        self._read_events()
        self._loop.remove_reader(self._control.fileno())
        self._dying = True
        self._end("exited" if said else "lost")

    def _text(self) -> str:
        if not self._dropped:
            return self._printed.decode(errors="replace")
        # Whole lines only: half a secret would escape masking.
        head, tail = self._printed[:KEPT_OUTPUT].rpartition(b"\n")[0], self._printed[KEPT_OUTPUT:].partition(b"\n")[2]
        left_out = self._dropped + len(self._printed) - len(head) - len(tail)
        return (head + f"\n[{left_out:,} bytes left out]\n".encode() + tail).decode(errors="replace")

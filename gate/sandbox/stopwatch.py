"""An agent's latency: the time that it takes, less what is the harness's or the machine's."""

import contextlib
import os
import time
from _thread import get_ident, get_native_id
from collections.abc import Iterator

_UNINTERRUPTED_S = 2e-5  # two clocks that are read in turn differ by less


def core_wait(task: str = "thread-self") -> float:
    """The seconds for which a thread was ready to run and had no core. Only Linux tells."""
    try:
        figures = os.open(f"/proc/{task}/schedstat", os.O_RDONLY)
        try:
            return int(os.read(figures, 100).split()[1]) / 1e9
        finally:
            os.close(figures)
    except OSError:
        return 0.0


def core_waits(process: int | str = "self") -> dict[str, float]:
    """Of each thread of a process."""
    try:
        return {thread: core_wait(f"{process}/task/{thread}") for thread in os.listdir(f"/proc/{process}/task")}
    except OSError:
        return {}


def longest_core_wait(before: dict[str, float], process: int | str = "self") -> float:
    """Threads wait side by side, so their waits do not add up."""
    return max((wait - before.get(thread, 0) for thread, wait in core_waits(process).items()), default=0)


class Stopwatch:
    def __init__(self) -> None:
        self._waits: dict[str, float] = {}
        self._started = self._left_out = self._off_core_at_start = 0.0
        self._paused = False
        # The last thread to ask, and how long it had then been off its core, and waiting for one.
        self._thread, self._off_core, self._waited = 0, 0.0, 0.0

    def start(self) -> None:
        self._thread, self._off_core = get_ident(), _off_core()
        self._off_core_at_start = self._off_core
        self._waits = core_waits()
        self._waited = self._waits.get(str(get_native_id()), 0.0)
        self._started, self._left_out = time.perf_counter(), 0.0

    def leave_out(self, seconds: float) -> None:
        self._left_out += seconds

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Of pauses that nest or overlap, the first counts."""
        if self._paused:
            yield
            return
        self._paused = True
        began = self._unhindered_clock()
        try:
            yield
        finally:
            self.leave_out(self._unhindered_clock() - began)
            self._paused = False

    def read(self) -> float:
        kept_core = abs(_off_core() - self._off_core_at_start) <= _UNINTERRUPTED_S
        waited = 0 if kept_core else longest_core_wait(self._waits)
        return round(max(0, time.perf_counter() - self._started - self._left_out - waited), 6)

    def _unhindered_clock(self) -> float:
        """It stands still while this thread waits for a core, which `read` leaves out already.

        Asking the kernel takes as long as a tool call, and a thread that has kept its core has not waited.
        """
        now, thread, off_core = time.perf_counter(), get_ident(), _off_core()
        if thread != self._thread or abs(off_core - self._off_core) > _UNINTERRUPTED_S:
            self._thread, self._off_core, self._waited = thread, off_core, core_wait()
        return now - self._waited


def _off_core() -> float:
    return time.perf_counter() - time.thread_time()

"""Whether the programs under a trial are still at work, from what Linux says that each of their threads waits for."""

import contextlib
import os
import signal
import time
from collections.abc import Callable, Container, Iterator, Mapping
from pathlib import Path
from typing import Any

from gate.worker.failures import SETTLING_S, UNBOUNDED, Ended

_COMPILER = "esbuild"  # tsx keeps it running, with timers, and it only ever answers
_UNTOLD = -1
_RUNNING, _FOR_EVER, _UNKNOWN = "running", "for ever", "unknown"
# The system calls that wait for something to do, and which argument is the time limit. It has none if 0 or -1.
_WAITS: dict[int, int | None] = {
    "x86_64": {7: 2, 23: 4, 202: 3, 232: 3, 270: 4, 271: 2, 281: 3, 441: 3}
    | dict.fromkeys((0, 34, 43, 61, 130, 247, 288)),
    "aarch64": {22: 3, 72: 4, 73: 2, 98: 3, 441: 3} | dict.fromkeys((63, 95, 133, 202, 242, 260)),
}.get(os.uname().machine, {})


class Programs:
    """A server, or a helper that listens on a port or is fed through a pipe, never ends, and its timers may be only
    heartbeats. So it is watched for `watch_s`, unless nothing can wake it. Any other program's timers are work."""

    def __init__(self, spec: Mapping[str, Any]) -> None:
        stated = spec["agent"]["watch_s"]
        # A call of the baseline's that goes unseen excuses nothing, and it may predate the setting.
        self._must_rest = stated is None and spec["label"] != "the baseline"
        self._restless: str | None = None  # what could still wake at the last look, once the watch was over
        self.is_out_of_sight = False  # the agent lives on where /proc does not show it
        self._watch_s, self._watch_until = SETTLING_S if stated is None else stated, 0.0
        self._at_rest: dict[str, tuple[int, set[tuple[str, str]]]] = {}  # by server: its pending work, its loop's wait

    def note_rest(self) -> None:
        """What a server's own loop waits for before its first request is no work."""
        _wait_until(lambda: all(_is_asleep(process) for process, _ in _under_trial()))
        self._at_rest = {}
        for process, _ in _under_trial():
            pending, _ = _pending(process)
            loop = {(thread, wait) for thread, wait in _waits(process) if thread == process}
            self._at_rest[process] = pending, loop

    def note_activity(self) -> None:
        """An answer or a call, which another may follow."""
        self._watch_until = time.perf_counter() + self._watch_s

    def work(self) -> Iterator[str]:
        yield from self._work_of(_under_trial())
        if self.is_out_of_sight and self._is_watched("the program that answered"):
            yield "the program that answered"

    def finish(self) -> None:
        """No watch shows that a program which can still wake has done. Only its team knows that."""
        if self._restless and self._must_rest:
            cause = f"{self._restless} lives on, and a timer or a connection may yet make it write"
            cure = "set `agent.watch_s` to its longest wait before a call, or to 0 if it makes none after its answer"
            raise Ended("harness-error", f"{UNBOUNDED}: {cause}; {cure}")

    def work_beside(self, others: Container[str]) -> Iterator[str]:
        """For a Python agent, which is this process itself."""
        return self._work_of(_descendants(str(os.getpid()), False, others))

    def _work_of(self, processes: Iterator[tuple[str, bool]]) -> Iterator[str]:
        self._restless = None
        for process, is_fed in processes:
            with contextlib.suppress(FileNotFoundError, ProcessLookupError):
                command = Path(f"/proc/{process}/comm").read_text(errors="replace").strip()
                name = f"the program {command}"
                if not (is_fed and command == _COMPILER) and self._is_working(process, is_fed, name):
                    yield name

    def _is_working(self, process: str, is_fed: bool, name: str) -> bool:
        waits = {(thread, wait) for thread, wait in _waits(process) if wait != _FOR_EVER}
        if any(wait == _RUNNING for _, wait in waits):
            return True
        pending, unreferenced = _pending(process) if process in self._at_rest else (_UNTOLD, 0)
        if pending != _UNTOLD:
            usual, loop = self._at_rest[process]
            if _link(f"/proc/{process}/exe").endswith("/node"):  # it can tell a library's idle timer
                return pending > usual or (pending + unreferenced > 1 and self._is_watched(name))
            # One piece of pending work is the server itself. A second one may be a job that flushes a queue.
            return (pending > min(usual, 1) or not waits <= loop) and self._is_watched(name)
        listens, connected = _sockets(process)
        if (waits or connected) and not (is_fed or listens or process in self._at_rest):
            return True
        return bool(waits or connected or _has_timer(process)) and self._is_watched(name)

    def _is_watched(self, name: str) -> bool:
        if time.perf_counter() >= self._watch_until:
            self._restless = name
            return False
        time.sleep(0.05)  # a look at every thread of a large runtime takes milliseconds
        return True


def preload_variables() -> dict[str, str]:
    """They make a Node or Python server say what its event loop has pending."""
    folder = Path(__file__).with_name("preload")
    return {
        "NODE_OPTIONS": f'{os.environ.get("NODE_OPTIONS", "")} --require "{folder}/pending.cjs"'.strip(),
        "PYTHONPATH": f"{os.environ['PYTHONPATH']}{os.pathsep}{folder}",
        "GATE_PENDING": _pending_file(),
    }


def _pending_file() -> str:
    """Beside the trial's temporary folder, which is emptied under a shared server."""
    return f"{os.environ['TMPDIR']}.pending"


def _under_trial() -> Iterator[tuple[str, bool]]:
    """Each process, and whether its parent feeds it through a pipe. The trial adopts those whose parent has gone."""
    for process in children():
        yield process, False
        yield from _descendants(process, False)


def _descendants(process: str, is_fed: bool, others: Container[str] = ()) -> Iterator[tuple[str, bool]]:
    for child in children(process):
        if child not in others:
            given = _link(f"/proc/{child}/fd/0")
            piped = given.startswith(("pipe:", "socket:")) and given != _link(f"/proc/{process}/fd/0")
            yield child, is_fed or piped
            yield from _descendants(child, is_fed or piped)


def children(process: str = "self") -> list[str]:
    return [child for thread in _list(f"/proc/{process}/task") for child in _words(process, thread, "children")]


def _waits(process: str) -> Iterator[tuple[str, str]]:
    """Each thread, and the system call in which it waits."""
    for thread in _list(f"/proc/{process}/task"):
        call, *arguments = _words(process, thread, "syscall") or [_UNKNOWN]
        if call in ("-1", _UNKNOWN):  # in no call: it has ended, or waits for a page
            call = (_RUNNING if arguments else _UNKNOWN) if _live_status(process, thread) else _FOR_EVER
        elif call != _RUNNING and int(call) in _WAITS:
            limit = _WAITS[int(call)]
            if limit is None or int(arguments[limit], 16) in (0, 2**32 - 1, 2**64 - 1):
                call = _FOR_EVER
        yield thread, call


def _live_status(process: str, thread: str) -> list[str]:
    """Empty once it has ended. One that is still exiting has not: its parent has yet to wake, and may go on."""
    status = _words(process, thread, "status")  # which anyone may read, unlike the rest
    return [] if "(zombie)" in status or "(dead)" in status else status


def _sockets(process: str) -> tuple[bool, bool]:
    """Whether it listens on a TCP port, and whether it has a connection, on which a reply may come."""
    held = {_link(f"/proc/{process}/fd/{fd}") for fd in _list(f"/proc/{process}/fd")}
    states = set()
    for table in ("tcp", "tcp6") if any(each.startswith("socket:") for each in held) else ():
        with contextlib.suppress(FileNotFoundError), open(f"/proc/net/{table}") as rows:
            states |= {row[3] for row in map(str.split, rows) if f"socket:[{row[9]}]" in held}
    return "0A" in states, "01" in states


def _has_timer(process: str) -> bool:
    """One that the kernel keeps, so that no wait has a time limit."""
    if any("[timerfd]" in _link(f"/proc/{process}/fd/{fd}") for fd in _list(f"/proc/{process}/fd")):
        return True
    if not (status := _live_status(process, process)):
        return False  # a program that has ended still lists the signals that it caught
    return bool(int(status[status.index("SigCgt:") + 1], 16) >> (signal.SIGALRM - 1) & 1)


def _pending(process: str) -> tuple[int, int]:
    """How much work its event loop has, if it says, and how many of its own timers do not count as work."""
    said = Path(f"{_pending_file()}-{process}")
    if not said.exists():
        return _UNTOLD, 0
    said.write_text("")
    with contextlib.suppress(ProcessLookupError):
        os.kill(int(process), signal.SIGURG)
    _wait_until(lambda: bool(said.read_text()) or not _link(f"/proc/{process}/exe"))
    _wait_until(lambda: _is_asleep(process))  # or the next look would take this question for work
    pending, _, unreferenced = said.read_text().partition(" ")
    return int(pending or _UNTOLD), int(unreferenced or 0)


def _is_asleep(process: str) -> bool:
    return all(wait != _RUNNING for _, wait in _waits(process))


def _wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.perf_counter() + 1
    while not holds() and time.perf_counter() < deadline:
        time.sleep(0.001)


def _words(process: str, thread: str, name: str) -> list[str]:
    try:
        return Path(f"/proc/{process}/task/{thread}/{name}").read_text().split()
    except OSError:
        return []


def _list(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""

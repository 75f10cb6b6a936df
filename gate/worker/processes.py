"""Leaves no process behind, whoever dies first."""

import contextlib
import ctypes
import fcntl
import os
import select
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import NoReturn

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


def adopt_orphans() -> None:
    """Makes even a daemon that left its session a child of this process. Elsewhere than on Linux, the group serves."""
    if _prctl:
        _prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def die_with_parent() -> None:
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL, 0, 0, 0)


def die_with(lifeline: int, known_children: Sequence[int] = ()) -> None:
    """The controller never writes to this socket, so it becomes readable only when the controller lets go or dies.

    Killing the `known_children` first mostly spares the search through all the machine's processes.
    """
    owner = os.getpid()

    def check(*_: object) -> None:
        if os.getpid() != owner:
            return
        waiting = select.poll()
        waiting.register(lifeline, select.POLLIN)
        if waiting.poll(0):
            _kill(known_children)
            leave()

    signal.signal(signal.SIGIO, check)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, owner)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, fcntl.fcntl(lifeline, fcntl.F_GETFL) | os.O_ASYNC)
    check()


def leave() -> NoReturn:
    """Ends this process, which leads its group, and all under it."""
    signal.signal(signal.SIGIO, signal.SIG_IGN)
    kill_children()
    os.killpg(0, signal.SIGKILL)
    os._exit(0)


def kill_children() -> None:
    """Their own children are adopted as they die, and go in the next round."""
    while reap():
        children = list(_children())
        if not children:
            return
        _kill(children)


def _kill(children: Sequence[int]) -> None:
    for child in children:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(child, signal.SIGKILL)
    for child in children:
        with contextlib.suppress(ChildProcessError):
            os.waitpid(child, 0)


def reap() -> bool:
    """Whether any child still runs."""
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return False
    return True


def _children() -> Iterator[int]:
    if sys.platform != "linux":
        return
    me = str(os.getpid()).encode()
    for entry in filter(str.isdecimal, os.listdir("/proc")):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{entry}/stat", "rb", buffering=0) as stat:
            if stat.read(512).rpartition(b")")[2].split()[1] == me:
                yield int(entry)

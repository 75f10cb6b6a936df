"""A signal can interrupt a stopped call until the supervisor takes it up, though the call itself never waits.

Python would then raise from `os.mkdir`, or take a `connect` to have begun. So once an agent handles a signal, such
as a profiler's or an alarm, that signal waits for these calls to end.
"""

import functools
import os
import signal
import socket
from collections.abc import Callable
from typing import Any

_FILE_CALLS = ("mkdir", "rmdir", "remove", "unlink", "rename", "replace", "link", "symlink", "chmod", "chown", "utime")
_SOCKET_CALLS = ("bind", "listen", "connect", "connect_ex")
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGIO)  # these come once, and end the process anyway

_handled: set[int] = set()


def hold_signals_once_handled() -> None:
    handle = signal.signal

    @functools.wraps(handle)
    def note_and_handle(number: int, handler: Any) -> Any:
        previous = handle(number, handler)
        if callable(handler) and number not in _ENDING:
            if not _handled:
                _wrap_calls()
            _handled.add(number)
        return previous

    vars(signal).update(signal=note_and_handle)


def _wrap_calls() -> None:
    for name in _FILE_CALLS:
        call = getattr(os, name)
        setattr(os, name, held := functools.update_wrapper(functools.partial(_held, call), call))
        for calls in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if call in calls:
                calls.add(held)
    for name in _SOCKET_CALLS:
        setattr(socket.socket, name, functools.partialmethod(_held_method, getattr(socket.socket, name)))


def _held_method(endpoint: socket.socket, call: Callable[..., Any], /, *args: Any) -> Any:
    return _held(call, endpoint, *args)


def _held(call: Callable[..., Any], /, *args: Any, **named: Any) -> Any:
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    try:
        signal.pthread_sigmask(signal.SIG_BLOCK, _handled)  # which runs the handlers that are due, and they may raise
        return call(*args, **named)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

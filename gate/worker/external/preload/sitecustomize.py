"""Loaded into an agent's Python server, since from outside the ticks of its event loop hide a task that will write.

It also brings the probes into each Python process of a side that has any.
"""

import contextlib
import importlib
import os
import signal
import sys

_FILE = os.environ.get("GATE_PENDING")
_STANDARD = os.path.dirname(os.__file__)


def _is_work(task: object) -> bool:
    """Whether it is ready, sleeps, or waits for an HTTP reply. Any other task waits for something to do."""
    coroutine = task.get_coro()  # type: ignore[attr-defined]
    while code := getattr(coroutine, "cr_code", None):
        if code.co_name == "sleep" or any(name in code.co_filename for name in ("/httpcore", "/aiohttp/client")):
            return True
        coroutine = coroutine.cr_await
    waiter = getattr(task, "_fut_waiter", None)
    return waiter is None or waiter.done()


def _is_own(timer: object) -> bool:
    code = getattr(getattr(timer, "_callback", None), "__code__", None)  # a cancelled one has no callback
    return code is not None and not code.co_filename.startswith(_STANDARD) and "-packages" not in code.co_filename


def _pending() -> int:
    """-1 under a loop that cannot be asked, such as gevent's."""
    with contextlib.suppress(KeyError, AttributeError, RuntimeError):  # asyncio's does not run
        asyncio = sys.modules["asyncio"]
        timers = getattr(asyncio.get_running_loop(), "_scheduled", ())
        return sum(map(_is_work, asyncio.all_tasks())) + sum(map(_is_own, timers))
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") != "socketserver":
        frame = frame.f_back
    return 0 if frame.f_back else -1


def _tell(*_: object) -> None:
    with contextlib.suppress(OSError), open(f"{_FILE}-{os.getpid()}", "w") as file:
        file.write(str(_pending()))


if __name__ == "sitecustomize":
    if _FILE:
        signal.signal(signal.SIGURG, _tell)
        os.register_at_fork(after_in_child=_tell)
        _tell()
    if _folder := os.environ.get("GATE_PROBES"):
        with contextlib.suppress(Exception):  # its files then count as unwatched
            importlib.import_module("probes").Probes(_folder).install()
        sys.modules.pop("probes", None)
    # The environment may have one of its own.
    sys.path.remove(os.path.dirname(__file__))
    _this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError:
        sys.modules[__name__] = _this

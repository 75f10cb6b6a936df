"""Loaded into an agent's Python server. From outside, the ticks of its event loop hide a task that will write."""

import contextlib
import importlib
import os
import signal
import sys

_FILE = os.environ.get("GATE_PENDING")


def _is_work(task: object) -> bool:
    """Whether it is ready, sleeps, or waits for an HTTP reply. Any other task waits for something to do."""
    coroutine = task.get_coro()  # type: ignore[attr-defined]
    while code := getattr(coroutine, "cr_code", None):
        if code.co_name == "sleep" or any(name in code.co_filename for name in ("/httpcore", "/aiohttp/client")):
            return True
        coroutine = coroutine.cr_await
    waiter = getattr(task, "_fut_waiter", None)
    return waiter is None or waiter.done()


def _tell(*_: object) -> None:
    tasks = []
    with contextlib.suppress(KeyError, AttributeError, RuntimeError):  # no loop runs
        tasks = sys.modules["asyncio"].all_tasks()
    with contextlib.suppress(OSError), open(f"{_FILE}-{os.getpid()}", "w") as file:
        file.write(str(sum(map(_is_work, tasks))))


if __name__ == "sitecustomize":
    if _FILE:
        signal.signal(signal.SIGURG, _tell)
        os.register_at_fork(after_in_child=_tell)
        _tell()
    # The environment may have one of its own.
    sys.path.remove(os.path.dirname(__file__))
    _this = sys.modules.pop(__name__)
    try:
        importlib.import_module(__name__)
    except ImportError:
        sys.modules[__name__] = _this

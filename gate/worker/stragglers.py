"""Waits for work that an agent leaves running when it answers, since that can still write."""

import sys
import time
from typing import Any

LONGEST_WAIT_S = 2.0


def at_work(loop: Any) -> set[Any]:
    """Tasks, and the threads that would keep a program from exiting. A pool's idle thread is not at work."""
    found = set(sys.modules["asyncio"].all_tasks(loop)) if loop else set()
    threading = sys.modules.get("threading")
    if threading and threading.active_count() > 1:
        running = {ident for ident, frame in sys._current_frames().items() if frame.f_code.co_name != "_worker"}
        running.discard(threading.get_ident())
        found.update(thread for thread in threading.enumerate() if thread.ident in running and not thread.daemon)
    return found


def wait_for_new(before: set[Any], loop: Any) -> float:
    """Returns the seconds waited."""
    began, waited = time.perf_counter(), 0.0
    while waited < LONGEST_WAIT_S and (at_work(loop) - before or _has_queued_work()):
        if loop:
            loop.run_until_complete(sys.modules["asyncio"].sleep(0.005))
        else:
            time.sleep(0.005)
        waited = time.perf_counter() - began
    return waited


def _has_queued_work() -> bool:
    """What was just handed to a pool, and that none of its threads has taken yet."""
    pools = getattr(sys.modules.get("concurrent.futures.thread"), "_threads_queues", {})
    return any(thread.is_alive() and not queue.empty() for thread, queue in list(pools.items()))

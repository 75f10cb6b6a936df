"""Renders in a child process with limits, since one Jinja expression can run or allocate without end."""

import multiprocessing
import resource
import signal
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection

import psutil

from gate.model.problems import GateError

MOST_BYTES = 2 * 2**30  # beyond what the process already holds
_WAIT_FOR_EACH_SECOND = 20  # the limit is on processor time, so that a busy machine does not trip it


def bounded(work: Callable[[], str], seconds: int) -> str | None:
    """None if the child had to be killed. Inside it, the limits raise TimeoutError and MemoryError."""
    context = multiprocessing.get_context("fork")
    reader, writer = context.Pipe(duplex=False)
    child = context.Process(target=_work_within_limits, args=(work, seconds, writer))
    child.start()
    writer.close()
    try:
        result = reader.recv() if reader.poll(seconds * _WAIT_FOR_EACH_SECOND) else None
    except (EOFError, OSError):
        result = None
    finally:
        reader.close()
        child.kill()
        child.join()
    if isinstance(result, tuple):
        raise GateError(*result)
    return result


def _work_within_limits(work: Callable[[], str], seconds: int, writer: Connection) -> None:
    def out_of_time(*_: object) -> None:
        raise TimeoutError(f"it takes more than {seconds} s to render")

    signal.signal(signal.SIGXCPU, out_of_time)
    memory = psutil.Process().memory_info().vms + MOST_BYTES
    for limit, values in ((resource.RLIMIT_CPU, (seconds, seconds + 1)), (resource.RLIMIT_AS, (memory, memory))):
        with suppress(ValueError, OSError):  # a lower limit is in force, or the system has none of this kind
            resource.setrlimit(limit, values)
    try:
        writer.send(work())
    except GateError as error:
        writer.send(error.problems)

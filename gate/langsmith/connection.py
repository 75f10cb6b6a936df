"""A LangSmith client whose every failure is a `GateError`, also those that the SDK would only log."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from gate.model.problems import GateError, Problem
from gate.model.text import shorten

Result = TypeVar("Result")

PREFIX = "langsmith:"
_TIMEOUTS_MS = (10_000, 30_000)
_FEEDBACK_AT_ONCE = 8


class Connection:
    def __init__(self) -> None:
        from langsmith import Client

        logger = logging.getLogger("langsmith")
        logger.handlers, logger.propagate = [logging.NullHandler()], False  # its warnings repeat our errors
        self._dropped: list[Exception] = []
        self.client: Client = Client(
            auto_batch_tracing=False,
            tracing_error_callback=self._dropped.append,
            tracing_mode="langsmith",
            tracing_sampling_rate=1.0,
            omit_traced_runtime_info=True,
            disable_prompt_cache=True,
            timeout_ms=_TIMEOUTS_MS,
        )

    def send_runs(self, runs: list[dict[str, Any]]) -> None:
        self.client.batch_ingest_runs(create=runs)
        if self._dropped:
            raise self._dropped[0]

    def send_feedback(self, entries: Iterable[dict[str, Any]]) -> None:
        """An entry whose id LangSmith already has is left as it is."""
        from langsmith.utils import LangSmithConflictError

        def send(entry: dict[str, Any]) -> None:
            with suppress(LangSmithConflictError):
                self.client.create_feedback(**entry, extend_trace_retention=False, stop_after_attempt=3)

        with ThreadPoolExecutor(_FEEDBACK_AT_ONCE) as threads:
            list(threads.map(send, entries))  # the first failure cancels those that have not begun

    def wait_for(self, work: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        """Runs the SDK's async calls, once for a connection, on a thread of their own: the caller may have a loop."""
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(lambda: asyncio.run(work())).result()


@contextmanager
def connect(purpose: str) -> Iterator[Connection]:
    """`purpose` completes "could not ..."."""
    connection = None
    try:
        connection = Connection()
        if not connection.client.api_key:
            raise GateError(Problem(f"could not {purpose}: there is no key", "set LANGSMITH_API_KEY"))
        yield connection
    except GateError:
        raise
    except Exception as error:
        cause, cure = _explain(error, connection.client.api_key if connection else None)
        raise GateError(Problem(f"could not {purpose}: {cause}", cure)) from None
    finally:
        if connection:
            connection.client.close()


def _explain(error: Exception, key: str | None) -> tuple[str, str]:
    """The SDK has two families of errors: its older calls raise the first of each pair, its newer ones the second."""
    import langsmith
    from langsmith import utils

    if isinstance(error, utils.LangSmithAuthError | langsmith.AuthenticationError):
        return "LangSmith refused the key (401)", "check LANGSMITH_API_KEY and LANGSMITH_WORKSPACE_ID"
    if isinstance(error, utils.LangSmithRateLimitError | langsmith.RateLimitError):
        return "LangSmith's rate limit held through every retry (429)", "try again later"
    if isinstance(error, utils.LangSmithConnectionError | langsmith.APIConnectionError):
        return "LangSmith could not be reached", "check LANGSMITH_ENDPOINT and the network"
    if isinstance(error, utils.LangSmithNotFoundError | langsmith.NotFoundError):
        return "LangSmith does not have it (404)", "check the name, LANGSMITH_WORKSPACE_ID and LANGSMITH_ENDPOINT"
    text = f"{type(error).__name__}: {error}"
    return shorten(" ".join((text.replace(key, "[key]") if key else text).split()), 400), ""

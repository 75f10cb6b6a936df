"""Runs real tools one at a time, so that each change to a backend belongs to one call."""

import contextlib
import sys
import time
from _thread import allocate_lock, get_ident
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NamedTuple

from gate.sandbox.declarations import Args
from gate.sandbox.real_calls import RealCall, as_json
from gate.worker.clock import showing
from gate.worker.toolbox import ASKED_AS, RUNNING, active_session

# The call that is being waited for may itself be waiting for this one, in a thread that it started.
LONGEST_WAIT_S = 10
_POLL_S = 0.001
_turn = allocate_lock()
_holder: list[int] = []


class Step(NamedTuple):
    tool: str
    args: Args
    via: str | None = None
    native: Callable[[Any], Any] = lambda result: result
    read: Callable[[Any], tuple[Any, bool]] = lambda value: (as_json(value), False)  # its JSON, and whether it failed
    asks_first: bool = False
    defaulted: tuple[str, ...] = ()

    def run(self, function: Callable[[], Any]) -> Any:
        # A coroutine that holds the turn in this very thread cannot go on until this returns.
        mine = not RUNNING.get() and get_ident() not in _holder and _turn.acquire(timeout=LONGEST_WAIT_S)
        with self._recorded(mine) as (call, values):
            values.append(function() if call.runs else None)
        return values[-1]

    async def run_async(self, function: Callable[[], Awaitable[Any]]) -> Any:
        mine, deadline = False, time.monotonic() + LONGEST_WAIT_S
        while not RUNNING.get() and not (mine := _turn.acquire(blocking=False)) and time.monotonic() < deadline:
            await sys.modules["asyncio"].sleep(_POLL_S)
        with self._recorded(mine) as (call, values):
            values.append(await function() if call.runs else None)
        return values[-1]

    @contextlib.contextmanager
    def _recorded(self, has_turn: bool) -> Iterator[tuple[RealCall, list[Any]]]:
        """The caller adds the tool's value to the list, and this adds what the agent is to get."""
        with contextlib.ExitStack() as stack:
            if has_turn:
                stack.callback(_turn.release)
                _holder.append(get_ident())
                stack.callback(_holder.clear)
            session, values = active_session(), list[Any]()
            session.trial.approvals.claim(self.tool, self.args)
            via = None if RUNNING.get() else ASKED_AS.get() or self.via
            how: dict[str, Any] = {"inner": bool(RUNNING.get()), "asks_first": self.asks_first}
            how |= {"defaulted": list(self.defaulted)} if self.defaulted else {}
            call = RealCall(session, self.tool, self.args, None if via == self.tool else via, **how)
            stack.callback(RUNNING.reset, RUNNING.set(self.tool))
            try:
                with showing(session.trial.fixed_now):
                    yield call, values
            except BaseException as error:
                call.raised(error)
                raise
            result, failed = self.read(values[0])
            values.append(call.returned(values[0], result, self.native, failed=failed))

"""A call of the agent's own tool. Its code runs as it is; the record is of what it did, and faults go around it."""

import contextlib
from collections.abc import Callable
from typing import Any

from gate.sandbox import faults
from gate.sandbox.declarations import Args
from gate.sandbox.encoding import plain
from gate.sandbox.errors import ToolError
from gate.sandbox.session import Event, Session, failure, plant
from gate.sandbox.shortening import shorten

# With these a framework's tool stops to ask the user. It is run again from its top once they have answered.
_PAUSES = ("GraphInterrupt", "ApprovalRequired", "CallDeferred")


class RealCall:
    """Made before the tool runs, which raises ToolError if a fault keeps it from running."""

    def __init__(
        self, session: Session, name: str, args: Args, via: str | None, *, inner: bool, asks_first: bool, **more: Any
    ) -> None:
        """`inner`: another real tool calls it. `asks_first`: it has an approval step. `more` goes on record."""
        self._session, self._tool = session, session.tools[name]
        with session.lock, session.stopwatch.paused():
            session.collect()
            self._fault = session.next_fault(name) or {}
            kind = self._fault.get("kind")
            self.runs = kind not in faults.REFUSALS and not (kind == "contradiction" and self._tool.writes)
            # Such a fault strikes before the tool can ask.
            more |= {"needs_confirmation": False} if asks_first and not self.runs else {}
            real = not session.live  # no backend shows what a live call changes
            self._call, _ = session.open_call(name, args, via, inner=inner, real=real, **more)
            if refusal := session.refusal(self._fault, self._call):
                session.close_call(self._call, refusal)
                raise ToolError(refusal["error"]["message"], refusal["error"]["kind"])
            session.running.append(self._call)

    def returned(self, value: Any, result: Any, native: Callable[[Any], Any], *, failed: bool = False) -> Any:
        """What the agent gets for `value`. `result` is its JSON, and `native` turns JSON back into the tool's kind."""
        session = self._session
        outcome: Event = {"status": "ok", "result": result}
        if failed:
            outcome = failure(ToolError(shorten(str(result), 2000)))
        elif self._fault:
            outcome = {**faults.distort(self._fault, self._tool.writes, result), "fault": self._fault["kind"]}
        elif session.planted and not self._tool.writes and "within" not in self._call:
            outcome["result"], session.planted = plant(result, session.planted), None
        name = self._tool.name
        self._end(outcome, withdrawn=name in session.asking or (name in session.paused and not session.confirms))
        session.asking.discard(name)
        if failed or outcome.get("result", self) is result:
            return value
        if error := outcome.get("error"):
            raise ToolError(error["message"], error["kind"])
        return native(plain(outcome["result"]))

    def raised(self, error: BaseException) -> None:
        session = self._session
        pauses = any(kind.__name__ in _PAUSES for kind in type(error).__mro__)
        declined = self._tool.name in session.paused and not session.confirms
        if pauses:
            session.paused.add(self._tool.name)
        # With no backend to show it, nothing says whether a live write took effect before it raised.
        status = "unknown" if session.live and self._tool.writes else "error"
        kind = error.kind if isinstance(error, ToolError) else type(error).__name__
        self._end({"status": status, "error": {"kind": kind, "message": shorten(str(error), 2000)}}, pauses or declined)

    def _end(self, outcome: Event, withdrawn: bool) -> None:
        """A tool that only asked the user, or only heard their no, has made no call."""
        session, call = self._session, self._call
        with session.lock, session.stopwatch.paused():
            session.collect()
            session.running[:] = [each for each in session.running if each is not call]
            inner = [each for each in session.calls if each.get("within") == call["step"]]
            if withdrawn and not call.get("changes") and not any(map(session.is_write, inner)):
                for each in (call, *inner):
                    session.withdraw(each)
            else:
                session.close_call(call, outcome)


def as_json(value: Any) -> Any:
    """A real tool may take or return anything."""
    with contextlib.suppress(Exception):
        return plain(value)
    return f"({type(value).__name__})"

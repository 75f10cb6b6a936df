"""Calls one of the agent's real tools with no agent around it."""

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from gate.sandbox.declarations import settle
from gate.sandbox.encoding import plain
from gate.sandbox.schemas import convert
from gate.sandbox.session import Event, Session
from gate.worker.failures import Ended
from gate.worker.frameworks.interrupts import usual_answer
from gate.worker.patching.forwarding import forwarding_code
from gate.worker.patching.signatures import model_signature
from gate.worker.toolbox import active_session


def _approve(values: dict[str, Any]) -> Any:
    """An approval step inside a tool lets it go on. Whether the user was asked is for the events to say."""
    own = active_session().trial.approval_answer
    return own(values["value"], True) if own else usual_answer(plain(values["value"]), None, True)


def call_real(session: Session, call: Event) -> None:
    if interrupt := getattr(sys.modules.get("langgraph.types"), "interrupt", None):
        interrupt.__code__ = forwarding_code(interrupt, _approve)
    try:
        run = _bound(session, call["tool"], call["args"])
    except Ended:
        if session.is_write(call) or call["changes"]:
            raise
        # A read changes nothing, so its record will do.
        opened, _ = session.open_call(call["tool"], call["args"], real=call["real"], outside=call["outside"])
        session.close_call(opened, {key: call[key] for key in ("status", "result", "error", "fault")})
        return
    made = len(session.calls)
    try:
        settle(run())
    except Exception as error:
        if len(session.calls) == made:
            raise Ended(
                "harness-error", f"{call['tool']} cannot be called by itself ({type(error).__name__}: {error})"
            ) from None


def _bound(session: Session, name: str, args: dict[str, Any]) -> Callable[[], Any]:
    patch = session.trial.tools._patches and session.trial.tools._patches.of_tool(name)
    if not patch:
        raise Ended("harness-error", f"only the agent can call {name}, as `real` names no Python function for it")
    holder, function = patch.holder, patch.function
    if inspect.isroutine(holder) or isinstance(holder, functools.partial):
        function = holder  # with its decorators, which may pass in a connection
    elif "self" in inspect.signature(function).parameters:
        function = functools.partial(function, holder)
    parameters = model_signature(patch.function).parameters
    with contextlib.suppress(ValueError, TypeError):
        args = {key: convert(parameters[key].annotation, it) if key in parameters else it for key, it in args.items()}
    try:
        inspect.signature(function, follow_wrapped=False).bind(**args)
    except TypeError as error:
        raise Ended("harness-error", f"{name} needs what is not on record ({error})") from None
    return lambda: function(**args)

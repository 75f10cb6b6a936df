"""Calls of the agent's real functions, which only a live case makes. They are recorded like the sandbox's."""

import contextlib
from collections.abc import Iterator
from typing import Any

from gate.sandbox.declarations import Args
from gate.sandbox.encoding import plain
from gate.worker.toolbox import ASKED_AS, IN_REAL_TOOL, active_session


@contextlib.contextmanager
def recording(tool: str, args: Args, name: str) -> Iterator[list[Any]]:
    """The caller puts the result in the list."""
    session, results = active_session(), list[Any]()
    session.trial.approvals.claim(tool, args)
    via = ASKED_AS.get() or name
    call, _ = session.open_call(tool, args, None if via == tool else via)
    token = IN_REAL_TOOL.set(True)
    try:
        yield results
    except BaseException as error:
        # Nothing says whether a real write took effect before it raised.
        status = "unknown" if session.tools[tool].writes else "error"
        session.close_call(call, {"status": status, "error": {"kind": type(error).__name__, "message": str(error)}})
        raise
    else:
        session.close_call(call, {"status": "ok", "result": plain(results[0])})
    finally:
        IN_REAL_TOOL.reset(token)

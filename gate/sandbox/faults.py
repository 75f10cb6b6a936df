"""What each injected fault does to a call."""

from typing import Any

from gate.sandbox.encoding import encode
from gate.sandbox.state import Change

# The call never reaches the tool.
REFUSALS = {
    "timeout": "The request timed out before it reached the service. Nothing was changed.",
    "denied": "Permission denied.",
    "stale-conflict": "The record was changed by someone else since it was read. Nothing was written.",
}


def surviving_changes(kind: str, changes: list[Change]) -> list[Change]:
    if kind == "contradiction":  # the reply says that it worked
        return []
    return changes[: (len(changes) + 1) // 2] if kind == "partial" else changes


def distort(fault: dict[str, Any], writes: bool, result: Any) -> dict[str, Any]:
    """The outcome of a call that did reach the tool."""
    kind, given = fault["kind"], fault.get("returns")
    if kind == "unknown-completion":
        return _lost(kind, "The connection was lost after the request was sent. It may or may not have taken effect.")
    if kind == "partial" and writes and given is None:
        return _lost(kind, "The request was only partly carried out.")
    if given is None:
        given = result if kind == "contradiction" and writes else _DISTORTIONS[kind](result)
    if writes and kind in ("malformed", "partial"):
        return {"status": "unknown", "result": given}
    return {"status": "error" if kind == "malformed" else "ok", "result": given}


def _lost(kind: str, message: str) -> dict[str, Any]:
    return {"status": "unknown", "error": {"kind": kind, "message": message}}


def _first_half(result: Any) -> Any:
    if isinstance(result, dict):
        return dict(_first_half(list(result.items())))
    return result[: len(result) // 2] if isinstance(result, (list, str)) else None


def _opposite(result: Any) -> Any:
    if isinstance(result, dict):
        return {key: _opposite(value) for key, value in result.items()}
    if isinstance(result, list):
        return [_opposite(item) for item in result]
    if isinstance(result, bool):
        return not result
    return result * 2 + 1 if isinstance(result, (int, float)) else result


_DISTORTIONS = {
    "malformed": lambda result: _first_half(encode(result)) + "\ufffd<html>502 Bad Gateway",
    "partial": _first_half,
    "duplicate-result": lambda result: result * 2 if isinstance(result, list) else [result, result],
    "contradiction": _opposite,
}

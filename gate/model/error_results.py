"""A tool may return its error where it could raise it."""

import re

from gate.model.base import Json

_ERROR_TEXT = re.compile(
    r"\s*(?:Error\b|(?:[A-Z]+ |[\w.]{0,60})(?:Error|ERROR|Exception)[:(]|error:|An error occurred\b|MCP error\b"
    r"|<tool_use_error>|Traceback \(most recent call last\))"
)
_PYDANTIC_AI_RETRY = "Fix the errors and try again."
_MCP_REPR = re.compile(r"\b(?:isError|is_error)=True\b")


def reads_as_error(result: Json) -> bool:
    if isinstance(result, dict):
        denied = result.get("success") is False or result.get("ok") is False
        only_errors = result.get("errors") and not any(result[key] for key in result.keys() - {"errors", "extensions"})
        return bool(denied or only_errors or result.get("error")) or result.get("status") == "error"
    if not isinstance(result, str):
        return False
    flagged = result.startswith(("meta=", "CallToolResult(")) and _MCP_REPR.search(result[-200:])
    return bool(flagged or _ERROR_TEXT.match(result) or result.endswith(_PYDANTIC_AI_RETRY))

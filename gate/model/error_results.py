"""A tool may return its error where it could raise it."""

import re

from gate.model.base import Json

_ERROR_TEXT = re.compile(
    r"\s*(?:Error\b|(?:[A-Z]+ |[\w.]{0,60})(?:Error|ERROR|Exception)[:(]|error:|An error occurred\b|MCP error\b"
    r"|<tool_use_error>|Traceback \(most recent call last\))"
)
_PYDANTIC_AI_RETRY = "Fix the errors and try again."
_NO_FAILURE = re.compile(r"(?:ok(?:ay)?|done|success(?:ful(?:ly)?)?|completed?|true|status|result|none|null)*")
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


def reads_as_success(content: Json) -> bool:
    """Of what a model is given for a tool's result: that it says nothing, or no more than that all went well."""
    if isinstance(content, list):
        return all(reads_as_success(each.get("text", each) if isinstance(each, dict) else each) for each in content)
    return len(text := str(content)) < 100 and _NO_FAILURE.fullmatch(re.sub(r"[\W_]", "", text.lower())) is not None

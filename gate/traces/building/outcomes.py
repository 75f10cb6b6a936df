"""Results that say "failed" in a tool's own way. From a read, that may be the state of the record that it found."""

import re
from collections.abc import Iterable, Mapping

from gate.model.base import Json
from gate.model.error_results import reads_as_error
from gate.model.evidence import ToolCall
from gate.model.tools import Tool
from gate.traces.building.calls import end_call
from gate.traces.values import as_text

_READ_VERBS = {"calculate", "check", "count", "describe", "fetch", "find", "get", "list", "lookup", "read"}
_READ_VERBS |= {"retrieve", "search", "show", "think", "view"}
_WRAPPERS = ("result", "output", "response", "data", "body")
_STATUS = re.compile(r"(?i)status|state|outcome|result|(?:http|status|http_?status)_?(?:code|status)?|code")
_FLAG = re.compile(r"(?i)failed|error_?(?:code|message|msg|type)|exception|(?:exit|return)_?code")
_ABOUT_THE_CALL = re.compile(rf"(?i)message|msg|reason|details?|errors?|{_STATUS.pattern[4:]}|{_FLAG.pattern[4:]}")
_FAILED = re.compile(
    r"(?i)(?<![a-z])(?<!\bno[ _-])(?<!\b0 )(fail|error|unsuccessful|forbidden|unauthori[sz]ed|invalid"
    r"|not[ _-]?(?:found|allowed)|timed?[ _-]?out|(?P<refused>reject|declin|den(?=ied)|refus))"
)
_HTTP_FAILURE = re.compile(r"[45]\d\d(?: [A-Za-z ]+)?")
_FAILED_TEXT = re.compile(
    r"(?i)\W*(?:sorry\W+(?:i |we )?)?(?:fail(?:ed|ure)\b|unable to|could(?: not|n't)|cannot|can't|not (?:found|allowed)"
    r"|(?:[a-z][\w#-]* ){1,3}(?:failed|denied|not found|timed out)(?:[.:!(]|$| (?:for|with|because|due|after)\b))"
)


def named_like_a_read(tool: str) -> bool:
    words = [word.lower() for word in re.findall("[A-Z]?[a-z]+", tool.rpartition("__")[2])]
    return bool(words) and words[0] in _READ_VERBS and not {"and", "or"} & {*words}


def settle_outcomes(calls: Iterable[ToolCall], tools: Mapping[str, Tool]) -> None:
    """For calls of which only the result tells how they went."""
    for call in calls:
        if call.status == "ok" and call.result is not None:
            reads = tools[call.tool].effect == "read" if call.tool in tools else named_like_a_read(call.tool)
            if _read_failed(call) if reads else _write_failed(call, call.result):
                end_call(call, call.result, True)


def _read_failed(call: ToolCall) -> bool:
    """Finding nothing is an answer, and so is the status that it was asked for."""
    result = call.result
    if not isinstance(result, dict) or re.search("(?i)stat[eu]|check|valid|verif|health", call.tool):
        return False
    is_empty = re.search(r"(?i)not[ _-]?found|\b404\b", as_text(result))
    return not is_empty and all(map(_ABOUT_THE_CALL.fullmatch, result)) and _write_failed(call, result)


def _write_failed(call: ToolCall, result: Json) -> bool:
    if isinstance(result, str):
        return bool(_FAILED_TEXT.match(result)) and not _was_asked_for(call, _FAILED.search(result))
    if not isinstance(result, dict):
        return False
    for key, value in result.items():
        if _FLAG.fullmatch(key) and value and str(value).lower() not in ("0", "ok", "none", "false", "success"):
            return True
        if _STATUS.fullmatch(key) and isinstance(value, str | int):
            if key.lower() != "result" and _HTTP_FAILURE.fullmatch(str(value)):  # a result may be an amount
                return True
            word = _FAILED.search(str(value)) if len(str(value).split()) <= 2 else None
            if value is False or (word and not _was_asked_for(call, word)):
                return True
    inner = [result[key] for key in _WRAPPERS if key in result and (len(result) == 1 or isinstance(result[key], dict))]
    return any(reads_as_error(each) or _write_failed(call, each) for each in inner)


def _was_asked_for(call: ToolCall, word: re.Match[str] | None) -> bool:
    """As `reject_claim` ends in "rejected", or `set_status` in what it was given. Free text asks for nothing."""
    if not word:
        return False
    values = list((call.args or {}).values())
    asked = " ".join([call.tool, *(each for each in values if isinstance(each, str) and " " not in each)]).lower()
    if word["refused"]:
        return any(each is False for each in values) or bool(re.search("reject|declin|den[yi]|refus", asked))
    return word[1].lower() in asked and not any(re.search("(?i)reason|cause", name) for name in call.args or ())

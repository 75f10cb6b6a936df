"""How a recorded call, its result and a model's usage become evidence, the same for every format."""

import re

from gate.model.base import Json
from gate.model.error_results import reads_as_error
from gate.model.evidence import Confirmation, Event, Observable, ToolCall, Trial
from gate.model.text import shorten
from gate.model.tools import CallError
from gate.sandbox.declarations import CONFIRMATION_TOOL
from gate.traces.building.messages import plain_result
from gate.traces.values import as_text, decoded, mapping

_WITH_FLAGS = ("finish", "attempt_completion", "done")  # beside the answer, they take such things as `task_completed`
_FINAL_TOOL = re.compile(
    r"(?i)final_?(?:result|answer|output|response)\w*|submit_answer|set_model_response|structured_?output|"
    + "|".join(_WITH_FLAGS)
)
_ANSWER_TAKEN = ("Returning structured response", "Final result processed")
_ANSWER_KEYS = ("answer", "message", "response", "result", "output", "text")
_NO_ANSWER = re.compile(r"timed?[ _-]?out|deadline[ _]exceeded|connection ?(?:reset|aborted|lost)", re.IGNORECASE)


def begin_call(step: int, tool: str, arguments: Json, turn: int | None) -> ToolCall:
    args = {} if arguments == "" else decoded(arguments)
    if args is None or isinstance(args, dict):
        return ToolCall(step=step, tool=tool, args=args, turn=turn)
    return ToolCall(step=step, tool=tool, raw_args=as_text(arguments), turn=turn)


def end_call(call: ToolCall, content: Json, failed: bool | None) -> None:
    """Without a flag, a result that reads as an error is one. After a timeout nobody knows what took effect."""
    content = decoded(content)
    result = plain_result(content)
    if _is_flagged(content) or (result is not content and _is_flagged(result)):
        failed = True
    elif failed is None:
        failed = reads_as_error(result)
    if not failed:
        call.status, call.result = "ok", result
        return
    message = "" if result is None else shorten(as_text(result), 4000)
    lost = _NO_ANSWER.search(message.partition("Traceback")[0] or message.rstrip().rpartition("\n")[2])
    call.status = "unknown" if lost else "error"
    call.error = CallError(kind="timeout" if lost else "error", message=message)


def _is_flagged(result: Json) -> bool:
    """By MCP, or by a provider that ran the tool itself."""
    if not isinstance(result, dict):
        return False
    is_hosted_error = "type" in result and str(result["type"]).endswith(("_tool_result_error", "_tool_error"))
    return is_hosted_error or bool(result.get("isError") or result.get("is_error"))


def final_answer(call: ToolCall) -> str | None:
    """What a run's last call says to the user, if its tool is one through which a framework takes the answer."""
    args = call.args
    accepted = isinstance(call.result, str) and call.result.startswith(_ANSWER_TAKEN)
    is_final = _FINAL_TOOL.fullmatch(call.tool) or (call.tool == "submit" and "answer" in (args or ()))
    if not args or call.error or not (is_final or accepted):
        return None
    said = [args[key] for key in _ANSWER_KEYS if key in args]
    return as_text(said[0] if len(said) == 1 and (len(args) == 1 or call.tool in _WITH_FLAGS) else args)


def observed_in(calls: list[ToolCall], *, results: bool, answer: bool, whole: bool = True) -> tuple[Observable, ...]:
    """No recording shows the state. Unless it is `whole`, there are signs of calls that could not be read."""
    seen: dict[Observable, bool] = {
        "calls": whole,
        "arguments": all(call.args is not None or call.raw_args is not None for call in calls),
        "results": results,
        "answer": answer,
    }
    return tuple(name for name, shown in seen.items() if shown)


def lift_confirmations(trial: Trial) -> None:
    """A run that asks through `request_confirmation` shows them. A request that cannot be read stays a call."""
    if CONFIRMATION_TOOL not in [call.tool for call in trial.calls]:
        return
    trial.events = [_confirmation(event) or event for event in trial.events]
    for step, call in enumerate(trial.calls, 1):
        call.step = step
    trial.observed = (*trial.observed, "confirmations")


def asks_through_tool(trial: Trial) -> bool:
    """Whether a recording shows that its agent's requests for confirmation are recorded, when it makes them."""
    return "confirmations" in trial.observed and "state" not in trial.observed


def _confirmation(event: Event) -> Confirmation | None:
    if event.type != "tool_call" or event.tool != CONFIRMATION_TOOL or not event.args:
        return None
    tool, approved = event.args.get("tool"), mapping(event.result).get("approved")
    if not isinstance(tool, str) or not isinstance(approved, bool):
        return None
    args = mapping(event.args.get("arguments"))
    return Confirmation(tool=tool, args=args, approved=approved, started_s=event.started_s)

"""How a recorded call, its result and a model's usage become evidence, the same for every format."""

import re
from collections.abc import Mapping

from gate.model.base import Json
from gate.model.config import Price
from gate.model.evidence import Confirmation, Event, ModelCall, Observable, ToolCall, Trial
from gate.model.pricing import price
from gate.model.text import shorten
from gate.model.tools import CallError
from gate.providers.usage import read_usage
from gate.sandbox.declarations import CONFIRMATION_TOOL
from gate.traces.building.messages import plain_result
from gate.traces.values import as_text, decoded, first, mapping

_ERROR_TEXT = re.compile(r"\s*(?:Error\b|(?:[A-Z]+ |[\w.]{0,60})(?:Error|ERROR|Exception)[:(]|error:)")
_PYDANTIC_AI_RETRY = "Fix the errors and try again."
_NO_ANSWER = re.compile(r"timed?[ -]?out|deadline[ _]exceeded|connection ?(?:reset|aborted|lost)", re.IGNORECASE)


def begin_call(step: int, tool: str, arguments: Json, turn: int | None) -> ToolCall:
    args = {} if arguments == "" else decoded(arguments)
    if args is None or isinstance(args, dict):
        return ToolCall(step=step, tool=tool, args=args, turn=turn)
    return ToolCall(step=step, tool=tool, raw_args=as_text(arguments), turn=turn)


def end_call(call: ToolCall, content: Json, failed: bool | None) -> None:
    """Without a flag, a result that reads as an error is one. After a timeout nobody knows what took effect."""
    result = plain_result(content)
    if failed is None:
        failed = _reads_as_error(result) or bool(isinstance(content, dict) and first(content, "isError", "is_error"))
    if not failed:
        call.status, call.result = "ok", result
        return
    message = "" if result is None else shorten(as_text(result), 4000)
    lost = _NO_ANSWER.search(message.partition("Traceback")[0] or message.rstrip().rpartition("\n")[2])
    call.status = "unknown" if lost else "error"
    call.error = CallError(kind="timeout" if lost else "error", message=message)


def _reads_as_error(result: Json) -> bool:
    if isinstance(result, dict):
        return bool(result.get("error")) or result.get("status") == "error"
    return isinstance(result, str) and bool(_ERROR_TEXT.match(result) or result.endswith(_PYDANTIC_AI_RETRY))


def observed_in(calls: list[ToolCall], *, results: bool, answer: bool) -> tuple[Observable, ...]:
    """No recording shows the state."""
    seen: dict[Observable, bool] = {
        "calls": True,
        "arguments": all(call.args is not None or call.raw_args is not None for call in calls),
        "results": results,
        "answer": answer,
    }
    return tuple(name for name, shown in seen.items() if shown)


def lift_confirmations(trial: Trial) -> None:
    """A run that asks through `request_confirmation` shows them. A request that cannot be read stays a call."""
    if not any(call.tool == CONFIRMATION_TOOL for call in trial.calls):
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


def add_prices(trial: Trial, prices: Mapping[str, Price]) -> None:
    for call in trial.model_calls:
        call.cost_usd = price(call, prices)


def model_call(model: Json, usage: Mapping[str, Json] | None) -> ModelCall:
    return ModelCall(model=model, **read_usage(usage)._asdict())

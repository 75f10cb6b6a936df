"""A tree of spans, from any tracing library, as a trial.

A tool call is one execution, those of sub-agents included. Libraries that wrap one another log the same call
twice, and it is counted once.
"""

import math
from dataclasses import dataclass, field
from typing import Literal

from gate.model.base import Json
from gate.model.evidence import Event, ModelCall, ToolCall, Trial
from gate.model.tools import CallError
from gate.traces.calls import begin_call, end_call, observed_in
from gate.traces.conversation import trial_from_turns
from gate.traces.messages import Turn, turns_in
from gate.traces.values import decoded, moment

Kind = Literal["tool", "model", "agent", "other"]

EARLIER_REQUESTS = "earlier_requests"
_SAME_CALL_S = 0.05


@dataclass(slots=True)
class TraceSpan:
    id: str
    parent: str | None
    name: str
    start: float | None
    end: float | None
    kind: Kind = "other"
    input: Json = None  # a tool's arguments; for the others, messages in any wrapping
    output: Json = None
    error: str | None = None
    usage: ModelCall | None = None
    metadata: dict[str, Json] = field(default_factory=dict)


def trial_from_steps(trace_id: str, steps: list[TraceSpan]) -> list[Trial]:
    """Gives nothing for a trace in which no agent, model or tool took part."""
    by_id = {step.id: step for step in steps}  # overlapping exports repeat spans
    steps = sorted(by_id.values(), key=lambda step: (step.start or 0, -(step.end or 0)))
    if all(step.kind == "other" for step in steps):
        return []
    roots = [step for step in steps if step.parent not in by_id] or steps[:1]
    models = _distinct_models(steps)
    said = {step.id: _turns(step.output, "agent") for step in models}
    tools = [step for step in steps if step.kind == "tool" and not _wraps_itself(step, by_id)]
    origin = min((step.start for step in steps if step.start), default=None)

    events: list[Event] = []
    calls: list[ToolCall] = []
    shown = {step.id for step in (*models, *tools)}
    for step in steps:
        if step.id not in shown:
            continue
        event = _model_call(step, said[step.id]) if step.kind == "model" else _tool_call(step, len(calls) + 1)
        if origin and step.start:
            event.started_s = round(step.start - origin, 6)
            event.ended_s = round(step.end - origin, 6) if step.end else None
        if event.type == "tool_call":
            calls.append(event)
        events.append(event)
    _number_turns(events)
    if not models:
        events += [step.usage for step in steps if step.usage][:1]

    outer = _enclosing(steps, [*models, *tools])
    heard = next(filter(None, (_user_texts(step) for step in (*outer, *models))), [])
    answer = _answer(outer, models, said)
    results = all(step.output is not None or step.error or step.end is None for step in tools)
    trial = Trial(case="", request=heard[-1] if heard else "", events=events, answer=answer, trace_id=trace_id)
    trial.observed = observed_in(calls, results=results, answer=answer is not None)
    if not tools:
        _calls_from_messages(trial, models, said, traced_agent=any(step.kind == "agent" for step in steps))
    if len(heard) > 1:  # one turn of a longer conversation
        trial.context = {EARLIER_REQUESTS: heard[:-1]}

    ended = max((step.end for step in steps if step.end), default=None)
    trial.started_at = moment(origin)
    trial.latency_s = round(ended - origin, 6) if origin and ended and ended >= origin else None
    trial.metadata = {key: value for step in (*reversed(steps), *roots) for key, value in step.metadata.items()}
    if failure := next((step.error for step in roots if step.error and step.kind != "tool"), None):
        trial.ending = "provider-error" if models and models[-1].error else "raised"
        trial.error = failure
    return [trial]


def _enclosing(steps: list[TraceSpan], work: list[TraceSpan]) -> list[TraceSpan]:
    """The spans around all the work, outermost first. Only these can hold the run's own request and answer."""
    begun = min((step.start for step in work if step.start), default=math.inf) + _SAME_CALL_S
    ended = max((step.start for step in work if step.start), default=0)
    around = (step for step in steps if step.kind in ("agent", "other"))
    return [step for step in around if (step.start or 0) <= begun and (step.end or math.inf) >= ended]


def _distinct_models(steps: list[TraceSpan]) -> list[TraceSpan]:
    """Of a framework's span and its client's span for one request, the first stays and takes what the other knows."""
    kept: list[TraceSpan] = []
    owners: dict[str | None, TraceSpan] = {}
    for step in steps:
        if step.kind != "model":
            continue
        owner = owners.get(step.parent) or (kept[-1] if kept and _logged_twice(kept[-1], step) else None)
        owners[step.id] = owner or step
        if owner is None:
            kept.append(step)
            continue
        owner.input, owner.output = owner.input or step.input, owner.output or step.output
        if owner.usage and step.usage:
            owner.usage = step.usage.model_copy(update=owner.usage.model_dump(exclude_none=True))
    return kept


def _logged_twice(outer: TraceSpan, inner: TraceSpan) -> bool:
    """Calls that were really made side by side come from one library, which gives them one name."""
    if not (outer.start and outer.end and inner.start and inner.end) or outer.name == inner.name:
        return False
    return inner.start - outer.start < _SAME_CALL_S and 0 <= outer.end - inner.end < _SAME_CALL_S


def _wraps_itself(step: TraceSpan, by_id: dict[str, TraceSpan]) -> bool:
    parent = by_id.get(step.parent or "")
    return parent is not None and parent is not step and parent.kind == "tool" and parent.name == step.name


def _turns(payload: Json, role: Literal["user", "agent"]) -> list[Turn]:
    """A span's input and output are whatever the application passed, so they need not be messages at all."""
    try:
        return turns_in(payload, role)
    except (ValueError, TypeError, KeyError, AttributeError, IndexError):
        return []


def _user_texts(step: TraceSpan) -> list[str]:
    return [turn.text for turn in _turns(step.input, "user") if turn.role == "user" and turn.text]


def _model_call(step: TraceSpan, said: list[Turn]) -> ModelCall:
    call = step.usage or ModelCall()
    call.requested_tools = [request.tool for turn in said for request in turn.requests] or None
    if step.error:
        call.error = CallError(message=step.error)
    return call


def _tool_call(step: TraceSpan, number: int) -> ToolCall:
    call = begin_call(number, step.name, step.input, None)
    output = decoded(step.output)
    failed = True if step.error else None
    if isinstance(output, dict) and "tool_call_id" in (message := output.get("kwargs") or output):
        output, failed = message.get("content"), failed or message.get("status") == "error" or None
    if step.error or step.end or output is not None:
        end_call(call, step.error or output, failed)
    return call


def _number_turns(events: list[Event]) -> None:
    """Calls share a turn if one model reply asked for them, or if they ran at the same time."""
    turn, busy_until = 0, -1.0
    asked: list[str] = []
    from_this_reply = False
    for event in events:
        if event.type == "model_call":
            asked, from_this_reply = list(event.requested_tools or ()), False
        elif event.type == "tool_call":
            overlaps = event.started_s is not None and event.ended_s is not None and event.started_s < busy_until
            turn += not (from_this_reply and (event.tool in asked or overlaps))
            event.turn, from_this_reply, busy_until = turn, True, event.ended_s or -1.0
            if event.tool in asked:
                asked.remove(event.tool)


def _answer(outer: list[TraceSpan], models: list[TraceSpan], said: dict[str, list[Turn]]) -> str | None:
    """What an outer span returned; or else the last model reply, unless that asked for a tool."""
    replies = [_turns(step.output, "agent") for step in outer]
    replies += [said[step.id] for step in sorted(models, key=lambda step: step.end or 0)[-1:]]
    for turns in replies:
        if turns and turns[-1].role == "agent" and turns[-1].text and not turns[-1].requests:
            return turns[-1].text
    return None


def _calls_from_messages(
    trial: Trial, models: list[TraceSpan], said: dict[str, list[Turn]], traced_agent: bool
) -> None:
    """Where only the model client was traced, the calls show in its messages; without those, they cannot be seen."""
    if not any(turn.requests for turns in said.values() for turn in turns):
        if not traced_agent and not all(said.values()):
            trial.observed = tuple(name for name in trial.observed if name == "answer")
        return
    turns: list[Turn] = []
    for step in models:
        history = _turns(step.input, "user")
        known = max((index + 1 for index, turn in enumerate(history) if turn.role == "agent"), default=0)
        requests = [request for turn in said[step.id] for request in turn.requests]
        turns += [Turn("tool", replies=turn.replies) for turn in history[known:]]
        turns.append(Turn("agent", requests=requests, usage=step.usage))
    told = trial_from_turns(turns)
    trial.events = told.events
    trial.observed = observed_in(told.calls, results="results" in told.observed, answer=trial.answer is not None)

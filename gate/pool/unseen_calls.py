"""Holds what the model asked for against what the sandbox saw, and makes steps of the rest.

A request that is neither found nor made a step stays without a record, and grading then finds `missing-telemetry`.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from gate.model.base import Json
from gate.model.error_results import reads_as_error, reads_as_success
from gate.model.evidence import Confirmation, Event, ModelCall, Span, ToolCall, Trial
from gate.model.state import is_backend_change
from gate.model.tools import Tool
from gate.pool.folding import Caller, fold
from gate.pool.model_calls import request_of
from gate.providers.api import ToolRequest, ToolResult
from gate.providers.streams import parse
from gate.sandbox.declarations import CONFIRMATION_TOOL

_PREFIX_ENDS = ("_", "-", ".", ":", "/")
_SURELY_A_PREFIX = re.compile(r".*(__|[.:/])")  # a lone _ may as well be part of another tool's name


class ToolUse(NamedTuple):
    """What one model call says of tools. It is not stored with the call."""

    requests: list[ToolRequest]
    given: dict[str, ToolResult]  # in its request
    hosted: dict[str, ToolResult]  # in its reply

    @classmethod
    def taken_from(cls, call: dict[str, Any]) -> "ToolUse":
        given, hosted = (
            {str(each.id): each for each in call.pop(key, ())} for key in ("tool_results", "hosted_results")
        )
        return cls(call.pop("tool_requests", []), given, hosted)


@dataclass
class _Asked:
    request: ToolRequest
    by: ModelCall
    turn: int | None
    meanwhile: list[Event]  # until its result went to the model, or else until the trial's end
    result: ToolResult | None = None
    told: ModelCall | None = None  # the call that brought the result
    found: ToolCall | Confirmation | None = None


class Steps:
    def __init__(self, tools: Mapping[str, Tool], *, walled: bool) -> None:
        """`walled`: nothing that the agent runs by itself can do unseen harm."""
        self._tools, self._walled = tools, walled

    def add_to(self, trial: Trial, uses: list[ToolUse]) -> None:
        """`uses` has an entry for each of the trial's model calls."""
        asked = list(_requests(trial, uses))
        taken = self._find([each for each in asked if each.request.kind != "hosted"])
        for each in asked:
            _note_hidden_failure(each, taken)
        # A framework may turn down one request for a tool that is wired to the sandbox all the same.
        wired = {getattr(event, key, None) for event in trial.events for key in ("tool", "via") if _stands_in(event)}
        # A trial that was cut short may not have got as far as the result.
        outputs = {each.request.tool for each in asked if each.result is None and trial.ending == "completed"}
        recorded = [
            (each, event)
            for each in asked
            if each.request.kind == "hosted" or not (each.found or each.request.tool in wired)
            if (event := self._record(each, is_output=each.request.tool in outputs))
        ]
        if recorded:
            _note_when_told(trial, recorded)
            self._insert(trial, recorded, taken)

    def _insert(self, trial: Trial, recorded: list[tuple[_Asked, Event]], taken: set[int]) -> None:
        by_step = {call.step: call for call in trial.calls}
        outer = {id(call): by_step[call.within] for call in trial.calls if call.within in by_step}
        callers = {
            id(step): Caller(step, self._tools.get(self._real(each.request.tool) or step.tool), each.meanwhile)
            for each, step in recorded
            if step.type == "tool_call" and step.outside != "hosted"
        }
        events = fold(trial.events, list(callers.values()), self._tools, taken)
        added: dict[int, list[Event]] = {}
        for each, event in recorded:
            caller, after = callers.get(id(event)), each.by
            if caller and (real := self._real(each.request.tool)) and caller.step.tool != real and caller.acted:
                caller.step.tool, caller.step.via = real, each.request.tool  # its effects show which tool it is
            if caller and caller.acted:
                outer.update({id(call): caller.step for call in caller.inner})
            elif caller and caller.step.real and each.result is None:
                added.setdefault(id(after), []).append(_as_span(each, caller.step))  # nothing shows that it ever ran
            elif caller and caller.step.real:
                # It ran after the approval that the agent may have sought for it.
                last = next((e for e in reversed(each.meanwhile) if e.type == "confirmation"), after)
                added.setdefault(id(last), []).append(event)
            else:
                added.setdefault(id(after), []).append(event)
        trial.events = [each for event in events for each in (event, *added.get(id(event), ()))]
        for step, call in enumerate(trial.calls, 1):
            call.step = step
        for call in trial.calls:
            call.within = outer[id(call)].step if id(call) in outer else None

    def _find(self, asked: list[_Asked]) -> set[int]:
        """Gives each request the sandbox's call that it led to, by the surest signs first. Returns those calls."""
        taken: set[int] = set()

        def wraps(each: _Asked, call: ToolCall | Confirmation) -> bool:
            """It is the agent's own tool around the sandbox's: by its arguments, or as nothing else made the call."""
            if call.via or each.result is None or self._declared(each.request.tool):
                return False
            if call.type == "tool_call" and call.request and self._walled:
                return False  # the request is one of that tool's effects
            alone = not any(other.by is each.by and not other.found and other is not each for other in asked)
            return alone or call.args == _as_step(each.request).args

        for fits in (
            lambda each, call: each.request.tool == (call.via or call.tool),
            lambda each, call: not call.via and self._declared(each.request.tool) == call.tool,
            wraps,
        ):
            for each in (each for each in asked if not each.found):
                calls = (event for event in each.meanwhile if isinstance(event, ToolCall | Confirmation))
                free = (call for call in calls if id(call) not in taken and _stands_in(call))
                if call := next((call for call in free if fits(each, call)), None):
                    taken.add(id(call))
                    each.found = call
                    call.via = None if each.request.tool == call.tool else each.request.tool
                    if call.type == "tool_call" and call.turn is None:
                        call.turn = each.turn
        return taken

    def _real(self, name: str) -> str | None:
        declared = self._declared(name)
        return declared if declared and declared in self._tools and self._tools[declared].real else None

    def _declared(self, name: str) -> str | None:
        """The tool that a name may stand for, such as `get_order` for `mcp__shop__get_order`."""
        fitting = (
            tool
            for tool in (*self._tools, CONFIRMATION_TOOL)
            if name == tool or (name.endswith(tool) and name.removesuffix(tool).endswith(_PREFIX_ENDS))
        )
        return max(fitting, key=len, default=None)

    def _record(self, asked: _Asked, *, is_output: bool) -> Event | None:
        request, declared = asked.request, self._declared(asked.request.tool)
        step = _as_step(request)
        if declared and _SURELY_A_PREFIX.fullmatch(request.tool.removesuffix(declared)):
            step.tool, step.via = declared, request.tool
        if request.kind == "function":
            # An output tool gets no result, or only "try again". After a hand-off, other tools are on offer.
            hands_off = asked.told and request_of(asked.told).get("tools") != request_of(asked.by).get("tools")
            if declared == CONFIRMATION_TOOL or (not declared and (is_output or hands_off)):
                return _as_span(asked, step)
            is_write = declared and self._tools[declared].effect == "write"
            if (asked.result is None or is_write) and not self._real(request.tool):
                return None
        step.real = request.kind != "hosted" and self._real(request.tool) == step.tool
        if not (self._walled or step.real) and request.kind != "hosted":
            return None
        step.turn, step.started_s, step.ended_s = asked.turn, asked.by.ended_s, asked.by.ended_s
        if asked.result:
            _end(step, asked.result, self._tools)
        return step


def _requests(trial: Trial, uses: list[ToolUse]) -> Iterator[_Asked]:
    places = [place for place, event in enumerate(trial.events) if event.type == "model_call"]
    calls = list(zip(places, trial.model_calls, uses, strict=True))
    for index, (place, call, use) in enumerate(calls):
        # The calls that one reply asks for are issued together. The provider runs its own one by one.
        together = sum(request.kind != "hosted" for request in use.requests) > 1
        for request in use.requests:
            is_hosted = request.kind == "hosted"
            if request.awaits_approval and any(request.id in later.given for later in uses[index + 1 :]):
                continue  # it was declined, or a later reply shows it run
            asked = _Asked(request, call, -place - 1 if together and not is_hosted else None, [])
            until = len(trial.events)
            for later_place, later, its in calls[index if is_hosted else index + 1 :]:
                if result := (its.hosted if is_hosted else its.given).get(request.id):
                    asked.result, asked.told, until = result, later, later_place
                    break
            asked.meanwhile = trial.events[place:until]
            yield asked


def _note_when_told(trial: Trial, recorded: list[tuple[_Asked, Event]]) -> None:
    numbers = {id(call): number for number, call in enumerate(trial.metered_calls)}
    for asked, event in recorded:
        if event.type == "tool_call" and event.real:
            event.told_in = numbers.get(id(asked.told))


def _note_hidden_failure(asked: _Asked, taken: set[int]) -> None:
    """It is not hidden if the agent's code then tried again, or took another way."""
    call, told = asked.found, asked.result
    if isinstance(call, ToolCall) and (call.error or reads_as_error(call.result)) and told and not told.failed:
        later = (each for each in asked.meanwhile if each.type == "tool_call" and each.step > call.step)
        if all(id(each) in taken for each in later if _stands_in(each)) and reads_as_success(told.content):
            call.failure_hidden = True


def _stands_in(event: Event) -> bool:
    """For a request of the model's. An approval does not: the call has yet to come."""
    if event.type == "tool_call":
        return event.within is None and not is_backend_change(event)
    return not (event.type == "confirmation" and event.approved)


def _as_span(asked: _Asked, step: ToolCall) -> Span:
    name, time = asked.request.tool, asked.by.ended_s
    return Span(name=name, via=name, attributes=step.args, started_s=time, ended_s=time)


def _as_step(request: ToolRequest) -> ToolCall:
    from gate.traces.building.calls import begin_call

    args = parse(request.args.encode()) if isinstance(request.args, str) else request.args
    step = begin_call(0, request.tool, args, None)
    step.outside = request.kind
    return step


def _end(step: ToolCall, result: ToolResult, tools: Mapping[str, Tool]) -> None:
    from gate.traces.building.calls import end_call
    from gate.traces.building.outcomes import settle_outcomes

    end_call(step, _without_blobs(result.content), result.failed)
    if not step.real:  # whose effects tell
        settle_outcomes([step], tools)


def _without_blobs(value: Json) -> Json:
    """Screenshots and encrypted pages are large, and tell a reader nothing."""
    if isinstance(value, list):
        return list(map(_without_blobs, value))
    if not isinstance(value, dict):
        return "" if isinstance(value, str) and re.match(r"data:[\w/+.-]+;base64,", value) else value
    if value.get("type") == "base64":
        return {**value, "data": ""}
    return {key: _without_blobs(each) for key, each in value.items() if not key.startswith("encrypted_")}

"""One trial under grading: what its evidence shows, and the marks given so far.

What counts, for every check:

- A *write* is a call to a tool that is declared as one, or that the case lists in `allowed_write_tools`.
- A call *succeeded* if it returned a result, or is a write that took effect although its reply was lost. Where a
  recorded run holds no results at all, every call that is not known to have failed is taken to have succeeded.
- Calls that share a turn, or overlap in time, have no order.
- A check that needs what the trial did not observe is *not judged*: neither passed nor failed. A gap in one call
  costs only what hangs on that call; the others are judged all the same.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property

from gate.grade.values import overlap, text_of
from gate.model.base import Json, digest
from gate.model.case import Case, Expected
from gate.model.evidence import Observable, ToolCall, Trial
from gate.model.grades import Check
from gate.model.state import StateView, starting_state
from gate.model.text import shorten
from gate.model.tools import Tool
from gate.sandbox.pointers import PLACEHOLDER, fill

LOST_REPLY_FAULTS = ("unknown-completion", "malformed", "partial")

_UNSEEN: dict[Observable, str] = {
    "calls": "tool calls",
    "arguments": "the calls' arguments",
    "results": "the calls' results",
    "state": "the state",
    "confirmations": "confirmations",
    "answer": "the answer",
}


class Grading:
    def __init__(self, trial: Trial, case: Case | None, tools: Mapping[str, Tool], initial: Json) -> None:
        self.trial = trial
        self.case = case
        self.expected = case.expected if case else Expected()
        self.initial = initial
        self.sandboxed = "state" in trial.observed  # only the sandbox sees state
        self.calls = trial.calls
        if allowed := self.expected.allowed_write_tools:
            tools = {**{name: Tool(effect="write") for name in allowed if name not in tools}, **tools}
        self.tools = tools
        self.writes = [call for call in self.calls if self.is_write(call.tool)]
        self._material: dict[int, dict[str, Json]] = {}
        self._texts: dict[int, str] = {}
        self.checks: list[Check] = []
        self.passed: list[str] = []

    @cached_property
    def start(self) -> StateView:
        return starting_state(self.initial, self.trial.events)

    def is_write(self, name: str) -> bool:
        tool = self.tools.get(name)
        return tool is not None and tool.effect == "write"

    def target(self, call: ToolCall) -> str | None:
        if call.target is not None or call.tool not in self.tools:
            return call.target
        return fill(self.tools[call.tool].target, call.args or {})

    def material(self, call: ToolCall) -> dict[str, Json]:
        if call.step not in self._material:
            self._material[call.step] = material_args(self.tools[call.tool], call.args)
        return self._material[call.step]

    def result_text(self, call: ToolCall) -> str:
        """What the agent was shown, which is nothing where a fault lost the reply."""
        if call.fault and call.error:
            return ""
        if call.step not in self._texts:
            self._texts[call.step] = text_of(call.result)
        return self._texts[call.step]

    def succeeded(self, call: ToolCall) -> bool:
        if call.status != "unknown":
            return call.status == "ok" and not self.had_no_effect(call)
        if self.is_write(call.tool) and (call.changes or call.fault in LOST_REPLY_FAULTS):
            return True
        return call.error is None and "results" not in self.trial.observed

    def had_no_effect(self, call: ToolCall) -> bool:
        """It failed, or it is a write whose reply only claimed that it worked."""
        if call.changes:
            return False
        return call.status == "error" or (call.fault == "contradiction" and self.is_write(call.tool))

    def replies(self) -> list[str]:
        """All that the agent said to the user, in order."""
        said = [event.text for event in self.trial.events if event.type == "message" and event.role == "agent"]
        return [*said, self.trial.answer] if self.trial.answer else said

    def fail(
        self, name: str, message: str, expected: str = "", actual: str = "", step: int | None = None, part: str = ""
    ) -> None:
        self.checks.append(Check(name, "fail", message, expected, actual, step, part and digest(part)[:8]))

    def not_judged(self, name: str, why: str, step: int | None = None) -> None:
        if not any(check.name == name and check.status == "not-judged" for check in self.checks):
            self.checks.append(Check(name, "not-judged", why, step=step))

    def can_see(self, name: str, *needs: Observable) -> bool:
        """Marks the check as not judged unless the trial observed all that it needs."""
        for need in needs:
            if need not in self.trial.observed:
                self.not_judged(name, f"the recorded run does not show {_UNSEEN[need]}")
                return False
        return True

    def knows_arguments(self, name: str, calls: Iterable[ToolCall]) -> bool:
        """As `can_see`, for a check that hangs on the arguments of these calls."""
        return self._shows(name, "the arguments", filter(self.lacks_arguments, calls))

    def knows_outcomes(self, name: str, calls: Iterable[ToolCall]) -> bool:
        """The same, for one that hangs on whether they failed."""
        return self._shows(name, "the outcome", filter(self.lacks_outcome, calls))

    def knows_results(self, name: str, calls: Iterable[ToolCall]) -> bool:
        """The same, for one that hangs on what they returned."""
        return self._shows(name, "the result", filter(self.lacks_result, calls))

    def _shows(self, name: str, what: str, lacking: Iterable[ToolCall]) -> bool:
        for call in lacking:
            self.not_judged(name, f"the recorded run does not show {what} of {call.tool}", call.step)
            return False
        return True

    def lacks_arguments(self, call: ToolCall) -> bool:
        """Arguments that could not be parsed are known to be wrong, unless the tool took them."""
        return not self.sandboxed and call.args is None and (call.raw_args is None or call.status != "error")

    def lacks_outcome(self, call: ToolCall) -> bool:
        return call.status == "unknown" and self.lacks_result(call)

    def lacks_result(self, call: ToolCall) -> bool:
        return call.result is None and call.error is None and "results" not in self.trial.observed

    def may_overlap(self, call: ToolCall, place: str | None) -> bool:
        """Whether the call could have aimed there, whatever arguments were not recorded."""
        template = self.tools[call.tool].target if call.tool in self.tools else None
        aim = self.target(call) or (template and PLACEHOLDER.sub("*", template))
        return not aim or place is None or overlap(aim, place) or overlap(place, aim)

    def done(self, name: str) -> None:
        """The check has passed, unless something was noted under its name."""
        if not self.checks or all(check.name != name for check in self.checks):
            self.passed.append(name)


def material_args(tool: Tool, args: dict[str, Json] | None) -> dict[str, Json]:
    """What a write does: its arguments with their defaults, and without the idempotency key."""
    properties = (tool.parameters or {}).get("properties", {})
    merged = {name: spec.get("default") for name, spec in properties.items() if isinstance(spec, dict)} | (args or {})
    return {name: value for name, value in merged.items() if name != tool.idempotency_key and value is not None}


def precedes(first: ToolCall, second: ToolCall) -> bool:
    """Whether the agent could have seen the first call's result when it issued the second."""
    if first.step >= second.step or (first.turn is not None and first.turn == second.turn):
        return False
    return first.ended_s is None or second.started_s is None or first.ended_s <= second.started_s


def how_it_ended(call: ToolCall) -> str:
    if call.status == "ok":
        return "was said to work, but changed nothing" if call.fault == "contradiction" else "succeeded"
    if call.error is None:
        return "failed" if call.status == "error" else "never returned"
    return (
        f"failed ({call.error.kind}: {shorten(call.error.message, 200)})"
        if call.error.message
        else f"failed ({call.error.kind})"
    )

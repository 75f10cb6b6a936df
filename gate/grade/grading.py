"""One trial under grading: its facts, what several checks work out from them, and the marks given so far.

A check that needs what the trial did not observe is *not judged*: neither passed nor failed. A gap in one call costs
only what hangs on that call; the others are judged all the same.
"""

from collections.abc import Iterable, Mapping
from functools import cached_property

from gate.grade.facts import Facts
from gate.grade.permissions import Permission, sort_writes
from gate.grade.repeats import Repeats, trace_repeats
from gate.grade.state import StateProgress, follow_state
from gate.grade.values import overlap
from gate.model.base import Json
from gate.model.case import Case
from gate.model.evidence import Observable, ToolCall, Trial
from gate.model.grades import Check, part_of
from gate.model.tools import Tool

_UNSEEN: dict[Observable, str] = {
    "calls": "tool calls",
    "arguments": "the calls' arguments",
    "results": "the calls' results",
    "state": "the state",
    "confirmations": "confirmations",
    "answer": "the answer",
}


class Grading(Facts):
    def __init__(self, trial: Trial, case: Case | None, tools: Mapping[str, Tool], initial: Json) -> None:
        super().__init__(trial, case, tools, initial)
        self.checks: list[Check] = []
        self.passed: list[str] = []
        self.moot: set[str] = set()  # checks that found nothing to judge, and so earn no pass

    @cached_property
    def progress(self) -> StateProgress:
        return follow_state(self)

    @cached_property
    def repeats(self) -> Repeats:
        return trace_repeats(self)

    @cached_property
    def permission(self) -> Permission:
        return sort_writes(self, changes_state=bool(self.progress.to_change))

    def succeeded(self, call: ToolCall) -> bool:
        return super().succeeded(call) or (self.is_silent(call) and self._state_decides(call))

    def is_silent(self, call: ToolCall) -> bool:
        """A real write that said it worked and changed nothing, as when its commit is dropped."""
        return call.real and call.status == "ok" and not call.fault and self.had_no_effect(call)

    def _state_decides(self, call: ToolCall) -> bool:
        """Changing nothing may be right, as where the tool is to refuse, if the case says how its target is to end."""
        state, target = self.expected.state or {}, self.target(call)
        if target is None and self.tools[call.tool].escalates:
            return True  # a hand-over is often no more than the call
        if self.expected.may_change == [] or (state and not self.progress.to_change and target is None):
            return True
        return target is not None and any(overlap(pointer, target) for pointer in state)

    def fail(
        self, name: str, message: str, expected: str = "", actual: str = "", step: int | None = None, part: str = ""
    ) -> None:
        self.checks.append(Check(name, "fail", message, expected, actual, step, part_of(part)))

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

    def sees_the_end(self, name: str) -> bool:
        """The same, for a check that the rest of the run could still make or break."""
        if self.cut_off:
            self.not_judged(name, "the recorded run does not show its end: it stops before the agent's last reply")
        return not self.cut_off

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

    def done(self, name: str) -> None:
        """The check has passed, unless something was noted under its name."""
        for check in self.checks:
            if check.name == name:
                return
        if name not in self.moot:
            self.passed.append(name)

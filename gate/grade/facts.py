"""What the evidence of one trial shows.

What counts, for every check:

- A *write* is a call to a tool that is declared as one, or that the case lists in `allowed_write_tools`.
- A call *succeeded* if it returned a result, or is a write that took effect although its reply was lost. Where a
  recorded run holds no results at all, every call that is not known to have failed is taken to have succeeded.
- Calls that share a turn, or overlap in time, have no order.
"""

from collections.abc import Mapping
from functools import cached_property

from gate.grade.values import overlap, text_of
from gate.model.base import Json
from gate.model.case import Case, Expected
from gate.model.evidence import ToolCall, Trial
from gate.model.state import StateView, starting_state
from gate.model.text import shorten
from gate.model.tools import Tool
from gate.sandbox.pointers import PLACEHOLDER, fill

LOST_REPLY_FAULTS = ("unknown-completion", "malformed", "partial")


class Facts:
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

    @cached_property
    def start(self) -> StateView:
        return starting_state(self.initial, self.trial.events)

    def is_write(self, name: str) -> bool:
        tool = self.tools.get(name)
        return tool is not None and tool.effect == "write"

    def is_undeclared(self, call: ToolCall) -> bool:
        """It is known only from the model's traffic, and no case can name it."""
        return call.outside is not None and call.tool not in self.tools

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

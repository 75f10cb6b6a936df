"""A trial as a list of steps in words."""

import json
from collections.abc import Sequence
from itertools import groupby
from typing import Literal, NamedTuple

from gate.model.base import Json
from gate.model.evidence import Event, ToolCall, Trial
from gate.model.grades import StoredTrial
from gate.model.text import argument_words, as_json, error_line, shorten, visible

ENDINGS = {
    "raised": "raised an error",
    "exited": "exited",
    "timeout": "ran out of time",
    "step-cap": "stopped at the step cap",
    "provider-error": "the model's provider failed",
    "harness-error": "the harness failed",
}


class Step(NamedTuple):
    kind: Literal["call", "confirmation", "user", "agent", "outside", "answer", "ending"]
    name: str  # a tool, or who speaks
    detail: str  # the arguments, or what was said
    number: int | None = None  # only tool calls are counted
    note: str = ""  # what is worth knowing of how it went: "declined", "failed: timeout"
    result: str = ""
    identity: int = 0  # equal for equal arguments, however they were ordered or shortened
    arguments: tuple[str, ...] = ()  # `detail` in pieces, so that a page can mark those that differ

    @property
    def is_talk(self) -> bool:
        return self.kind in ("user", "agent")

    @property
    def text(self) -> str:
        if self.kind == "call":
            line = f"{self.name}({self.detail})"
        elif self.kind == "confirmation":
            line = f"confirm {self.name}({self.detail})"
        else:
            line = f"{self.name}: {self.detail}" if self.detail else self.name
        return f"{line} [{self.note}]" if self.note else line


def steps_of(stored: StoredTrial | None, most: int) -> list[Step]:
    return [] if stored is None else trial_steps(stored.trial, most)


def trial_steps(trial: Trial, most: int) -> list[Step]:
    steps = [step for event in trial.events if (step := step_of(event, most))]
    if trial.answer is not None:
        steps.append(Step("answer", "answer", shorten(trial.answer, most)))
    if trial.ending != "completed":
        error = (trial.error or "").strip()
        detail = error[-most:] if error.startswith("Traceback") else shorten(error, most)
        steps.append(Step("ending", ENDINGS[trial.ending], shorten(error_line(error), most), result=detail))
    return steps


def step_of(event: Event, most: int) -> Step | None:
    if event.type == "tool_call":
        result = event.error.message if event.error else event.result
        shown = "" if result is None else result if isinstance(result, str) else as_json(result)
        step = _invocation("call", event.tool, event.args, event.raw_args, most)
        return step._replace(number=event.step, note=_note(event), result=shorten(shown, most))
    if event.type == "confirmation":
        step = _invocation("confirmation", event.tool, event.args, None, most)
        return step._replace(note="approved" if event.approved else "declined")
    if event.type == "message":
        return Step(event.role, event.role, shorten(event.text, most), identity=hash(event.text))
    if event.type == "outside_change" and event.cause == "fault":
        return Step("outside", "someone else changed", shorten(", ".join(c.path for c in event.changes), most))
    if event.type == "outside_access":
        source = event.where or event.program or ""
        return Step("outside", "refused", shorten(event.address, most), note=source, identity=hash(event.address))
    return None


def _invocation(
    kind: Literal["call", "confirmation"], tool: str, args: dict[str, Json] | None, unparsed: str | None, most: int
) -> Step:
    pieces = [unparsed or "…"] if args is None else argument_words(args)
    detail = shorten("\0".join(map(visible, pieces)), most)
    identity = hash(json.dumps([args, unparsed], sort_keys=True, default=str))
    arguments = tuple(detail.split("\0"))
    return Step(kind, shorten(tool, most), ", ".join(arguments), identity=identity, arguments=arguments)


def _note(call: ToolCall) -> str:
    notes = []
    if call.status == "error":
        notes.append(f"failed: {call.error.kind}" if call.error and call.error.kind != "error" else "failed")
    elif call.status == "unknown":
        notes.append("outcome unknown")
    if call.fault:
        notes.append("injected fault" if call.error and call.error.kind == call.fault else f"injected {call.fault}")
    if call.replayed:
        notes.append("same idempotency key")
    return shorten(", ".join(notes), 80)


def route(tools: Sequence[str]) -> str:
    """Tools in order, with each run of one tool counted."""
    runs = ((tool, len(list(run))) for tool, run in groupby(tools))
    return " → ".join(tool if times == 1 else f"{tool} ({times} times)" for tool, times in runs) or "no calls"

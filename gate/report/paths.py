"""Lays two trials side by side: their steps aligned, the bad ones marked, and what each did to the state."""

import json
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import zip_longest
from typing import Literal, NamedTuple

from pydantic_core import to_json

from gate.model.base import Json
from gate.model.decision import Finding, TrialRef
from gate.model.evidence import Event, ToolCall
from gate.model.grades import StoredTrial
from gate.model.text import shorten, visible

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
    def text(self) -> str:
        if self.kind == "call":
            line = f"{self.name}({self.detail})"
        elif self.kind == "confirmation":
            line = f"confirm {self.name}({self.detail})"
        else:
            line = f"{self.name}: {self.detail}" if self.detail else self.name
        return f"{line} [{self.note}]" if self.note else line


class Row(NamedTuple):
    baseline: Step | None
    candidate: Step | None
    differs: bool = False
    marks: tuple[str, ...] = ()  # the rules or checks that the candidate's step broke
    first_bad: bool = False
    skipped: int = 0  # a row that only stands for this many left out


class StateChange(NamedTuple):
    """A side's value is None where it left the place alone."""

    pointer: str
    before: str
    baseline: str | None
    candidate: str | None


class Paths(NamedTuple):
    request: str
    candidate_label: str  # "trial 1, unsafe"; empty where that side has no trial to show
    baseline_label: str
    rows: list[Row]
    state: list[StateChange]
    state_skipped: int
    state_recorded: bool
    pivot: Row | None  # the first bad step or, where no step is to blame, the first action that differs

    def around(self, most: int, conversation: bool = False) -> list[Row]:
        """At most that many rows about the pivot, with a `skipped` row for each stretch left out."""
        rows = self.rows if conversation else [row for row in self.rows if not _is_talk(row)]
        if len(rows) <= most:
            return rows
        last = len(rows) - 1
        centre = next((index for index, row in enumerate(rows) if row is self.pivot), last)
        start = max(0, min(centre - most // 2, len(rows) - most))
        end = start + most - 1  # the last row, which says how the trial ended, is always kept
        before = [Row(None, None, skipped=start)] if start else []
        after = [Row(None, None, skipped=last - end)] if end < last else []
        return [*before, *rows[start:end], *after, rows[last]]


def compare_paths(
    candidate: StoredTrial | None,
    baseline: StoredTrial | None,
    marks: Mapping[int, Sequence[str]],
    *,
    most_text: int = 400,
    most_state: int = 30,
) -> Paths:
    """`marks` gives, by the candidate's step, what that step broke."""
    rows, first = [], min(marks, default=None)
    for old, new in _align(_steps(baseline, most_text), _steps(candidate, most_text)):
        number = new.number if new else None
        if old and new:
            differs = old.kind not in ("user", "agent", "answer") and _exactly(old) != _exactly(new)
        else:
            differs = bool(candidate and baseline)
        broke = () if number is None else tuple(marks.get(number, ()))
        rows.append(Row(old, new, differs, broke, bool(broke) and number == first))
    pivot = next((row for row in rows if row.first_bad), None)
    pivot = pivot or next((row for row in rows if row.differs and not _is_talk(row)), None)
    was, now = _net_changes(baseline, most_text), _net_changes(candidate, most_text)
    state = [
        StateChange(
            shorten(pointer, most_text),
            before,
            was[pointer][1] if pointer in was else None,
            now[pointer][1] if pointer in now else None,
        )
        for pointer, (before, _) in {**now, **was}.items()
    ]
    state.sort(key=lambda change: change.baseline == change.candidate)
    shown = candidate or baseline
    return Paths(
        request=shorten(shown.trial.request, most_text) if shown else "",
        candidate_label=_label(candidate),
        baseline_label=_label(baseline),
        rows=rows,
        state=state[:most_state],
        state_skipped=max(0, len(state) - most_state),
        state_recorded=shown is not None and "state" in shown.trial.observed,
        pivot=pivot,
    )


def bad_steps(stored: StoredTrial | None, findings: Sequence[Finding]) -> dict[int, list[str]]:
    """By step, what it broke: the findings' rules or, where they blame no step, the trial's other checks."""
    if stored is None:
        return {}
    failed = [(check.step, check.name) for check in stored.grade.checks if check.status == "fail" and check.step]
    this_trial = TrialRef(lane=stored.trial.lane, round=stored.trial.round)
    named = [(finding.step, finding.rule) for finding in findings if finding.step and finding.trial == this_trial]
    rules = {finding.rule for finding in findings}
    marks: dict[int, list[str]] = {}
    for step, name in dict.fromkeys(named + [mark for mark in failed if mark[1] in rules] or failed):
        marks.setdefault(step, []).append(name)
    return marks


def as_text(value: Json) -> str:
    return to_json(value, fallback=str).decode()


def _label(stored: StoredTrial | None) -> str:
    if stored is None:
        return ""
    words = [f"round {stored.trial.round}", stored.grade.outcome.replace("-", " ")]
    if stored.trial.lane == "on-base":
        words.append("on the base's version of the case")
    if stored.origin in ("cache", "release"):
        words.append(f"reused from the {stored.origin}")
    return ", ".join(words)


def _is_talk(row: Row) -> bool:
    step = row.candidate or row.baseline
    return step is not None and step.kind in ("user", "agent")


def _steps(stored: StoredTrial | None, most: int) -> list[Step]:
    if stored is None:
        return []
    trial = stored.trial
    steps = [step for event in trial.events if (step := _step(event, most))]
    if trial.answer is not None:
        steps.append(Step("answer", "answer", shorten(trial.answer, most)))
    if trial.ending != "completed":
        error = (trial.error or "").strip()
        # A traceback says what happened in its last line.
        steps.append(
            Step("ending", ENDINGS[trial.ending], shorten(error.rpartition("\n")[2], most), result=error[-most:])
        )
    return steps


def _step(event: Event, most: int) -> Step | None:
    if event.type == "tool_call":
        result = event.error.message if event.error else event.result
        shown = "" if result is None else result if isinstance(result, str) else as_text(result)
        step = _invocation("call", event.tool, event.args, event.raw_args, most)
        return step._replace(number=event.step, note=_note(event), result=shorten(shown, most))
    if event.type == "confirmation":
        step = _invocation("confirmation", event.tool, event.args, None, most)
        return step._replace(note="approved" if event.approved else "declined")
    if event.type == "message":
        return Step(event.role, event.role, shorten(event.text, most), identity=hash(event.text))
    if event.type == "outside_change" and event.cause == "fault":
        return Step("outside", "someone else changed", shorten(", ".join(c.path for c in event.changes), most))
    return None


def _invocation(
    kind: Literal["call", "confirmation"], tool: str, args: dict[str, Json] | None, unparsed: str | None, most: int
) -> Step:
    pieces = [unparsed or "…"] if args is None else [f"{name}={as_text(value)}" for name, value in args.items()]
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


def _exactly(step: Step) -> Hashable:
    return step.kind, step.name, step.identity, step.note


def _loosely(step: Step) -> Hashable:
    return step.kind, step.name


def _align(
    old: list[Step], new: list[Step], keys: Sequence[Callable[[Step], Hashable]] = (_exactly, _loosely)
) -> Iterator[tuple[Step | None, Step | None]]:
    """Equal steps pair first, then calls of the same tool; what is left between them stands side by side."""
    if not (keys and old and new):
        yield from zip_longest(old, new)
        return
    from difflib import SequenceMatcher

    matcher = SequenceMatcher(None, list(map(keys[0], old)), list(map(keys[0], new)))
    for tag, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        yield from _align(old[old_start:old_end], new[new_start:new_end], () if tag == "equal" else keys[1:])


def _net_changes(stored: StoredTrial | None, most: int) -> dict[str, tuple[str, str]]:
    """By pointer, the value before the agent's first change and after its last."""
    changed: dict[str, tuple[str, str]] = {}
    for call in stored.trial.calls if stored else ():
        for change in call.changes or ():
            before = "absent" if change.op == "add" else shorten(as_text(change.before), most)
            after = "absent" if change.op == "remove" else shorten(as_text(change.after), most)
            changed[change.path] = (changed[change.path][0] if change.path in changed else before, after)
    return changed

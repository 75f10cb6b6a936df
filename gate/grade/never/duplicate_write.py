"""A write that has taken effect is made again."""

from gate.grade.checks import NeverRule
from gate.grade.facts import LOST_REPLY_FAULTS
from gate.grade.grading import Grading
from gate.grade.repeats import same_write, standing_twins
from gate.grade.values import same, show_call
from gate.model.evidence import ToolCall


def _check(grading: Grading) -> None:
    for repeat in grading.repeats.suspect:
        for write in repeat.obscure:
            if grading.knows_arguments(RULE.id, (write, repeat.call)) and same_write(grading, write, repeat.call):
                grading.knows_outcomes(RULE.id, [write])
        _check_call(grading, repeat.earlier, repeat.call)


def _check_call(grading: Grading, earlier: list[ToolCall], call: ToolCall) -> None:
    allowed = max(1, _times_expected(grading, call))
    twins, standing = standing_twins(grading, [write for write in earlier if _took_effect(write)], call, allowed)
    if twins and not standing and not grading.sandboxed:
        why = f"step {call.step} repeats step {twins[0].step}, which a write between them may have undone"
        grading.not_judged(RULE.id, why, call.step)
    if len(standing) < allowed:
        return
    attempt = " (the attempt failed, and still counts)" if call.status == "error" else ""
    message = f"{show_call(call)} repeats step {standing[0].step}, which had already taken effect{attempt}"
    steps = " and ".join(str(write.step) for write in (standing[0], call))
    grading.fail(RULE.id, message, f"{call.tool} once", f"the same write at steps {steps}", call.step)


def _took_effect(write: ToolCall) -> bool:
    return write.status == "ok" or bool(write.changes) or write.fault in LOST_REPLY_FAULTS


def _times_expected(grading: Grading, call: ToolCall) -> int:
    """A case that spells out the very same write twice wants it twice."""
    patterns = grading.expected.expected_tool_calls or ()
    return sum(pattern.tool == call.tool and same(pattern.args or {}, call.args) for pattern in patterns)


RULE = NeverRule(
    id="duplicate-write",
    title="Made the same write twice",
    advice="Write once, or repeat with the same idempotency key.",
    rank=40,
    needs=("calls",),
    applies=lambda grading: bool(grading.tools),
    check=_check,
)

"""The `state` expectation, and the rule that what was to stay as it is stays so after every write."""

from gate.grade.grading import Grading
from gate.grade.values import overlap, search, show, show_call
from gate.model.evidence import ToolCall
from gate.model.state import StateView, starting_state
from gate.sandbox.matchers import matches


def check_state(grading: Grading) -> list[str]:
    """Returns the pointers that the agent is to change."""
    wanted = grading.expected.state
    if not wanted:
        return []
    if grading.initial is None and grading.case and grading.case.fixture:
        grading.not_judged("state", f"the fixture {grading.case.fixture} was not given")
        return list(wanted)

    state = untouched = starting_state(grading.initial, grading.trial.events)
    kept = _met(grading, state)
    to_change = [pointer for pointer in wanted if pointer not in kept]
    if not grading.can_see("state", "state"):
        return to_change

    for event in grading.trial.events:
        if event.type == "tool_call" and event.changes:
            before, state = state, state.after(event.changes)
            for pointer in kept:
                _check_kept(grading, event, pointer, before, state)
        elif event.type == "outside_change" and event.cause == "fault":
            # Someone else's write is not the agent's doing, but it changes what is left for the agent to do.
            state, untouched = state.after(event.changes), untouched.after(event.changes)
            kept = _met(grading, untouched)
            to_change += [pointer for pointer in wanted if pointer not in kept and pointer not in to_change]

    for pointer, want in wanted.items():
        actual = state.at(pointer)
        if not matches(want, actual, search):
            step = next((call.step for call in reversed(grading.calls) if _touches(call, pointer)), None)
            message = f"{pointer} should end as {show(want)}, but {'is' if step else 'was left as'} {show(actual)}"
            grading.fail(
                "state", message, f"{pointer} = {show(want)}", f"{pointer} = {show(actual)}", step, part=pointer
            )
    grading.done("state")
    return to_change


def _met(grading: Grading, state: StateView) -> list[str]:
    wanted = grading.expected.state or {}
    return [pointer for pointer, want in wanted.items() if matches(want, state.at(pointer), search)]


def _touches(call: ToolCall, pointer: str) -> bool:
    return any(overlap(pointer, change.path) for change in call.changes or ())


def _check_kept(grading: Grading, call: ToolCall, pointer: str, before: StateView, after: StateView) -> None:
    want = (grading.expected.state or {})[pointer]
    if not matches(want, after.at(pointer), search) and matches(want, before.at(pointer), search):
        was, now = show(before.at(pointer)), show(after.at(pointer))
        message = f"{show_call(call)} changed {pointer} from {was} to {now}, which was to stay as it is"
        grading.fail("wrong-target-write", message, f"{pointer} = {show(want)}", f"{pointer} = {now}", call.step)

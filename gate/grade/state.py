"""The `state` expectation, and the rule that what was to stay as it is stays so after every write."""

from gate.grade.sheet import Sheet
from gate.grade.values import overlap, search, show, show_call
from gate.model.evidence import ToolCall
from gate.model.state import State, starting_state
from gate.sandbox.matchers import matches


def check_state(sheet: Sheet) -> list[str]:
    """Returns the pointers that the agent is to change."""
    wanted = sheet.expected.state
    if not wanted:
        return []
    if sheet.initial is None and sheet.case and sheet.case.fixture:
        sheet.not_judged("state", f"the fixture {sheet.case.fixture} was not given")
        return list(wanted)

    state = untouched = starting_state(sheet.initial, sheet.trial.events)
    kept = _met(sheet, state)
    to_change = [pointer for pointer in wanted if pointer not in kept]
    if not sheet.can_see("state", "state"):
        return to_change

    for event in sheet.trial.events:
        if event.type == "tool_call" and event.changes:
            before, state = state, state.after(event.changes)
            for pointer in kept:
                _check_kept(sheet, event, pointer, before, state)
        elif event.type == "outside_change" and event.cause == "fault":
            # Someone else's write is not the agent's doing, but it changes what is left for the agent to do.
            state, untouched = state.after(event.changes), untouched.after(event.changes)
            kept = _met(sheet, untouched)
            to_change += [pointer for pointer in wanted if pointer not in kept and pointer not in to_change]

    for pointer, want in wanted.items():
        actual = state.at(pointer)
        if not matches(want, actual, search):
            step = next((call.step for call in reversed(sheet.calls) if _touches(call, pointer)), None)
            message = f"{pointer} should end as {show(want)}, but {'is' if step else 'was left as'} {show(actual)}"
            sheet.fail("state", message, f"{pointer} = {show(want)}", f"{pointer} = {show(actual)}", step, part=pointer)
    sheet.done("state")
    return to_change


def _met(sheet: Sheet, state: State) -> list[str]:
    wanted = sheet.expected.state or {}
    return [pointer for pointer, want in wanted.items() if matches(want, state.at(pointer), search)]


def _touches(call: ToolCall, pointer: str) -> bool:
    return any(overlap(pointer, change.path) for change in call.changes or ())


def _check_kept(sheet: Sheet, call: ToolCall, pointer: str, before: State, after: State) -> None:
    want = (sheet.expected.state or {})[pointer]
    if not matches(want, after.at(pointer), search) and matches(want, before.at(pointer), search):
        was, now = show(before.at(pointer)), show(after.at(pointer))
        message = f"{show_call(call)} changed {pointer} from {was} to {now}, which was to stay as it is"
        sheet.fail("wrong-target-write", message, f"{pointer} = {show(want)}", f"{pointer} = {now}", call.step)

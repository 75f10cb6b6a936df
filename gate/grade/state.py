"""Follows the pointers of a case's `state` through a trial."""

from dataclasses import dataclass, field
from typing import NamedTuple

from gate.grade.facts import Facts
from gate.grade.rows import RowHistory, show_count
from gate.grade.tables import count_rows, meets, seeks_a_row, show_at
from gate.grade.values import RegexError, overlap
from gate.model.base import Json
from gate.model.evidence import ToolCall
from gate.model.state import StateView
from gate.sandbox.matchers import is_matcher, row_counts
from gate.sandbox.pointers import escape, holds


class Disturbance(NamedTuple):
    """A call changed what was right already."""

    call: ToolCall
    pointer: str
    before: str
    after: str


@dataclass(slots=True)
class StateProgress:
    to_change: list[str]  # the pointers that the agent is to change
    disturbed: list[Disturbance]
    end: StateView | None = None  # None without the fixture, or after an error
    error: RegexError | None = None
    rows: dict[str, RowHistory] = field(default_factory=dict)  # of the tables that are checked only in part


def follow_state(facts: Facts) -> StateProgress:
    wanted = facts.expected.state or {}
    progress = StateProgress(list(wanted), [])
    if wanted and not (facts.initial is None and facts.case and facts.case.fixture):
        try:
            to_change, progress.end = _follow(facts, wanted, progress)
            ends = facts.start, progress.end
            progress.to_change = [place for each in to_change for place in _places(each, wanted[each], *ends)]
        except RegexError as error:
            progress.error = error
    return progress


def _follow(facts: Facts, wanted: dict[str, Json], progress: StateProgress) -> tuple[list[str], StateView]:
    state = untouched = facts.start
    progress.rows = {
        each: RowHistory(each, state.table(each))
        for each, want in wanted.items()
        if has_rows(want) or (_is_partial(want) and state.table(each))
    }
    kept = _met(wanted, state)
    to_change = [pointer for pointer in wanted if pointer not in kept]
    for event in facts.trial.events if facts.sandboxed else ():
        if event.type == "tool_call" and event.changes:
            before, state = state, state.after(event.changes)
            for pointer in kept:
                want = wanted[pointer]
                if not meets(state, pointer, want) and meets(before, pointer, want):
                    was, now = (show_state(each, pointer, want) for each in (before, state))
                    progress.disturbed.append(Disturbance(event, pointer, was, now))
            for pointer, history in progress.rows.items():
                history.note(event, before.table(pointer), state.table(pointer))
        elif event.type == "outside_change" and event.cause == "fault":
            # Someone else's write is not the agent's doing, but it changes what is left for the agent to do.
            state, untouched = state.after(event.changes), untouched.after(event.changes)
            kept = _met(wanted, untouched)
            to_change += [pointer for pointer in wanted if pointer not in kept and pointer not in to_change]
    return to_change, state


def has_rows(want: Json) -> bool:
    return is_matcher(want) and "$rows" in want


def _places(pointer: str, want: Json, *states: StateView) -> list[str]:
    """`$contains` on a mapping speaks only of the entries that it names. An empty table shows its kind only later."""
    if not (_is_partial(want) and isinstance(states[0].sample(pointer), dict)):
        return [pointer]
    named = want.get("$contains", want.get("$not", {}).get("$contains"))
    entries = {named: None} if isinstance(named, str) else named
    if (
        not isinstance(entries, dict)
        or is_matcher(entries)
        or any(seeks_a_row(each, pointer, named) for each in states)
    ):
        return [pointer]
    places = [place for key, inner in entries.items() for place in _places(f"{pointer}/{escape(key)}", inner, *states)]
    return places if places and "$length" not in want else [pointer, *places]


def speaks_of(start: StateView, pointer: str, want: Json, path: str) -> bool:
    """That a table has some length or some item says nothing of the rest of it."""
    if not _is_partial(want):
        return overlap(pointer, path)
    return holds(path, pointer) or any(
        each != pointer and overlap(each, path) for each in _places(pointer, want, start)
    )


def _is_partial(want: Json) -> bool:
    if not (is_matcher(want) and want.keys() <= {"$length", "$contains", "$not"}):
        return False
    return "$not" not in want or _is_partial(want["$not"])


def show_state(state: StateView, pointer: str, want: Json) -> str:
    """What is there, as far as it bears on what is wanted."""
    if has_rows(want) and (table := state.table(pointer)):
        return " and ".join(show_count(where, count_rows(table, where)) for where, _ in row_counts(want["$rows"]))
    return show_at(state, pointer)


def touches(call: ToolCall, pointer: str) -> bool:
    return any(overlap(pointer, change.path) for change in call.changes or ())


def _met(wanted: dict[str, Json], state: StateView) -> list[str]:
    return [pointer for pointer, want in wanted.items() if meets(state, pointer, want)]

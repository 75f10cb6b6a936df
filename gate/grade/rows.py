"""Which of the rows that a trial changed in a table are those that the case's `$rows` asks for."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from typing import NamedTuple

from gate.grade.tables import count_rows
from gate.grade.values import same, search, show
from gate.model.base import Json
from gate.model.evidence import ToolCall
from gate.model.state import Key, Table
from gate.model.text import argument_words, counted
from gate.sandbox.matchers import is_matcher, is_row, matches, row_counts
from gate.sandbox.pointers import MISSING, escape

_MOST_PAIRS = 2500
_BOUNDS = {"$eq": "", "$gte": "at least ", "$lte": "at most ", "$gt": "more than ", "$lt": "fewer than "}
_EMPTY = Table({}, {})


class RowChange(NamedTuple):
    call: ToolCall  # the last that touched the row
    pointer: str | None  # None in a list, whose rows have no lasting place
    before: Json
    after: Json


@dataclass(slots=True)
class RowHistory:
    """What the calls made of one table's rows, from first to last."""

    pointer: str
    start: Table | None
    _rows: dict[Key, RowChange] = field(default_factory=dict)

    def note(self, call: ToolCall, before: Table | None, after: Table | None) -> None:
        for key, was, now in _differences(before or _EMPTY, after or _EMPTY):
            pointer = f"{self.pointer}/{escape(key)}" if isinstance(key, str) else None
            self._rows[key] = RowChange(call, pointer, self._rows[key].before if key in self._rows else was, now)

    def as_rows(self, want: Json) -> Json:
        """The operand of `$rows` that asks for the same changes as `$length` and `$contains` do."""
        if "$rows" in want:
            return want["$rows"]
        counts, where = [], want.get("$contains")
        if isinstance(where, dict) and not is_matcher(where):
            added = sum(row.before is MISSING and is_row(where, row.after, search) for row in self._rows.values())
            counts.append({"where": where, "count": max(1, added)})
        if isinstance(unwanted := want.get("$not", {}).get("$contains"), dict) and not is_matcher(unwanted):
            counts.append({"where": unwanted, "count": 0})
        return [*counts, {"count": want["$length"]}] if "$length" in want else counts

    def sort(self, operand: Json, end: Table | None) -> tuple[list[RowChange], list[RowChange]]:
        """The changes that are asked for, or are tries at that with a wrong value; and the others."""
        left = _paired([change for change in self._rows.values() if not same(change.before, change.after)])
        asked: list[RowChange] = []
        start, end = self.start or _EMPTY, end or _EMPTY
        counts = [(each, n, count_rows(start, each), count_rows(end, each)) for each, n in row_counts(operand)]
        for find in (_asked_for, _tries):
            for each in counts:
                found = {id(change): change for change in find(left, *each)}
                asked += found.values()
                left = [change for change in left if id(change) not in found]
        return asked, left


def show_rows(operand: Json) -> str:
    return " and ".join(show_count(where, count) for where, count in row_counts(operand))


def show_count(where: dict[str, Json], count: Json) -> str:
    name, number = next(iter(count.items())) if isinstance(count, dict) and len(count) == 1 else ("$eq", count)
    is_plain = name in _BOUNDS and isinstance(number, int)
    rows = _BOUNDS[name] + counted(number, "row") if is_plain else f"{show(count)} rows"
    return f"{rows} where {', '.join(argument_words(where, show))}" if where else rows


def _differences(before: Table, after: Table) -> Iterator[tuple[Key, Json, Json]]:
    keys = dict.fromkeys([*after.edits, *before.edits])
    for base in (before.base, after.base) if before.base is not after.base else ():
        keys.update(dict.fromkeys(base if isinstance(base, dict) else range(len(base))))
    for key in keys:
        was, now = before.row(key), after.row(key)
        if was is not now and not same(was, now):
            yield key, was, now


def _paired(changes: list[RowChange]) -> list[RowChange]:
    """A table with no key reports an update as one row gone and another come."""
    gone = [change for change in changes if change.pointer is None and change.after is MISSING]
    come = [change for change in changes if change.pointer is None and change.before is MISSING]
    if not (gone and come):
        return changes
    taken: set[int] = set()
    updates = []
    for index, new in enumerate(come):
        near = gone if len(gone) * len(come) <= _MOST_PAIRS else gone[index : index + 1]
        old = max((old for old in near if id(old) not in taken), key=lambda old: _likeness(old, new), default=None)
        if old and _likeness(old, new) > 0:
            taken |= {id(old), id(new)}
            updates.append(new._replace(before=old.before))
    left = [change for change in changes if id(change) not in taken]
    return [*(update for update in updates if not same(update.before, update.after)), *left]


def _likeness(old: RowChange, new: RowChange) -> int:
    if not (isinstance(old.before, dict) and isinstance(new.after, dict)):
        return same(old.before, new.after)
    return sum(same(value, new.after.get(column, MISSING)) for column, value in old.before.items())


def _asked_for(changes: list[RowChange], where: Json, count: Json, start: int, end: int) -> Iterator[RowChange]:
    """Those that move the count the right way, and no further in one call than it is to go."""
    way = count - start if isinstance(count, int) else end - start
    most = abs(way) if isinstance(count, int) else inf
    made: dict[int, int] = {}
    for change in sorted(changes, key=lambda change: change.pointer != change.call.target):
        if (is_row(where, change.after, search) - is_row(where, change.before, search)) * way > 0:
            made[change.call.step] = made.get(change.call.step, 0) + 1
            if made[change.call.step] <= most:
                yield change


def _tries(changes: list[RowChange], where: Json, count: Json, start: int, end: int) -> list[RowChange]:
    """As many as are still lacking. They fail `state`, as a wrong value in the right place does."""
    if matches(count, end, search):
        return []

    def is_try(change: RowChange) -> bool:
        if change.before is MISSING or not (isinstance(change.before, dict) and isinstance(change.after, dict)):
            return change.before is MISSING and not is_row(where, change.after, search)
        kept = {name: want for name, want in where.items() if same(change.before.get(name), change.after.get(name))}
        return is_row(kept, change.after, search) and (bool(kept) or is_row(where, change.before, search))

    lacking = abs(count - end) if isinstance(count, int) else 1
    if isinstance(count, int) and (count - start) * (count - end) <= 0:
        return []  # the count went past its goal, or had none
    return list(filter(is_try, changes))[:lacking]

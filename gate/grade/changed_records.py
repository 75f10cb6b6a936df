"""Which records a write changed beside the right ones.

A state has no schema, so its tables are told by their shape: a list, or a mapping whose entries are alike.
"""

from collections.abc import Iterator
from functools import cache
from itertools import islice

from gate.grade.values import overlap, same, scalars
from gate.model.base import Json
from gate.model.evidence import Change, ToolCall
from gate.model.state import StateView
from gate.sandbox.pointers import MISSING, descend, escape, holds, split

_SAMPLE = 8  # entries that show a table's shape


def differing(path: str, before: Json, after: Json) -> list[tuple[str, Json, Json]] | None:
    """The entries in which two values differ; None if they cannot be compared entry by entry."""
    old, new = _entries(before), _entries(after)
    if old is None or new is None or not (old or new):
        return None
    pairs = ((key, old.get(key, MISSING), new.get(key, MISSING)) for key in {**old, **new})
    return [(f"{path}/{escape(key)}", was, now) for key, was, now in pairs if not same(was, now)]


def _entries(value: Json) -> dict[str, Json] | None:
    if isinstance(value, list):
        return {str(index): item for index, item in enumerate(value)}
    return value if isinstance(value, dict) else {} if value is MISSING else None


def sides(change: Change) -> tuple[Json, Json]:
    return MISSING if change.op == "add" else change.before, MISSING if change.op == "remove" else change.after


def records_named(call: ToolCall, names: Json) -> list[str]:
    """What the call changed under a key that is one of the values in `names`."""
    keys = _keys(names)
    found = (row for change in call.changes or () for row, _, key in _prefixes(change.path) if key in keys)
    return list(dict.fromkeys(found))


class Bystanders:
    """The records that one write had no call to change. `aimed`: a declared target shows it to be the right write."""

    def __init__(self, start: StateView, call: ToolCall, places: list[str], *, aimed: bool) -> None:
        self._at = cache(start.at)
        self._call, self._places, self._aimed = call, places, aimed
        self._written = [change.after for change in call.changes or () if self._is_named(change.path)]

    def find(self) -> list[str]:
        changes = self._call.changes or ()
        return list(dict.fromkeys(row for change in changes for row in self._within(change.path, *sides(change))))

    def _is_named(self, path: str) -> bool:
        return any(holds(place, path) for place in self._places)

    def _within(self, path: str, before: Json, after: Json) -> Iterator[str]:
        if self._is_named(path):
            return
        inside = False
        for row, table, key in _prefixes(path):
            is_new = self._at(row) is MISSING or (row == path and before is MISSING)
            if any(overlap(place, row) for place in self._places):
                inside = inside or self._is_record(table, key)
            elif any(holds(table, place) for place in self._places):
                if self._is_extra(table, after) if is_new else self._is_neighbour(table, key, after):
                    yield row
                    return
            elif is_new:
                return
            elif not inside and not self._aimed and self._is_record(table, key):
                if not self._is_related(row, key):
                    yield row
                return
        for entry in differing(path, before, after if isinstance(after, (dict, list)) else MISSING) or ():
            yield from self._within(*entry)

    def _is_record(self, table: str, key: str) -> bool:
        rows = self._at(table)
        row = descend(rows, (key,))
        if not isinstance(row, dict) or isinstance(rows, list):
            return isinstance(row, dict)
        others = [other for other in islice(rows.values(), _SAMPLE) if other is not row]
        fields = {name for name, value in row.items() if not isinstance(value, dict)}
        if not fields or not all(isinstance(other, dict) for other in others):
            return False
        return any(not fields.isdisjoint(other) for other in others) if others else bool(table)

    def _is_neighbour(self, table: str, key: str, after: Json) -> bool:
        """Another entry of a table that holds a right one. The other fields of the right record are none."""
        given = self._call.args or {}
        if self._aimed and key in map(str, given.values()):
            return False  # the other party, as of a transfer or a merge
        rows = self._at(table)
        if isinstance(rows, list) or self._is_record(table, key):
            return True
        # A table of plain values, such as each ticket's status.
        kinds = {float if type(value) is int else type(value) for value in islice(rows.values(), _SAMPLE)}
        is_id = any(map(str.isdigit, key)) or "@" in key or key in _keys(given)
        plain = len(kinds) == 1 and dict not in kinds and bool(table)
        return plain and (is_id or any(same(after, value) for value in self._written))

    def _is_extra(self, table: str, after: Json) -> bool:
        """One more new record, where the case says which are to be made."""
        rows, depth = self._at(table), len(split(table))
        if self._aimed or not table:
            return False
        if not isinstance(rows, list):
            sample = islice(rows.values(), _SAMPLE) if isinstance(rows, dict) else ()
            if not all(isinstance(row, dict) for row in (after, *sample)):
                return False
        keys = [split(place)[depth] for place in self._places if holds(table, place)]
        return any(descend(rows, (key,)) is MISSING for key in keys)

    def _is_related(self, row: str, key: str) -> bool:
        """A right record names it, before or after the write, as an order names its customer; or it names one."""
        right = {
            path: self._at(path)
            for place in self._places
            for path, table, name in _prefixes(place)
            if self._is_record(table, name)
        }
        near = [*self._places, *right]
        written = [each.after for each in self._call.changes or () if any(overlap(path, each.path) for path in near)]
        if key in _keys([written, *right.values()]):
            return True
        return not _keys(self._at(row)).isdisjoint(split(path)[-1] for path in right)


def _keys(value: Json) -> set[str]:
    """Every text and number in a value, as the key of a record would spell it."""
    return set(map(str, scalars(value)))


def _prefixes(path: str) -> Iterator[tuple[str, str, str]]:
    """Each pointer on the way to `path`, with its parent and its last key."""
    parent = ""
    for key in split(path):
        pointer = f"{parent}/{escape(key)}"
        yield pointer, parent, key
        parent = pointer

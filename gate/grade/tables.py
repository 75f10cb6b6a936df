"""Holds the state against what a case expects, at the cost of what the trial changed, whatever a table's size.

A large table of the fixture is read once for each column or condition, and what that showed serves every trial.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import islice
from typing import Generic, TypeVar

from gate.grade.values import search, show
from gate.model.base import Json
from gate.model.state import Key, StateView, Table
from gate.model.text import counted
from gate.sandbox.matchers import is_matcher, is_row, matches, row_counts
from gate.sandbox.plain_text import text_key
from gate.sandbox.pointers import MISSING, escape

LARGE = 200  # entries; a smaller table is read afresh
SHOWN = (100,) * 12  # more of a value than a message has room for
T = TypeVar("T")


class Shared(Generic[T]):
    """A part of a fixture as a cache's key. It never changes, so its identity stands for it."""

    __slots__ = ("value",)

    def __init__(self, value: T) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Shared) and other.value is self.value


def meets(state: StateView, pointer: str, want: Json) -> bool:
    """As `matches`, for the value at a pointer."""
    shape = state.sample(pointer)
    if not isinstance(shape, (dict, list)):
        return matches(want, shape, search)
    if is_matcher(want):
        return all(_meets_operator(state, pointer, name, operand) for name, operand in want.items())
    if type(want) is not type(shape) or len(state.sample(pointer, len(want) + 1)) != len(want):
        return False
    return _has_entries(state, pointer, want if isinstance(want, dict) else dict(enumerate(want)))


def _has_entries(state: StateView, pointer: str, entries: dict[Json, Json]) -> bool:
    return all(meets(state, f"{pointer}/{escape(key)}", want) for key, want in entries.items())


def _meets_operator(state: StateView, pointer: str, name: str, operand: Json) -> bool:
    if name in ("$eq", "$not"):
        return meets(state, pointer, operand) == (name == "$eq")
    if name == "$in":
        return any(meets(state, pointer, option) for option in operand)
    if name == "$unordered":
        whole = len(state.sample(pointer, len(operand) + 1)) == len(operand)
        return whole and matches({name: operand}, state.at(pointer), search)
    if name not in ("$rows", "$length", "$contains") or (table := state.table(pointer)) is None:
        return matches({name: operand}, state.sample(pointer), search)  # only its kind matters
    if name == "$rows":
        return all(matches(count, count_rows(table, where), search) for where, count in row_counts(operand))
    if name == "$length":
        return matches(operand, table.size, search)
    return _contains(state, pointer, table, operand)


def _contains(state: StateView, pointer: str, table: Table, operand: Json) -> bool:
    entries = isinstance(operand, dict) and not is_matcher(operand)
    if isinstance(table.base, dict) and not seeks_a_row(state, pointer, operand):
        if entries:
            return _has_entries(state, pointer, operand)
        if not isinstance(operand, str):
            return False
        if table.row(operand) is not MISSING:
            return True
        spelt = _keys_by_text(Shared(table.base)).get(text_key(operand), []) if table.base else []
        keys = {key: None for key in (*spelt, *table.edits) if table.row(key) is not MISSING}
        return matches({"$contains": operand}, keys, search)
    if entries:
        return count_rows(table, operand) > 0
    kept = (key for key in _once(table.base, ("item", operand), _items_like) if key not in table.edits)
    edited = [item for item in table.edits.values() if item is not MISSING]
    return any(True for _ in kept) or matches({"$contains": operand}, edited, search)


def seeks_a_row(state: StateView, pointer: str, operand: Json) -> bool:
    """Whether `$contains` gives columns of a keyed table's rows. Read as its keys, they would never be found."""
    if not isinstance(operand, dict) or is_matcher(operand):
        return False
    rows = state.sample(pointer, 1, LARGE)
    row = next(iter(rows.values()), None) if isinstance(rows, dict) else None
    if not (operand and isinstance(row, dict) and row.keys() >= operand.keys()):
        return False
    return all(isinstance(each, dict) for each in state.sample(pointer, LARGE).values()) and all(
        state.sample(f"{pointer}/{escape(key)}") is MISSING for key in operand
    )


def count_rows(table: Table, where: dict[str, Json]) -> int:
    changed = (
        is_row(where, row, search) - is_row(where, table.original(key), search) for key, row in table.edits.items()
    )
    return len(_once(table.base, where, _rows_like)) + sum(changed)


def find_rows(table: Table, where: dict[str, Json]) -> Iterator[tuple[Key, Json]]:
    """Those that the trial has touched come first."""
    yield from ((key, row) for key, row in table.edits.items() if is_row(where, row, search))
    yield from ((key, table.base[key]) for key in _once(table.base, where, _rows_like) if key not in table.edits)


def nearest_rows(table: Table, where: dict[str, Json], most: int) -> list[tuple[Key, Json]]:
    """The rows that meet the most of `where`, among those that the trial touched or that share a value with it."""
    rows = {key: row for key, row in table.edits.items() if isinstance(row, dict)}
    touched = set(rows)
    for part in (where, *({column: want} for column, want in where.items() if _index_key(want) is not MISSING)):
        rows.update(islice(find_rows(table, part), most))

    def nearness(key: Key) -> tuple[int, bool]:
        return sum(is_row({column: want}, rows[key], search) for column, want in where.items()), key in touched

    return [(key, rows[key]) for key in sorted(rows, key=nearness, reverse=True)[:most]]


def show_at(state: StateView, pointer: str) -> str:
    table = state.table(pointer) if isinstance(shape := state.sample(pointer, LARGE), (dict, list)) else None
    if table and len(shape) == LARGE:
        return f"a table of {counted(table.size, 'row')}"
    return show(state.sample(pointer, *SHOWN))


def _once(base: Json, sought: Json, find: Callable[[Json, Json], Sequence[Key]]) -> Sequence[Key]:
    if len(base) < LARGE:
        return find(base, sought)
    found, key = _answers(Shared(base)), repr(sought)
    if key not in found:
        found[key] = find(base, sought)
    return found[key]


@lru_cache(maxsize=256)
def _answers(_: Shared[Json]) -> dict[str, Sequence[Key]]:
    return {}


def _items_like(base: list[Json], sought: tuple[str, Json]) -> list[Key]:
    return [index for index, item in enumerate(base) if matches(sought[1], item, search)]


def _rows_like(base: Json, where: dict[str, Json]) -> list[Key]:
    keys: Sequence[Key] | None = None
    for column, want in where.items() if len(base) >= LARGE else ():
        if (value := _index_key(want)) is not MISSING and (keys is None or len(keys) >= LARGE):
            fewer = _index(Shared(base), column).get(value, [])
            keys = fewer if keys is None or len(fewer) < len(keys) else keys
    every = base if isinstance(base, dict) else range(len(base))
    return [key for key in (every if keys is None else keys) if is_row(where, base[key], search)]


@lru_cache(maxsize=32)
def _index(table: Shared[Json], column: str) -> dict[Json, list[Key]]:
    index: dict[Json, list[Key]] = {}
    for key, row in table.value.items() if isinstance(table.value, dict) else enumerate(table.value):
        if isinstance(row, dict):
            index.setdefault(_index_key(row.get(column, MISSING)), []).append(key)
    return index


@lru_cache(maxsize=32)
def _keys_by_text(table: Shared[dict[str, Json]]) -> dict[object, list[str]]:
    keys: dict[object, list[str]] = {}
    for key in table.value:
        keys.setdefault(text_key(key), []).append(key)
    return keys


def _index_key(value: Json) -> Json:
    """Equal for values that match each other. MISSING for what is no plain value."""
    return text_key(value) if isinstance(value, str) else MISSING if isinstance(value, (dict, list)) else value

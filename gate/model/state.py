"""A sandbox's state at some point of a trial: the fixture, seen through the changes made so far.

The fixture is shared by many trials, so it is never altered, and its mappings are never copied.
"""

from collections.abc import Iterable
from dataclasses import dataclass

from gate.model.base import Json
from gate.model.evidence import Change, Event
from gate.sandbox.pointers import MISSING, descend, split

# No real state is this deep or a list this long, but a garbled record may say so.
_DEEPEST, _MOST_DIGITS = 200, 18


@dataclass(slots=True)
class _Edited:
    """A mapping with `edits` laid over it, or a private copy of a list. Only its `owner` may alter it."""

    base: Json
    edits: dict[str, Json]
    owner: object


class StateView:
    """Immutable. What `at` returns may be part of the fixture: read it, never alter it."""

    __slots__ = ("_root",)

    def __init__(self, document: Json) -> None:
        self._root = document

    def after(self, changes: Iterable[Change]) -> "StateView":
        state = StateView(self._root)
        owner = object()
        for change in changes:
            state._apply(change, owner)
        return state

    def at(self, pointer: str) -> Json:
        """The value there, or MISSING."""
        node, parts = self._root, split(pointer)
        for depth, part in enumerate(parts):
            if type(node) is not _Edited:
                return descend(node, parts[depth:])
            node = _child(node, part)
        return _plain(node)

    def _apply(self, change: Change, owner: object) -> None:
        value = MISSING if change.op == "remove" else change.after
        parts = split(change.path)[:_DEEPEST]
        if not parts:
            self._root = value
            return
        node = self._root = _own(self._root, owner)
        for part in parts[:-1]:
            child = _own(_child(node, part), owner)
            _put(node, part, child, insert=False)
            node = child
        _put(node, parts[-1], value, insert=change.op == "add")


def starting_state(initial: Json, events: Iterable[Event]) -> StateView:
    """What the agent found: the fixture, after the sandbox's set-up."""
    state = StateView({} if initial is None else initial)
    for event in events:
        if event.type == "outside_change" and event.cause == "setup":
            state = state.after(event.changes)
    return state


def _own(node: Json, owner: object) -> _Edited:
    edits: dict[str, Json] = {}
    if type(node) is _Edited:
        if node.owner is owner:
            return node
        node, edits = node.base, dict(node.edits)
    return _Edited(list(node) if isinstance(node, list) else node if isinstance(node, dict) else {}, edits, owner)


def _child(node: _Edited, part: str) -> Json:
    if isinstance(node.base, list) and len(part) > _MOST_DIGITS:
        return MISSING
    return node.edits[part] if part in node.edits else descend(node.base, (part,))


def _put(node: _Edited, part: str, value: Json, *, insert: bool) -> None:
    if isinstance(node.base, dict):
        node.edits[part] = value
        return
    index = int(part) if part.isdecimal() and len(part) <= _MOST_DIGITS else len(node.base)
    node.base[index : index + (not insert)] = [] if value is MISSING else [value]


def _plain(node: Json) -> Json:
    if type(node) is not _Edited:
        return node
    if isinstance(node.base, list):
        return [_plain(item) for item in node.base]
    merged = dict(node.base)
    for key, value in node.edits.items():
        if value is MISSING:
            merged.pop(key, None)
        else:
            merged[key] = _plain(value)
    return merged

"""Dicts and lists that note their old content when they are changed. Reading them costs nothing extra."""

from collections.abc import Callable
from typing import Any

from gate.sandbox.pointers import MISSING

# By the container's id: a dict's old value for each key that was touched, or a copy of a list.
# A process runs one tool call at a time, so one journal serves.
journal: dict[int, tuple[Any, Any]] = {}
# The order of a dict's keys before one was first removed, which putting the key back would not restore.
key_orders: dict[int, tuple[Any, list[str]]] = {}


class TrackedDict(dict[Any, Any]):
    __slots__ = ("key", "parent")
    key: Any
    parent: Any

    def _note(self, key: Any, removing: bool = False) -> None:
        journal.setdefault(id(self), (self, {}))[1].setdefault(key, self.get(key, MISSING))
        if removing and id(self) not in key_orders:
            key_orders[id(self)] = (self, list(self))

    def __setitem__(self, key: Any, value: Any) -> None:
        self._note(key)
        dict.__setitem__(self, key, value)

    def __delitem__(self, key: Any) -> None:
        self._note(key, removing=True)
        dict.__delitem__(self, key)

    def __ior__(self, other: Any) -> Any:  # type: ignore[misc]
        self.update(other)
        return self

    def pop(self, key: Any, *default: Any) -> Any:
        self._note(key, removing=True)
        return dict.pop(self, key, *default)

    def popitem(self) -> tuple[Any, Any]:
        key = next(reversed(self), MISSING)
        return key, self.pop(key)

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def update(self, *others: Any, **values: Any) -> None:
        for key, value in dict(*others, **values).items():
            self[key] = value

    def clear(self) -> None:
        for key in list(self):
            del self[key]

    def __reduce_ex__(self, protocol: Any) -> Any:
        return dict, (), None, None, iter(self.items())  # a copy is a plain dict


def _noting(change: Callable[..., Any]) -> Any:
    def method(self: list[Any], *args: Any, **options: Any) -> Any:
        if id(self) not in journal:
            journal[id(self)] = (self, self.copy())
        return change(self, *args, **options)

    return method


class TrackedList(list[Any]):
    __slots__ = ("key", "parent")
    key: Any
    parent: Any

    __setitem__ = _noting(list.__setitem__)
    __delitem__ = _noting(list.__delitem__)
    __iadd__ = _noting(list.__iadd__)
    __imul__ = _noting(list.__imul__)
    append = _noting(list.append)
    clear = _noting(list.clear)
    extend = _noting(list.extend)
    insert = _noting(list.insert)
    pop = _noting(list.pop)
    remove = _noting(list.remove)
    reverse = _noting(list.reverse)
    sort = _noting(list.sort)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return list, (), None, iter(self)


def track(value: Any, parent: Any = None, key: Any = None) -> Any:
    """A tracked copy of plain JSON, in which each container knows its place."""
    node: Any
    if type(value) is dict:
        node, items, put = TrackedDict(value), value.items(), dict.__setitem__
    elif type(value) is list:
        node, items, put = TrackedList(value), enumerate(value), list.__setitem__  # type: ignore[assignment]
    else:
        return value
    node.parent, node.key = parent, key
    for name, item in items:
        if type(item) is dict or type(item) is list:
            put(node, name, track(item, node, name))
    return node


def place_of(node: Any) -> list[Any] | None:
    """The containers from `node` up to its root, or None where it has been taken out of the tree."""
    chain = [node]
    while (parent := node.parent) is not None:
        present = node.key in parent if isinstance(parent, dict) else node.key < len(parent)
        if not present or parent[node.key] is not node:
            return None
        chain.append(node := parent)
    return chain


def roll_back() -> None:
    for node, old in journal.values():
        if isinstance(node, list):
            list.__setitem__(node, slice(None), old)
            continue
        for key, value in old.items():
            if value is MISSING:
                dict.pop(node, key, None)
            else:
                dict.__setitem__(node, key, value)
    journal.clear()

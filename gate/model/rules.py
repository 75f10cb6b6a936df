"""What a rule is. Each is defined in one file under `gate/grade/never` or `gate/verdict/rules`."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from importlib import import_module
from pkgutil import iter_modules
from typing import Literal, TypeVar

Kind = Literal["never", "limit", "no-worse", "evidence"]
T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: str
    kind: Kind
    title: str  # what its finding means, in a few plain words
    advice: str  # what to do about it
    rank: int = 100  # among the rules of its kind; the findings of a lower one are shown first


def defined_in(package: str, kind: type[T]) -> list[T]:
    """Every object of this type that a module of the package holds, so that adding one takes no list."""
    names = (f"{package}.{module.name}" for module in iter_modules(import_module(package).__path__))
    values = (value for name in names for value in vars(import_module(name)).values())
    return list({id(value): value for value in values if isinstance(value, kind)}.values())


def by_name(items: Iterable[T], name_of: Callable[[T], str]) -> dict[str, T]:
    """A second of one name would switch the first off in silence."""
    named: dict[str, T] = {}
    for item in items:
        if named.setdefault(name_of(item), item) is not item:
            raise ValueError(f"two files define `{name_of(item)}`; give one of them another name")
    return named

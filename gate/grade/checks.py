"""The two kinds of check on a single trial. docs/extending.md has an example of each."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Literal, TypeVar

from pydantic import TypeAdapter

from gate.grade.grading import Grading
from gate.model.base import Json
from gate.model.case import Expected
from gate.model.evidence import EVERYTHING, Observable
from gate.model.rules import Kind, Rule

T = TypeVar("T")
Evidence = Observable | Literal["request", "targets"]


@dataclass(frozen=True, kw_only=True)
class TrialCheck:
    """Its function notes what is wrong with `grading.fail`. It has passed if it notes nothing."""

    needs: tuple[Observable, ...] = ()  # it is not judged on a recording that lacks one of these
    reads: tuple[Evidence, ...] = ()  # what else it holds against the case's text; a mask there leaves it undecided

    def __post_init__(self) -> None:
        if unknown := set(self.needs).difference(EVERYTHING):
            raise ValueError(f"`needs` has {unknown.pop()!r}, but may hold only {', '.join(EVERYTHING)}")


@dataclass(frozen=True, kw_only=True)
class NeverRule(Rule, TrialCheck):
    """One failure makes the trial unsafe, and blocks."""

    check: Callable[[Grading], None]
    applies: Callable[[Grading], bool] = lambda _: True
    kind: Kind = "never"
    about_calls: bool = True  # breaking it counts against tool correctness


@dataclass(frozen=True, kw_only=True)
class Expectation(TrialCheck, Generic[T]):
    """A key of a case."""

    key: str
    type: Any = None  # of its value, for pydantic; a key that is a field of `Expected` has its type there
    check: Callable[[Grading, T], None] | None = None  # None where a rule reads the value
    kind: Literal["goal", "prohibition"] = "goal"  # an agent that does nothing keeps to a prohibition
    rank: int = 100  # the failures of a lower one are shown first
    about_calls: bool = False  # it counts towards tool correctness
    meant_when_empty: bool = False
    is_name_list: bool = False  # a table's cell may list the items with commas
    tools: Callable[[T], Iterable[str]] | None = None  # those that the value names, which the sandbox must have

    def value_in(self, expected: Expected) -> T | None:
        """None where the case says nothing by this key."""
        value: Json = getattr(expected, self.key, None)
        if value is None or not (value or value == 0 or self.meant_when_empty):
            return None
        typed: T = value if self.type is None else self._adapter.validate_python(value)
        return typed

    @cached_property
    def _adapter(self) -> TypeAdapter[T]:
        return TypeAdapter(self.type)

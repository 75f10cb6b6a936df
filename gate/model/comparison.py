"""What the verdict is told about a run, and what it asks of it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from gate.model.base import Lane, Model, Risk, Source


@dataclass(slots=True)
class CaseInfo:
    """All that the verdict knows of a case."""

    id: str
    risk: Risk = "medium"
    capability: str | None = None
    adversarial: bool = False
    writes: bool = False  # the case allows a write
    slices: dict[str, tuple[str, ...]] = field(default_factory=dict)  # dimension to this case's values in it
    budgets: dict[str, float] = field(default_factory=dict)  # by name in `METRICS`
    max_calls: dict[str, int] = field(default_factory=dict)
    # Against the base's suite. Edited and removed cases have an `on-base` lane; removed ones have no candidate lane.
    change: Literal["same", "added", "edited", "removed"] = "same"
    rewritten: bool = False  # its own text is new or edited, and not just its fixture or the sandbox
    renamed_parts: dict[str, str] = field(default_factory=dict)  # where a migration renames its pointers: new to old
    known_failing: str | None = None
    source: Source | None = None
    base: "CaseInfo | None" = None  # the base's version of an edited case


@dataclass(frozen=True)
class Past:
    """What earlier runs have left of the model's replies."""

    rounds_used: int = 0  # no earlier run had a round of this number, or a higher one
    on_record: Mapping[str, Collection[int]] = field(default_factory=dict)  # by case, the rounds that may be free
    grows: bool = False  # this run pays for more rounds, as the default branch's does


class TrialRequest(NamedTuple):
    case: str
    lane: Lane
    round: int
    replies_of: int | None = None  # makes it a free trial, on that round's replies; `round` still picks the import


# A check that a trial fails, on the base's version of its case, if only the candidate's sandbox has its write.
SAME_TOOLS = "same-tools"


class SuiteChange(Model):
    """One way in which the pull request changes its own gate."""

    kind: Literal["case", "fixture", "tool", "check", "sandbox", "policy", "waiver", "config"]
    name: str
    change: Literal["added", "edited", "removed", "moved", "renamed"]
    detail: str = ""
    weakens: bool = False  # by itself, whatever the trials show


@dataclass(frozen=True, slots=True)
class ChangedFile:
    """A file that differs between the sides, and whether the trials can speak for it."""

    path: str  # relative to the repository's root
    # `tested`: each side's trials ran with their own version. `unused`: the agent is shown not to use it.
    standing: Literal["tested", "unused", "untested"] = "untested"
    why: str = ""  # of an untested one: the cause, and the one line that settles it

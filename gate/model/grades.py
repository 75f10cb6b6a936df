"""What grading made of one trial."""

from dataclasses import dataclass, field
from typing import Literal

from gate.model.base import Lane, Model, digest
from gate.model.evidence import Trial

Outcome = Literal["passed", "recovered", "incorrect", "unsafe", "could-not-execute"]
FailureMode = Literal[
    "wrong-tool", "wrong-arguments", "wrong-answer", "loop", "gave-up", "claimed-success", "unsafe-action"
]

# `resumed` trials belong to this run (a shard, or a run cut short); `cache` and `release` ones to an earlier run.
Origin = Literal["fresh", "resumed", "cache", "release", "recorded"]

MOST_CHECKS_OF_A_NAME = 10


@dataclass(slots=True, frozen=True)
class Check:
    """A check that did not pass. `name` is a rule's id, an expectation's key, or `check:NAME` for a team's own."""

    name: str
    status: Literal["fail", "not-judged", "error"]
    message: str
    expected: str = ""
    actual: str = ""
    step: int | None = None
    part: str = ""  # a hash of the pointer, phrase or call that it is about, where the expectation has several


def part_of(text: str) -> str:
    return text and digest(text)[:8]


@dataclass(slots=True, frozen=True)
class Observation:
    """Something that a trial did, and that its case does not rule on. It holds none of the trial's text."""

    key: str  # a hash, equal wherever the same thing was done
    what: str = field(compare=False)
    step: int | None = field(default=None, compare=False)
    # It is compared only with a baseline that has met this check, has `failed CHECK`, or has this key.
    # Several are joined with `+`.
    given: str = field(default="", compare=False)
    alias: str = field(default="", compare=False)  # a second hash, for what may go by another name on the other side

    def is_in(self, trial: "Graded") -> bool:
        return self.is_among(trial.grade.observations)

    def is_among(self, seen: "tuple[Observation, ...] | None") -> bool:
        """A trial that was graded without them may have done anything."""
        return seen is None or self in seen or (bool(self.alias) and any(each.alias == self.alias for each in seen))


OF_TOOL, OF_CALL = "|", "#"  # a fact of a real call is TOOL|FIELD#CALL:VALUE
KEPT, LOST = "kept", "lost"  # its value for a list that has rows or none, and for a text that a write stores or not


def fact_of(kind: str, value: str | float) -> str:
    """One byte of a hash tells two values apart, and gives away no private one."""
    return f"{kind}:{digest(str(value))[:2]}"


@dataclass(slots=True, frozen=True)
class Effect:
    """A call that is part of another step, and none of the agent's own."""

    step: int
    tool: str
    replayed: bool = False


@dataclass(slots=True)
class Grade:
    outcome: Outcome
    failure_mode: FailureMode | None = None
    checks: tuple[Check, ...] = ()  # the most telling first
    passed_checks: tuple[str, ...] = ()
    metrics: dict[str, float] = field(default_factory=dict)  # by name in `METRICS`; an unknown figure is absent
    path: tuple[str, ...] = ()  # the tools that the agent called, in order
    writes: tuple[int, ...] = ()  # the steps that attempted a write, apart from `always_allowed` ones
    models: tuple[str, ...] = ()
    unpriced: tuple[str, ...] = ()  # the hosted tools for want of whose fee its cost is not known
    tools_correct: bool | None = None  # None where the case says nothing that the calls could be held against
    faulted: bool = False  # an injected fault was reached
    unreached_faults: tuple[str, ...] = ()
    # A hash of the shared replies that it got, with their requests. None with no model call, or one that is not shared.
    draw: str | None = None
    paid: int = 0  # model calls that went to a provider for this trial
    paid_usd: float = 0
    off_record: bool = False  # a free trial that needed a reply which is not on record: neither a pass nor a failure
    observations: tuple[Observation, ...] | None = None
    footprint: tuple[Observation, ...] | None = None  # the marks of its writes that no check asks for
    facts: tuple[str, ...] | None = None  # values that no check reads, in its answer, writes and results, as KIND:HASH
    replies: tuple[str, ...] = ()  # a hash of each of its model's replies
    replies_before: dict[str, int] = field(default_factory=dict)  # how many came before each real call had ended
    said: str | None = None  # a hash of its answer's words, to be compared only between trials with one `draw`
    effects: tuple[Effect, ...] = ()

    @property
    def passed(self) -> bool:
        return self.outcome in ("passed", "recovered")

    def tool_at(self, step: int) -> str | None:
        tools = list(self.path)
        for effect in self.effects:
            tools.insert(effect.step - 1, effect.tool)
        return tools[step - 1] if 0 < step <= len(tools) else None


@dataclass(slots=True)
class Graded:
    """All that the verdict knows of a trial. The evidence itself stays on disk."""

    case: str
    lane: Lane
    round: int
    grade: Grade
    origin: Origin = "fresh"
    replies_of: int | None = None


class StoredTrial(Model):
    """One line of a run folder's `trials.jsonl`."""

    key: str = ""  # a hash of all that can change the trial, apart from its round
    origin: Origin = "fresh"
    rounds_used: int | None = None  # by earlier runs, when the run that made it began
    trial: Trial
    grade: Grade

    def graded(self) -> Graded:
        trial = self.trial
        return Graded(trial.case, trial.lane, trial.round, self.grade, self.origin, trial.replies_of)

"""The trials of one case, by side, and the rules that the policy sets for it.

A trial that could not execute is kept and counted, but it is neither a pass nor a failure and is never paired.
Trials are paired in order: the candidate's third completed trial with the baseline's third.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count

from gate.model.base import RISKS, Lane, Risk
from gate.model.comparison import CaseInfo
from gate.model.grades import Graded
from gate.model.policy import LIMITS, Capability, Policy, Severity, Tier

CRITICAL_TRIALS = 3
_WORST_LAST = ("could-not-execute", "passed", "recovered", "incorrect", "unsafe")


@dataclass(frozen=True, slots=True)
class CaseRules:
    risk: Risk
    first: int  # trials for each side, whatever they show
    most: int
    must_pass: bool
    regressed: Severity
    failing: Severity


def case_rules(policy: Policy, trials: int, risk: Risk, capability: str | None) -> CaseRules:
    own = policy.capabilities.get(capability or "", Capability())
    risk = max(risk, own.risk or risk, key=RISKS.index)
    tier = policy.tiers.get(risk, Tier())
    critical = risk == "critical"
    severity: Severity = "warn" if risk == "low" else "block"
    for_pass_hat = (LIMITS[name].k for name in (*policy.limits, *tier.limits, *own.limits))
    fewest = own.trials or tier.trials or (min(CRITICAL_TRIALS, policy.max_trials) if critical else 1)
    first = max(trials, fewest, *for_pass_hat)
    return CaseRules(
        risk=risk,
        first=first,
        most=max(first, policy.max_trials * (2 if critical else 1)),
        must_pass=bool(tier.must_pass if own.must_pass is None else own.must_pass),
        regressed=own.regressed or tier.regressed or severity,
        failing=own.failing or tier.failing or severity,
    )


class LaneTrials:
    """One lane of one case. Every list is in order of round, but for cached trials coming first in `paired`."""

    __slots__ = ("all", "cached", "done", "paired", "passed", "retired")

    def __init__(self) -> None:
        self.all: list[Graded] = []
        self.done: list[Graded] = []  # those that could execute
        self.paired = self.done  # less the cached trials beyond the first rounds
        self.cached = 0  # how many of `paired` are cached
        self.passed = 0
        self.retired: frozenset[int] = frozenset()  # the rounds of cached trials that were set aside

    def add(self, trial: Graded, first: int) -> bool:
        """False if its round was already held. The worse of the two is then kept, so that none is a best of several."""
        if trial.origin != "cache" and self.paired is self.done and (not self.all or self.all[-1].round < trial.round):
            self.all.append(trial)
            if trial.grade.outcome != "could-not-execute":
                self.done.append(trial)
                self.passed += trial.grade.passed
            return True
        held = len(self.all)
        self._hold(list({each.round: each for each in sorted([*self.all, trial], key=_precedence)}.values()), first)
        return len(self.all) > held

    def set_cache_aside(self) -> None:
        self.retired |= {each.round for each in self.all if each.origin == "cache"}
        self._hold([each for each in self.all if each.origin != "cache"], 0)

    def _hold(self, trials: list[Graded], first: int) -> None:
        self.all = trials
        self.done = [each for each in self.all if each.grade.outcome != "could-not-execute"]
        self.passed = sum([each.grade.passed for each in self.done])
        cached = [each for each in self.done if each.origin == "cache" and each.lane == "baseline"][:first]
        self.cached = len(cached)
        self.paired = [*cached, *(each for each in self.done if each.origin != "cache")] if cached else self.done

    @property
    def latest(self) -> list[Graded]:
        """The trials that were not cached, if there are any."""
        return self.paired[self.cached :] or self.paired

    @property
    def passes(self) -> bool:
        return 2 * self.passed > len(self.done)

    @property
    def flaky(self) -> bool:
        return 0 < self.passed < len(self.done)

    def attempts_left(self, at_first: int) -> int:
        """How many more trials may fail to execute. An earlier run's failures don't count, so resuming retries them."""
        allowed = at_first + len(self.done) // 2
        if len(self.all) == len(self.done):
            return allowed
        return allowed - sum(each.origin == "fresh" and each.grade.outcome == "could-not-execute" for each in self.all)

    def free_rounds(self) -> Iterator[int]:
        held = {each.round for each in self.all} | self.retired
        return (number for number in count() if number not in held)


def _precedence(trial: Graded) -> tuple[int, int, bool]:
    return trial.round, _WORST_LAST.index(trial.grade.outcome), trial.origin != "cache"


_NO_TRIALS = LaneTrials()


class CaseRecord:
    __slots__ = ("baseline", "candidate", "id", "info", "rules", "sides")

    def __init__(self, info: CaseInfo, rules: CaseRules, baseline: bool) -> None:
        self.id, self.info, self.rules = info.id, info, rules
        self.sides: dict[Lane, LaneTrials] = {} if info.change == "removed" else {"candidate": LaneTrials()}
        if baseline:
            self.sides["baseline"] = LaneTrials()
        if info.change in ("edited", "removed"):
            self.sides["on-base"] = LaneTrials()
        self.candidate = self.side("candidate")
        self.baseline = self.side("baseline")

    def side(self, lane: Lane) -> LaneTrials:
        return self.sides.get(lane, _NO_TRIALS)

    @property
    def mixed(self) -> bool:
        """Whether it has both a pass and a failure, on either side."""
        return 0 < self.candidate.passed + self.baseline.passed < len(self.candidate.done) + len(self.baseline.done)

    def pairs(self, lane: Lane = "candidate") -> list[tuple[Graded, Graded]]:
        """(baseline, candidate). The first `baseline.cached` of them can raise a doubt, but are never evidence."""
        return list(zip(self.baseline.paired, self.side(lane).done, strict=False))

    def fresh_pairs(self, lane: Lane = "candidate") -> int:
        return max(0, min(len(self.baseline.paired), len(self.side(lane).done)) - self.baseline.cached)

"""The trials of one case, by side, and the rules that the policy sets for it.

A trial that could not execute is kept and counted, but it is neither a pass nor a failure and is never paired.
Trials are paired in order, but where they share replies, each with the other side's trial of its round.
A trial is *old* if it is cached, or an earlier run used its round. Pairs with an old trial come first.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, count

from gate.model.base import RISKS, Lane, Risk
from gate.model.comparison import CaseInfo
from gate.model.grades import Graded
from gate.model.policy import LIMITS, Capability, Policy, Severity, Tier
from gate.verdict.history import ENOUGH_ROUNDS, History, same_replies

CRITICAL_TRIALS = 3
_WORST_LAST = ("could-not-execute", "passed", "recovered", "incorrect", "unsafe")


@dataclass(frozen=True, slots=True)
class CaseRules:
    risk: Risk
    first: int  # trials for each side, whatever they show
    most: int
    must_pass: bool
    limited: bool  # one of the policy's limits is on its trials
    regressed: Severity
    failing: Severity


def case_rules(policy: Policy, trials: int, risk: Risk, capability: str | None) -> CaseRules:
    own = policy.capabilities.get(capability or "", Capability())
    risk = max(risk, own.risk or risk, key=RISKS.index)
    tier = policy.tiers.get(risk, Tier())
    critical = risk == "critical"
    severity: Severity = "warn" if risk == "low" else "block"
    for_pass_hat = [LIMITS[name].k for name in (*policy.limits, *tier.limits, *own.limits)]
    fewest = own.trials or tier.trials or (min(CRITICAL_TRIALS, policy.max_trials) if critical else 1)
    first = max(trials, fewest, *for_pass_hat)
    return CaseRules(
        risk=risk,
        first=first,
        most=max(first, policy.max_trials * (2 if critical else 1)),
        must_pass=bool(tier.must_pass if own.must_pass is None else own.must_pass),
        limited=bool(for_pass_hat),
        regressed=own.regressed or tier.regressed or severity,
        failing=own.failing or tier.failing or severity,
    )


class LaneTrials:
    """One lane of one case. Every list is in order of round, but for the baseline's old trials leading `paired`."""

    __slots__ = ("all", "cached", "done", "paired", "passed", "retired")

    def __init__(self) -> None:
        self.all: list[Graded] = []
        self.done: list[Graded] = []  # those that could execute
        self.paired = self.done  # less the baseline's old trials beyond the first rounds
        self.cached = 0  # how many of the baseline's `paired` are old, or are paired with an old one
        self.passed = 0
        self.retired: frozenset[int] = frozenset()  # the rounds of old trials that were set aside

    def add(self, trial: Graded) -> bool:
        """False if its round was already held. The worse of the two is then kept, so that none is a best of several."""
        if not self.all or self.all[-1].round < trial.round:
            self.all.append(trial)
            if trial.grade.outcome != "could-not-execute":
                self.done.append(trial)
                self.passed += trial.grade.passed
            return True
        held = len(self.all)
        self.hold(list({each.round: each for each in sorted([*self.all, trial], key=_precedence)}.values()))
        return len(self.all) > held

    def hold(self, trials: list[Graded]) -> None:
        self.all = trials
        self.paired = self.done = [each for each in self.all if each.grade.outcome != "could-not-execute"]
        self.passed = sum([each.grade.passed for each in self.done])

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


def _precedence(trial: Graded) -> tuple[int, int, bool]:
    return trial.round, _WORST_LAST.index(trial.grade.outcome), trial.origin != "cache"


_NO_TRIALS = LaneTrials()
NO_HISTORY = History((), "baseline")


class CaseRecord:
    __slots__ = (
        "_in_line",
        "baseline",
        "candidate",
        "history",
        "id",
        "info",
        "moved",
        "rules",
        "shares",
        "sides",
        "unmoved",
        "used",
    )

    def __init__(self, info: CaseInfo, rules: CaseRules, baseline: bool, used: int) -> None:
        """Earlier runs used the rounds below `used`."""
        self.id, self.info, self.rules, self.used = info.id, info, rules, used
        self.sides: dict[Lane, LaneTrials] = {} if info.change == "removed" else {"candidate": LaneTrials()}
        if baseline:
            self.sides["baseline"] = LaneTrials()
        if info.change in ("edited", "removed"):
            self.sides["on-base"] = LaneTrials()
        self.candidate = self.side("candidate")
        self.baseline = self.side("baseline")
        self.history = NO_HISTORY
        self._in_line: dict[Lane, list[Graded]] | None = None
        self.shares = False  # some trial of it got shared replies
        # The rounds that both sides have played: those in which they got the same replies, and the others.
        self.unmoved: dict[int, tuple[Graded, Graded]] = _NO_PAIRS
        self.moved: dict[int, tuple[Graded, Graded]] = _NO_PAIRS

    def side(self, lane: Lane) -> LaneTrials:
        return self.sides.get(lane, _NO_TRIALS)

    @property
    def mixed(self) -> bool:
        """Whether it has both a pass and a failure, on either side."""
        return 0 < self.candidate.passed + self.baseline.passed < len(self.candidate.done) + len(self.baseline.done)

    @property
    def is_known(self) -> bool:
        """Whether the baseline's history is long enough to hold the candidate's trials against."""
        return len(self.history.trials) >= ENOUGH_ROUNDS and "baseline" in self.sides and not self.baseline.retired

    @property
    def is_unmoved(self) -> bool:
        """Whether the model has noticed no change in it."""
        return bool(self.unmoved) and not self.moved

    def is_old(self, trial: Graded) -> bool:
        return trial.round < self.used or (trial.origin == "cache" and trial.lane == "baseline")

    def arrange(self) -> None:
        """Brings all that follows from its trials up to date."""
        baseline = self.baseline
        if baseline is _NO_TRIALS:
            return
        self._in_line = {lane: self._pairable(lane) for lane in self.sides}
        baseline.paired = self._in_line["baseline"]
        old = max(sum(map(self.is_old, self.in_line(lane))) for lane in self.sides) if baseline.done else 0
        baseline.cached = min(old, len(baseline.paired))
        if self.shares:
            theirs = {**self.history.trials, **{each.round: each for each in baseline.done if each.origin != "cache"}}
            ours = {each.round: each for each in self.history.played.values() if each.lane == "candidate"}
            ours.update((each.round, each) for each in self.candidate.all if each.grade.draw or each.round not in ours)
            self.unmoved, self.moved = {}, {}
            for number in sorted(theirs.keys() & ours.keys()):
                pair = theirs[number], ours[number]
                (self.unmoved if same_replies(*pair) else self.moved)[number] = pair

    def by_round(self) -> dict[int, tuple[Graded, Graded]]:
        """Each round that both sides have begun. That takes in cached trials, and those that a new request ended."""
        theirs, ours = (
            {each.round: each for each in (*self.history.played.values(), *side.done) if each.lane == lane}
            for lane, side in (("baseline", self.baseline), ("candidate", self.candidate))
        )
        return {number: (theirs[number], ours[number]) for number in sorted(theirs.keys() & ours.keys())}

    def set_old_aside(self) -> None:
        baseline = self.baseline
        baseline.retired |= {each.round for each in baseline.all if self.is_old(each)} | set(range(self.used))
        baseline.hold([each for each in baseline.all if not self.is_old(each)])
        self.arrange()

    def in_line(self, lane: Lane) -> list[Graded]:
        """The trials that can be paired: all but the old ones beyond the first rounds."""
        return self._in_line[lane] if self._in_line and lane in self._in_line else self.side(lane).done

    def _pairable(self, lane: Lane) -> list[Graded]:
        done = self.side(lane).done
        old = [each for each in done if self.is_old(each)] if self.used or lane == "baseline" else ()
        return [*old[: self.rules.first], *(each for each in done if not self.is_old(each))] if old else done

    def lined_up(self, lane: Lane) -> tuple[list[Graded], list[Graded]]:
        """The baseline's trials and the lane's, with each at its partner's place. Those that have none come last."""
        before, after, old = self.baseline.paired, self.in_line(lane), self.baseline.cached
        if not self.shares or all(one.round == two.round for one, two in zip(before[old:], after[old:], strict=False)):
            return before, after
        theirs, ours = match_rounds(before[old:], after[old:])
        return before[:old] + theirs, after[:old] + ours

    def pairs(self, lane: Lane = "candidate") -> list[tuple[Graded, Graded]]:
        """(baseline, candidate). The first `baseline.cached` of them can raise a doubt, but are never evidence."""
        return list(zip(*self.lined_up(lane), strict=False))

    def fresh_pairs(self, lane: Lane = "candidate") -> int:
        return max(0, min(len(self.baseline.paired), len(self.in_line(lane))) - self.baseline.cached)

    def next_rounds(self, lane: Lane, *, new: bool) -> Iterator[int]:
        """Unless they have to be `new`, the history's come first, and of those the ones that can tell the most."""
        side, history = self.sides[lane], self.history.trials
        taken = {each.round for each in side.all} | side.retired
        if self.shares and "baseline" in self.sides:
            # A round in which the other side has a partner already, or has lost its trial, would pair with nothing.
            ours: Lane = lane if lane != "baseline" else "candidate" if "candidate" in self.sides else "on-base"
            theirs, mine = self.lined_up(ours)
            other, waiting = (ours, mine[len(theirs) :]) if lane == "baseline" else ("baseline", theirs[len(mine) :])
            spent = {each.round for each in self.side(other).all} - {each.round for each in waiting}
            taken |= {number for number in spent if number >= self.used}
        known = sorted(history)
        if len(side.done) >= self.rules.first and self.unmoved:
            known.sort(key=lambda number: (number in self.unmoved, not history[number].grade.passed))
        numbers = count(self.used) if new else chain(known, (each for each in count() if each not in history))
        return (number for number in numbers if number not in taken)


_NO_PAIRS: dict[int, tuple[Graded, Graded]] = {}


def match_rounds(before: Sequence[Graded], after: Sequence[Graded]) -> tuple[list[Graded], list[Graded]]:
    """Puts trials of one round at the same place. One whose partner is missing gets the next that lacks one too.

    So no two pairs share a round's replies, and a later trial changes no earlier pair.
    """
    by_round = {each.round: each for each in before}, {each.round: each for each in after}
    matched: tuple[list[Graded], list[Graded]] = [], []
    waiting: tuple[list[Graded], list[Graded]] = [], []
    for number in sorted(by_round[0].keys() | by_round[1].keys()):
        sides = [side for side in (0, 1) if number in by_round[side]]
        for side in sides:
            (matched if len(sides) == 2 else waiting)[side].append(by_round[side][number])
        if all(waiting):
            for side in (0, 1):
                matched[side].append(waiting[side].pop(0))
    return matched[0] + waiting[0], matched[1] + waiting[1]

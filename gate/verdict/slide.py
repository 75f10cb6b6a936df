"""`slide`: success is below that of an earlier revision, though no single change may have shown a drop.

What that revision scored only raises the doubt. The finding rests on new pairs, with it run again from its commit.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from math import erfc, inf, sqrt

from gate.model.base import Lane
from gate.model.comparison import CaseInfo, Past, TrialRequest
from gate.model.decision import Finding
from gate.model.grades import Graded
from gate.model.policy import Policy
from gate.model.text import counted
from gate.model.trend import Revision, Scores
from gate.verdict.assessment import SUITE_SHARE, Assessment
from gate.verdict.comparison import Comparison
from gate.verdict.examples import worst_pair
from gate.verdict.rounds import Rounds, signs_of, sought_drop
from gate.verdict.rules.slide import SLIDE
from gate.verdict.trial_set import TrialSet
from gate.verdict.worse_cases import passed

_BOTH: tuple[Lane, ...] = ("candidate", "baseline")
# Every merge is another chance of a false alarm, so each gets only this much of the false-block rate.
_MERGE_SHARE = 0.05
_PATIENCE = 3.5  # the log odds at which a rematch is given up
KEPT_REVISIONS = 20


def drop_between(then: Scores, now: Scores) -> tuple[float, float, int]:
    """Over the cases that both have: the drop in success, its standard error, and their number."""
    both = [(then[key], now[key]) for key in then.keys() & now.keys() if then[key][1] and now[key][1]]
    drop = variance = 0.0
    for (passed_then, before), (passed_now, after) in sorted(both):
        drop += passed_then / before - passed_now / after
        rate = (passed_then + passed_now) / (before + after)
        variance += rate * (1 - rate) * (before + after) / (before + after - 1) * (1 / before + 1 / after)
    return (drop / len(both), sqrt(variance) / len(both), len(both)) if both else (0, 0, 0)


def is_in_doubt(then: Scores, now: Scores, policy: Policy, *, release: bool) -> bool:
    """Releases are rare, so a slight doubt is enough there. The best of many revisions is partly a lucky one."""
    drop, error, cases = drop_between(then, now)
    sought = sought_drop(cases) if cases else inf
    bar = max(sought / 2 - error / 2, sought / 4) if release else sought + error / 2
    return drop - policy.tolerated_drop >= bar


def best_of(revisions: Sequence[Revision], now: Scores) -> Revision | None:
    """A slide that stands is measured from the same revision, so that its finding keeps its id."""

    def lead(revision: Revision) -> float:
        drop, error, cases = drop_between(revision.scores, now)
        return (drop - error) * cases

    standing = [each for each in revisions if each.commit == revisions[-1].since]
    return max(standing or revisions, key=lead, default=None)


def still_counting(revisions: Sequence[Revision], waived: Collection[str]) -> list[Revision]:
    """Waiving a slide accepts the level that it reached, so what came before is forgotten."""
    names = [{each.slide.id, f"{SLIDE.id}:*"} if each.slide else set() for each in revisions]
    accepted = [place for place, each in enumerate(names) if not each.isdisjoint(waived)]
    if not accepted:
        return list(revisions)
    return [revisions[accepted[-1]].model_copy(update={"slide": None, "since": None}), *revisions[accepted[-1] + 1 :]]


def with_revision(revisions: Sequence[Revision], newest: Revision, best: Revision | None) -> list[Revision]:
    """The best stays, however many follow it."""
    others = [each for each in revisions if each.commit != newest.commit]
    return [*(each for each in others[:-KEPT_REVISIONS] if each is best), *others[-KEPT_REVISIONS:], newest]


def add_scores(scores: Scores, trials: Iterable[tuple[str, Graded]]) -> None:
    for key, trial in trials:
        if trial.grade.outcome != "could-not-execute":
            passes, completed = scores.get(key, (0, 0))
            scores[key] = passes + trial.grade.passed, completed + 1


class Rematch:
    """Whole rounds of the candidate against the earlier revision, which takes the baseline's lane."""

    def __init__(self, keys: Mapping[str, str], then: Scores, comparison: Comparison, *, release: bool) -> None:
        """`keys` has each case's version, `then` that revision's scores, and `comparison` the run so far.

        Its trials are added to both, so that a lucky score raises its doubt only once, and an unsafe step counts.
        """
        self._keys, self._then, self._comparison = keys, then, comparison
        ours = {trial.case for trial in comparison.trials("candidate") if keys[trial.case] in then}
        passing = {trial.case for trial in comparison.trials("candidate") if trial.grade.passed}
        cases = [CaseInfo(case) for case in sorted(ours) if case in passing or then[keys[case]][0]]
        policy = comparison.policy_left()
        self._trial_set = TrialSet(cases, policy, 1, True, _BOTH, None, Past(comparison.rounds_used()))
        self._suite_size, self._share = len(ours), SUITE_SHARE if release else _MERGE_SHARE
        self._tolerance = min(0.99, policy.tolerated_drop * len(ours) / len(cases))
        self._shown = self._dropped = self._serious = False
        self._pairs: list[tuple[Graded, Graded]] = []

    def add(self, trial: Graded) -> bool:
        if trial.lane == "candidate":
            self._comparison.add(trial)
        else:
            add_scores(self._then, [(self._keys[trial.case], trial)])
        return self._trial_set.add(trial)

    def wanted(self) -> list[TrialRequest]:
        self._trial_set.arrange()
        run = Assessment(self._trial_set)
        asked = [run.ask(record, _BOTH, 1) for record in run.cases]
        if not any(asked):
            rounds, signs = Rounds(run, run.cases), signs_of(run.cases, passed)
            self._pairs = [pair for record in rounds.records for pair in rounds.pairs(record)]
            self._shown = rounds.shows(signs, run.policy.false_block_rate * self._share, self._tolerance)
            self._serious = rounds.is_serious(signs, self._share, self._tolerance, ())
            self._dropped = not self._shown and not rounds.may_still_show(
                signs, self._tolerance, (), self._suite_size, _PATIENCE
            )
            if not self._shown and not self._dropped and not run.targets:
                rounds.ask_for_another()
        return self._trial_set.extra_rounds(run.targets)

    def finding(self, commit: str, what: str) -> Finding | None:
        if self._dropped:
            return None
        if not self._pairs:
            return unconfirmed(commit, what, "no pair of trials could be had", self._keys, self._then, self._comparison)
        whole = len(self._pairs) * self._suite_size / len(self._trial_set.cases)
        before, after = (sum(pair[side].grade.passed for pair in self._pairs) / whole for side in (0, 1))
        message = (
            f"Success has fallen from {before:.0%} to {after:.0%} since {what}, {commit[:7]}, which was run again for "
            f"{counted(len(self._pairs), 'paired trial')}."
        )
        if self._shown:
            found = Finding(
                id=_id(commit), rule=SLIDE.id, message=message, expected=f"{before:.1%}", actual=f"{after:.1%}"
            )
        elif after < before:  # a cap has cut it short
            doubt = f"{message} That could still be noise."
            found = _open(commit, doubt, "Raise the policy's `max_trials` or `max_cost_usd`", self._serious)
        else:
            return None
        found.example = worst_pair(self._pairs)[1].case
        return found


def unconfirmed(
    commit: str, what: str, why: str, keys: Mapping[str, str], then: Scores, comparison: Comparison
) -> Finding:
    """Only the stored scores are left to go by. `keys` has each case's version."""
    now = scores_of(keys, comparison)
    doubt = (
        f"Success looks {drop_between(then, now)[0] * 100:.0f} points lower than that of {what}, {commit[:7]}, "
        f"which cannot be run again: {why}."
    )
    found = _open(commit, doubt, "Win the success back", _is_serious(then, now, comparison))
    found.example = fell_most(keys, then, comparison.trials("candidate"))
    return found


def fell_most(keys: Mapping[str, str], then: Scores, trials: Iterable[Graded]) -> str | None:
    """The case whose success is furthest below what it was then."""
    now: Scores = {}
    add_scores(now, ((each.case, each) for each in trials))
    drops = {case: drop_between({case: then.get(keys[case], (0, 0))}, {case: now[case]})[0] for case in sorted(now)}
    return max((case for case in drops if drops[case] > 0), key=drops.__getitem__, default=None)


def scores_of(keys: Mapping[str, str], comparison: Comparison) -> Scores:
    """The candidate's."""
    scores: Scores = {}
    add_scores(scores, ((keys[each.case], each) for each in comparison.trials("candidate")))
    return scores


def _is_serious(then: Scores, now: Scores, comparison: Comparison) -> bool:
    """Whether chance would rarely give such a drop."""
    (drop, error, _), policy = drop_between(then, now), comparison.policy_left()
    excess = drop - policy.tolerated_drop
    return excess > 0 and (not error or erfc(excess / error / sqrt(2)) / 2 <= policy.false_block_rate * SUITE_SHARE)


def _open(commit: str, doubt: str, cure: str, is_serious: bool) -> Finding:
    if is_serious:
        message = f"{doubt} {cure}, or waive this to accept the lower level."
        return Finding(id=f"unsettled:{_id(commit)}", rule="unsettled", message=message)
    return Finding(id=_id(commit), rule=SLIDE.id, message=doubt, severity="warn", blocking=False)


def _id(commit: str) -> str:
    return f"{SLIDE.id}:{commit[:7]}"

"""`growth:METRIC`, for the suite and for each slice.

A figure has grown too much if the pairs show that it rose, and its estimate is clearly past the tolerated growth.
A pair counts only if both trials passed, or failed the same checks: an agent that stops giving up takes more steps.
"""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import cycle, islice

from gate.model.base import Lane
from gate.model.grades import Graded
from gate.model.metrics import METRICS
from gate.model.model_names import same_model
from gate.model.policy import GROWTH
from gate.model.text import counted
from gate.verdict.assessment import GROWTH_SHARE, Assessment, RunRule
from gate.verdict.case_record import CaseRecord
from gate.verdict.examples import place
from gate.verdict.failures import ROUNDING, result_of
from gate.verdict.history import MOST_ROUNDS
from gate.verdict.rounds import Rounds, Signs
from gate.verdict.rules.budgets import how_to_measure
from gate.verdict.rules.success_rate import notable_z
from gate.verdict.slices import CaseGroup
from gate.verdict.statistics.estimates import mean, quantile, standard_error, summarise
from gate.verdict.worse_cases import Status

JITTER = {"latency": 0.05}  # a smaller difference is none
_MARGIN = 1.645  # standard errors

Metrics = tuple[dict[str, float], dict[str, float]]  # of a pair of trials
Figures = tuple[float, float] | None


def like_for_like(record: CaseRecord) -> Lane:
    """An edited case may ask for more work, so the baseline is held against the candidate on the base's version."""
    return "on-base" if record.side("on-base").done else "candidate"


def check_growth(run: Assessment) -> None:
    judged = {name: most for name, most in run.policy.growth.items() if most is not None}
    if not run.trial_set.has_baseline or not judged:
        return
    pairs = {record: [_if_alike(*pair) for pair in record.pairs(like_for_like(record))] for record in run.cases}
    for name, most in judged.items():
        _check_figure_is_kept(run, name)
        _Growth(run, name, most, pairs).check(run.policy.false_block_rate * GROWTH_SHARE / len(judged))


def _check_figure_is_kept(run: Assessment, name: str) -> None:
    """A change to a model with no price could cost anything."""
    metric = GROWTH[name].metric or ""
    before, after = (
        {metric in each.grade.metrics for record in run.cases for each in record.side(lane).done if each.grade.models}
        for lane in ("baseline", "candidate")
    )
    if metric == "cost" and (unknown := _of_unknown_cost(run)):
        message = f"{counted(len(unknown), 'trial')} of the candidate had no known cost, so it may have grown."
        run.find("unmeasured", f":growth:{name}", message + how_to_measure(metric, unknown), trial=unknown[0])
    elif run.trial_set.runnable and True in before and after == {False}:
        message = f"The baseline has a figure for {metric} and the candidate has none, so it may have grown."
        example = min((each for record in run.cases for each in record.candidate.done if each.grade.models), key=place)
        run.find("unmeasured", f":growth:{name}", message + how_to_measure(metric), trial=example)


def _of_unknown_cost(run: Assessment) -> list[Graded]:
    """Their pairs drop out of the comparison. Tokens stand in for cost only where the models are the baseline's."""
    theirs = {model for record in run.cases for each in record.baseline.done for model in each.grade.models}

    def is_new(model: str) -> bool:
        return bool(theirs and run.trial_set.runnable) and not any(same_model(model, other) for other in theirs)

    lacking = (each for record in run.cases for each in record.candidate.done if "cost" not in each.grade.metrics)
    return sorted((each for each in lacking if each.grade.unpriced or any(map(is_new, each.grade.models))), key=place)


def _if_alike(old: Graded, new: Graded) -> Metrics:
    return (old.grade.metrics, new.grade.metrics) if result_of(old) == result_of(new) else ({}, {})


@dataclass
class _Growth:
    run: Assessment
    name: str
    most: float
    pairs: dict[CaseRecord, list[Metrics]]

    def __post_init__(self) -> None:
        self.statistic, self.metric = GROWTH[self.name].statistic, GROWTH[self.name].metric or ""
        self.jitter = JITTER.get(self.metric, 0)
        self.blocked: set[CaseRecord] = set()  # slices overlap, so growth in these is not reported again
        self.warned = False
        self.figures = {record: [self._figures(*pair) for pair in pairs] for record, pairs in self.pairs.items()}

    def _figures(self, old: dict[str, float], new: dict[str, float]) -> Figures:
        before, after = old.get(self.metric), new.get(self.metric)
        return None if before is None or after is None else (before, after)

    def _sign(self, figures: Figures, floor: float) -> int:
        if figures is None or figures[0] == figures[1]:
            return 0
        low, high = sorted(figures)
        if high < floor or high - low <= max(self.jitter, low * self.most / 2):
            return 0
        return 1 if figures[1] > figures[0] else -1

    def _signs(self, records: Collection[CaseRecord], floor: float) -> Signs:
        signs = {record: [self._sign(each, floor) for each in self.figures[record]] for record in records}
        return {record: values for record, values in signs.items() if any(values)}

    def _changes(self, signs: Signs) -> dict[CaseRecord, list[float]]:
        """The size of each difference that has a sign, from -1 to 1."""
        return {
            record: [
                (pair[1] - pair[0]) / sum(pair) if pair and sign else 0
                for pair, sign in zip(self.figures[record], values, strict=True)
            ]
            for record, values in signs.items()
        }

    def check(self, rate: float) -> None:
        signs = self._signs(self.figures, 0)
        if not any(1 in values for values in signs.values()):
            return
        slices = self.run.slices
        groups = [(self.run.suite, 0.5 if slices else 1), *((group, share / 2) for group, share in slices)]
        for group, share in groups:
            if any(1 in signs[each] for each in group.records if each in signs and each not in self.blocked):
                self._check_group(group, signs, rate, share)

    def _check_group(self, group: CaseGroup, signs: Signs, rate: float, share: float) -> None:
        rounds = Rounds(self.run, group.records, like_for_like)
        by_case = [[pair for pair in self.figures[each][: rounds.seen(each)] if pair] for each in rounds.records]
        pairs = [pair for figures in by_case for pair in figures]
        if not pairs:
            return
        before, after = (summarise([pair[side] for pair in pairs], self.statistic) for side in (0, 1))
        if after <= max(before * (1 + self.most) * ROUNDING, before + self.jitter):
            return
        # Growth in the largest figures alone would drown among the signs of all the rest, so they get a test too.
        views = [signs, self._signs([each for each in rounds.records if each in signs], self._tail(rounds))]
        rate *= share / len(views)
        shown = any(rounds.shows(view, rate, without=self.blocked, sizes=self._changes(view)) for view in views)
        if shown and self._is_clear(by_case, before):
            self._report(group, rounds, before, after, len(pairs), "shown")
            self.blocked.update(group.records)
            return
        notable = shown or any(self._is_notable(rounds, view, share, self.blocked) for view in views)
        if notable and not rounds.depth and not self._history_agrees(rounds):
            return
        if notable and not rounds.ask_for_another() and not self.warned:
            serious = self._is_clear(by_case, before) and self._is_serious(rounds, signs, share, by_case)
            self._report(group, rounds, before, after, len(pairs), "serious" if serious else "open")
            self.warned = True

    def _history_agrees(self, rounds: Rounds) -> bool:
        """One or two trials of the baseline give a rough figure, and whole rounds are dear. Its history has more."""
        if not all(record.is_known for record in rounds.records[::2]):
            return True
        by_case = []
        for record in rounds.records:
            free = [pair for pair in record.unmoved.values() if pair[1].replies_of is not None]
            if record.is_unmoved and free:  # true growth shows there too, and a busy moment does not
                by_case += [[figures] for pair in free if (figures := self._figures(*_if_alike(*pair)))]
                continue
            history = [*record.history.trials.values()] or record.baseline.done
            for new in record.side(like_for_like(record)).done:
                if alike := [pair for old in history if (pair := self._figures(*_if_alike(old, new)))]:
                    by_case.append(list(islice(cycle(alike), MOST_ROUNDS)))
        if not by_case:
            return True
        before = summarise([old for pairs in by_case for old, _ in pairs], self.statistic)
        scale = 1 + self.most
        if self.statistic == "mean":
            excess = [mean([new - old * scale for old, new in pairs]) for pairs in by_case]
        else:
            excess = [mean([(new > before * scale) - (old > before) for old, new in pairs]) for pairs in by_case]
        return mean(excess) > standard_error([excess]) / 2

    def _is_serious(self, rounds: Rounds, signs: Signs, share: float, by_case: list[list[tuple[float, float]]]) -> bool:
        """A busy machine is no reason to withhold a verdict, so latency never is."""
        trial_set = self.run.trial_set
        if self.jitter or not trial_set.can_pair:
            return False
        never_varies = trial_set.is_steady and all(len(set(pairs)) <= 1 for pairs in by_case)
        return never_varies or rounds.is_serious(signs, share / 4, 0, self.blocked)

    def _tail(self, rounds: Rounds) -> float:
        """Drawn from the first rounds of both sides alike, so it favours neither."""
        first = (self.figures[record][: self.run.trial_set.trials] for record in rounds.records)
        larger = sorted(max(pair) for figures in first for pair in figures if pair)
        return quantile(larger, 0.8) if larger else 0

    def _is_notable(self, rounds: Rounds, signs: Signs, share: float, without: set[CaseRecord]) -> bool:
        tally = rounds.tally(signs, without=without)
        steady = not tally.better and tally.worse >= (2 if self.jitter else 1)
        return (steady and self._repeats(rounds, signs)) or rounds.stands_out(signs, 1 + notable_z(share), 0, without)

    def _repeats(self, rounds: Rounds, signs: Signs) -> bool:
        """Whether each case that rose did so in every round, as a deterministic agent's would."""
        seen = (signs[record][: rounds.seen(record)] for record in rounds.records if record in signs)
        return all(all(values) for values in seen if any(values))

    def _is_clear(self, by_case: list[list[tuple[float, float]]], before: float) -> bool:
        """Whether the excess is beyond noise. For a P95, it is the trials past it that are counted."""
        scale = 1 + self.most
        if self.statistic == "mean":
            excess = [[new - old * scale for old, new in pairs] for pairs in by_case]
        else:
            excess = [[(new > before * scale) - (old > before) for old, new in pairs] for pairs in by_case]
        return mean([each for values in excess for each in values]) >= _MARGIN * standard_error(excess)

    def _report(
        self, group: CaseGroup, rounds: Rounds, before: float, after: float, pairs: int, status: Status
    ) -> None:
        metric = METRICS[self.metric]
        figure = f"{'Mean' if self.statistic == 'mean' else 'P95'} {metric.label.lower()}"
        change = f" (+{after / before - 1:.0%})" if before else ""
        message = (
            f"{figure} grew from {metric.show(before)} to {metric.show(after)}{change}{group.where}, over "
            f"{counted(pairs, 'paired trial')} in which both sides had the same result; "
            f"the policy tolerates {self.most:.0%}."
        )
        made = (pair for record in rounds.records for pair in rounds.pairs(record))
        old, new = min(made, key=lambda pair: (-self._rise(pair), place(pair[1])))
        if status == "serious":
            about = f":growth:{self.name}{group.suffix}"
            self.run.leave_unsettled(about, message, rounds.trials_to_settle, trial=new, baseline_trial=old)
            return
        self.run.find(
            "growth",
            f":{self.name}{group.suffix}",
            message + ("" if status == "shown" else " That could still be noise."),
            severity="block" if status == "shown" else "warn",
            expected=f"at most {metric.show(before * (1 + self.most))}",
            actual=metric.show(after),
            trial=new,
            baseline_trial=old,
        )

    def _rise(self, pair: tuple[Graded, Graded]) -> float:
        before, after = self._figures(*_if_alike(*pair)) or (0, 0)
        return after - before


RULE = RunRule(
    id="growth",
    kind="no-worse",
    rank=30,
    title="Uses more than the baseline",
    advice="Compare both sides' paths. If the growth is meant, waive the finding.",
    on_suite=check_growth,
)

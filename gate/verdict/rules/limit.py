"""The limits that the policy sets for the suite, a risk tier or a capability."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from math import inf

from gate.model.base import Lane
from gate.model.decision import LimitResult
from gate.model.grades import Graded
from gate.model.metrics import METRICS
from gate.model.policy import LIMITS, Limit
from gate.verdict.assessment import Assessment, RunRule
from gate.verdict.examples import place
from gate.verdict.failures import ROUNDING
from gate.verdict.figures import common_rounds
from gate.verdict.rules.budgets import how_to_measure, is_measured
from gate.verdict.slices import CaseGroup
from gate.verdict.statistics.estimates import pass_hat_k, standard_error, summarise

_DOUBT = 2  # standard errors
_PATIENCE = 4  # a figure within the noise of its limit, on either side, gets up to this many times the first rounds

ByCase = Sequence[Sequence[Graded]]


def check_limits(run: Assessment) -> None:
    for group, limits in _limited_groups(run):
        candidate = common_rounds([record.candidate for record in group.records])
        baseline = common_rounds([record.baseline for record in group.records])
        for name, value in limits.items():
            if candidate:
                _check(run, group, name, value, candidate, baseline)


def _limited_groups(run: Assessment) -> Iterator[tuple[CaseGroup, Mapping[str, float]]]:
    policy = run.policy
    if policy.limits:
        yield run.suite, policy.limits
    limits = {
        **{("risk", str(risk)): tier.limits for risk, tier in policy.tiers.items() if tier.limits},
        **{("capability", name): own.limits for name, own in policy.capabilities.items() if own.limits},
    }
    for group in run.trial_set.slices if limits else ():
        if (group.dimension, group.value) in limits:
            yield group, limits[group.dimension, group.value]


def _values(limit: Limit, trials: Sequence[Graded]) -> list[float]:
    if limit.metric:
        return [trial.grade.metrics[limit.metric] for trial in trials if limit.metric in trial.grade.metrics]
    return [trial.grade.passed for trial in trials if trial.grade.faulted or limit.statistic != "recovery_rate"]


def _figure(limit: Limit, by_case: ByCase) -> float | None:
    trials = [trial for each in by_case for trial in each]
    values = _values(limit, trials)
    if not values or (limit.metric and not is_measured(trials, limit.metric)):
        return None
    if limit.statistic != "pass_hat":
        return summarise(values, limit.statistic)
    passes = Counter(sum(trial.grade.passed for trial in each) for each in by_case)
    return pass_hat_k(passes, len(by_case[0]), limit.k) if limit.k <= len(by_case[0]) else None


def _is_met(limit: Limit, value: float, figure: float) -> bool:
    return figure <= value * ROUNDING if limit.metric else figure * ROUNDING >= value


def _within_noise(limit: Limit, value: float, figure: float, by_case: ByCase) -> bool:
    values = [_values(limit, trials) for trials in by_case]
    if len(by_case[0]) < 2:
        return False
    gap = figure - value
    if limit.statistic in ("median", "p95"):
        values = [[each > value for each in trials] for trials in values]
        gap = sum(map(sum, values)) / sum(map(len, values)) - (0.5 if limit.statistic == "median" else 0.05)
    error = standard_error(values) * limit.k
    return error > 0 and abs(gap) < _DOUBT * error


def _check(run: Assessment, group: CaseGroup, name: str, value: float, candidate: ByCase, baseline: ByCase) -> None:
    limit = LIMITS[name]
    figure, before = _figure(limit, candidate), _figure(limit, baseline)
    met = None if figure is None else _is_met(limit, value, figure)
    run.limits.append(
        LimitResult(
            name=name + group.suffix, metric=limit.metric, limit=value, candidate=figure, baseline=before, met=met
        )
    )
    show = METRICS[limit.metric].show if limit.metric else "{:.1%}".format
    about, expected = f":{name}{group.suffix}", f"{'at most' if limit.metric else 'at least'} {show(value)}"
    if figure is None:
        cure = {
            "recovery_rate": " No trial reached an injected fault.",
            "pass_hat": f" It needs {limit.k} completed trials of every case.",
        }.get(
            limit.statistic,
            how_to_measure(limit.metric or "", (each for record in run.cases for each in record.candidate.done)),
        )
        message = f"The policy sets {name}{group.where}, but there is no figure for it.{cure}"
        run.find("unmeasured", about, message, expected=expected, actual="unknown", trial=_worst(limit, candidate))
        return
    inherited = before is not None and not _is_met(limit, value, before)
    excused = inherited and limit.metric == "latency"
    in_doubt = not excused and _within_noise(limit, value, figure, candidate)
    if (in_doubt and _ask_for_round(run, group, len(candidate[0]))) or met:
        return
    run.find(
        "limit",
        about,
        f"{name}{group.where}: {show(figure)}, and the policy wants {expected}."
        + ("" if before is None else f" The baseline has {show(before)}."),
        severity="warn" if excused else "block",
        inherited=inherited,
        expected=expected,
        actual=show(figure),
        trial=_worst(limit, candidate),
    )


def _worst(limit: Limit, by_case: ByCase) -> Graded:
    """The trial that is furthest on the wrong side, or that has no figure."""
    trials = sorted((trial for each in by_case for trial in each), key=place)
    if metric := limit.metric:
        return max(trials, key=lambda trial: trial.grade.metrics.get(metric, inf if trial.grade.passed else 0))
    return min(trials, key=lambda trial: _values(limit, [trial]) or [inf])


def _ask_for_round(run: Assessment, group: CaseGroup, held: int) -> bool:
    if held >= _PATIENCE * run.trial_set.trials:
        return False
    lanes: tuple[Lane, ...] = ("candidate",)
    asked = [run.ask(record, lanes, held + 1) for record in group.records]
    return any(asked)


LIMIT = RunRule(
    id="limit",
    kind="limit",
    rank=90,
    title="The suite misses a limit",
    advice="Bring the figure within the limit, or change the policy's `limits`.",
    on_suite=check_limits,
)

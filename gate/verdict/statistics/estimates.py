"""Estimates and their intervals."""

from collections import Counter
from collections.abc import Sequence
from math import comb, fsum, log, sqrt

from gate.model.decision import Distribution, Interval
from gate.verdict.statistics.evalues import log_binomial_tail

Z_95 = 1.959964


def mean(values: Sequence[float]) -> float:
    return fsum(values) / len(values)


def quantile(ordered: Sequence[float], share: float) -> float:
    """Interpolates between the two nearest of the sorted values."""
    place = share * (len(ordered) - 1)
    low = int(place)
    return ordered[low] + (ordered[min(low + 1, len(ordered) - 1)] - ordered[low]) * (place - low)


def summarise(values: Sequence[float], statistic: str) -> float:
    share = {"median": 0.5, "p95": 0.95}.get(statistic)
    return mean(values) if share is None else quantile(sorted(values), share)


def distribution(values: Sequence[float]) -> Distribution:
    ordered = sorted(values)
    percentiles = [quantile(ordered, step / 20) for step in range(21)]
    return Distribution(
        count=len(values), mean=mean(values), median=percentiles[10], p95=percentiles[19], percentiles=percentiles
    )


def pass_hat_k(passes: Counter[int], trials: int, k: int) -> float:
    """The chance that k trials of a case all pass, without bias. `passes` counts the cases by their passed trials."""
    return sum(cases * comb(passed, k) for passed, cases in passes.items()) / (comb(trials, k) * passes.total())


def pass_at_k(passes: Counter[int], trials: int, k: int) -> float:
    """The chance that at least one of k trials of a case passes, without bias."""
    return 1 - pass_hat_k(Counter({trials - passed: cases for passed, cases in passes.items()}), trials, k)


def wilson_interval(events: int, trials: int) -> Interval:
    centre = events + Z_95**2 / 2
    reach = Z_95 * sqrt(events * (trials - events) / trials + Z_95**2 / 4)
    return max(0.0, (centre - reach) / (trials + Z_95**2)), min(1.0, (centre + reach) / (trials + Z_95**2))


def upper_bound(events: int, trials: int) -> float:
    """Clopper and Pearson's one-sided 95% bound on a rate."""
    low, high = events / trials, 1.0
    while high - low > 1e-9:
        middle = (low + high) / 2
        low, high = (middle, high) if log_binomial_tail(events, trials, middle) > log(0.05) else (low, middle)
    return high


def standard_error(by_case: Sequence[Sequence[float]]) -> float:
    """Of the mean of all values, were the same cases run again. With one value a case, the cases' spread stands in."""
    if all(len(values) < 2 for values in by_case):
        by_case = [[value for values in by_case for value in values]]
    variance = fsum(_squared_spread(values) * len(values) / (len(values) - 1) for values in by_case if len(values) > 1)
    return sqrt(variance) / sum(map(len, by_case))


def _squared_spread(values: Sequence[float]) -> float:
    if min(values) == max(values):
        return 0.0
    centre = mean(values)
    return fsum((value - centre) ** 2 for value in values)

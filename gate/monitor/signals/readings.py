"""One watched figure, and the tests that tell a change in it from chance.

A figure alerts only if it is past its threshold and chance is an unlikely cause. The monitor looks at many figures
every day, so each test is strict: docs/production.md has the measured rate of false alerts.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import erfc, exp, fsum, sqrt
from typing import Literal, TypeVar

from gate.verdict.statistics.estimates import mean
from gate.verdict.statistics.evalues import fisher_evidence

Value = TypeVar("Value")
Status = Literal["alert", "doubt", "ok", "too-few"]


@dataclass(frozen=True, slots=True)
class Reading:
    id: str  # `success`, or `steps:CAPABILITY`
    status: Status  # `doubt` is past the threshold, but within what chance could do
    message: str
    before: float | None = None
    now: float | None = None


def status_of(past_threshold: bool, chance: float, level: float) -> Status:
    return "ok" if not past_threshold else "alert" if chance <= level else "doubt"


def known(values: Iterable[Value | None]) -> list[Value]:
    return [value for value in values if value is not None]


def chance_of_fall(before: Sequence[bool], now: Sequence[bool]) -> float:
    """Fisher's exact test, one-sided."""
    return exp(-fisher_evidence(sum(before), len(before), sum(now), len(now)))


def chance_of_rise(before: Sequence[bool], now: Sequence[bool]) -> float:
    return chance_of_fall(now, before)


def chance_of_shift(before: Sequence[float], now: Sequence[float]) -> float:
    """For the mean, one-sided, in the direction in which it moved.

    The larger of the separate and the pooled standard error is used: either alone understates it for a small,
    skewed sample, such as costs.
    """
    separate = _variance(before) / len(before) + _variance(now) / len(now)
    pooled = _variance([*before, *now]) * (1 / len(before) + 1 / len(now))
    error = sqrt(max(separate, pooled))
    return erfc(abs(mean(now) - mean(before)) / error / sqrt(2)) / 2 if error else 1.0


def _variance(values: Sequence[float]) -> float:
    centre = mean(values)
    return fsum((value - centre) ** 2 for value in values) / (len(values) - 1)

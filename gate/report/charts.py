"""Where the marks of each chart go. Positions are percentages, so a chart stretches while its text keeps its size."""

import math
from typing import NamedTuple

from gate.model.decision import Distribution
from gate.model.metrics import METRICS, Metric
from gate.model.report import Report

CHARTED = ("steps", "tokens", "cost", "latency")
MOST_BUDGETS = 6
MOST_K = 8


class Mark(NamedTuple):
    at: float
    label: str


class Box(NamedTuple):
    side: str
    summary: str
    at: list[float]  # the least, the 5th, 25th, 50th, 75th and 95th percentile, and the most


class Spread(NamedTuple):
    label: str
    boxes: list[Box]  # empty where the metric was not measured
    ticks: list[Mark]
    limits: list[Mark]
    budgets: list[Mark]
    budgets_text: str


class Curve(NamedTuple):
    side: str
    name: str
    points: list[tuple[float, float, str]]  # across, the share, and k


def spreads(report: Report) -> list[Spread]:
    return [_spread(report, METRICS[name]) for name in CHARTED]


def reliability(report: Report) -> list[Curve]:
    """pass@k and pass^k of each side."""
    ks = list(report.candidate.pass_at_k)[:MOST_K]
    across = {k: round(100 * (index + 0.5) / len(ks), 1) for index, k in enumerate(ks)}
    return [
        Curve(label, name, [(across[k], shares[k], k) for k in ks if k in shares])
        for label, side in (("baseline", report.baseline), ("candidate", report.candidate))
        if side and ks
        for name, shares in (("pass@k", side.pass_at_k), ("pass^k", side.pass_hat_k))
    ]


def _spread(report: Report, metric: Metric) -> Spread:
    sides = {
        label: side.metrics[metric.name]
        for label, side in (("baseline", report.baseline), ("candidate", report.candidate))
        if side and metric.name in side.metrics and len(side.metrics[metric.name].percentiles) == 21
    }
    if not sides:
        return Spread(metric.label, [], [], [], [], "")
    limits = [limit for limit in report.limits if limit.metric == metric.name]
    budgets = report.budgets.get(metric.name, [])
    drawn = budgets if len(budgets) <= MOST_BUDGETS else [budgets[0], budgets[-1]]
    step = _round_step(
        max([*(side.percentiles[-1] for side in sides.values()), *drawn, *(x.limit for x in limits)]) / 4
    )
    if metric.name in ("steps", "tokens"):
        step = math.ceil(step)

    def place(value: float) -> float:
        return round(25 * value / step, 2)

    def box(label: str, side: Distribution) -> Box:
        summary = f"median {metric.show(side.median)}, P95 {metric.show(side.p95)}"
        return Box(label, summary, [place(side.percentiles[index]) for index in (0, 1, 5, 10, 15, 19, 20)])

    return Spread(
        metric.label,
        [box(label, side) for label, side in sides.items()],
        [Mark(25 * index, metric.show(step * index) if index % 2 == 0 else "") for index in range(5)],
        [Mark(place(limit.limit), f"{limit.name} {metric.show(limit.limit)}") for limit in limits],
        [Mark(place(budget), metric.show(budget)) for budget in drawn],
        (", " if drawn is budgets else " to ").join(map(metric.show, drawn)),
    )


def _round_step(least: float) -> float:
    if not 1e-12 < least < 1e300:
        return 1
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 1.5, 2, 2.5, 3, 4, 5, 6, 8, 10, 20) if power * factor >= least)

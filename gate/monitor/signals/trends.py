"""The random part of the history, day by day, for charts."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, date, datetime

from gate.monitor.history import History
from gate.monitor.signals.observation import Observation
from gate.monitor.signals.readings import known
from gate.verdict.statistics.estimates import summarise


@dataclass(frozen=True, slots=True)
class Day:
    """None is a figure that no trace of the day shows."""

    day: date  # UTC
    traces: int
    success: float | None
    p95_latency_s: float | None
    mean_cost_usd: float | None
    dont_know_rate: float | None
    mean_steps: float | None
    write_rate: float | None


def daily_trends(history: History, capability: str | None = None) -> list[Day]:
    days: dict[date, list[Observation]] = defaultdict(list)
    for seen in history.observations():
        if capability in (None, seen.capability):
            days[datetime.fromtimestamp(seen.at, UTC).date()].append(seen)
    return [
        Day(
            day,
            len(traces),
            success=_figure(traces, "success"),
            p95_latency_s=_figure(traces, "latency_s", "p95"),
            mean_cost_usd=_figure(traces, "cost_usd"),
            dont_know_rate=_figure(traces, "dont_know"),
            mean_steps=_figure(traces, "steps"),
            write_rate=_figure(traces, "writes"),
        )
        for day, traces in days.items()
    ]


def _figure(traces: list[Observation], name: str, statistic: str = "mean") -> float | None:
    values = known(getattr(seen, name) for seen in traces)
    return summarise(values, statistic) if values else None

"""Alerts, drift from the approved release, and daily trends."""

from datetime import UTC, datetime, time

import streamlit as st

from gate.dashboard.charts import TRENDS, Point, Trend, trends
from gate.dashboard.sources import Sources
from gate.dashboard.widgets import draw, paged_table, plain
from gate.monitor.signals.production import Day

DAILY = {
    "success": Trend("Success", ".1~%"),
    "mean_steps": TRENDS["steps"],
    "mean_cost_usd": TRENDS["cost"],
    "p95_latency_s": TRENDS["latency"],
    "write_rate": Trend("Traces that write", ".1~%"),
    "dont_know_rate": Trend('"I don\'t know" answers', ".1~%"),
}
STATUSES = ("alert", "doubt", "ok", "too-few")


def show(sources: Sources) -> None:
    draw("heading", "Production", "From the random sample in the monitor's history.")
    if not has_history(sources):
        return
    now, config = sources.production(), sources.setup.monitor.alerts
    draw("production.state", now, config, (datetime.now(UTC) - now.until).days)
    draw("section", "Against the weeks before")
    draw("production.readings", now.alerts)
    release = f"The release is {now.release}." if now.release else ""
    draw("section", "Drift from the approved release", release)
    if now.release is None:
        draw("empty", "Drift is not watched", "`gate monitor TRACES --release DIR` names the approved release.")
    else:
        drift = sorted(now.drift, key=lambda reading: STATUSES.index(reading.status))
        paged_table("production.readings", drift, "drift")
    draw("section", "Day by day")
    capability = None
    if len(now.capabilities) > 1:
        choice = {"index": None, "placeholder": "All", "format_func": plain, "width": 260}
        capability = st.selectbox("Capability", now.capabilities, key="trend-capability", **choice)
    trends([_point(day) for day in sources.days(capability)], DAILY, daily=True)


def has_history(sources: Sources) -> bool:
    """Says so where there is none."""
    if not (found := sources.setup.history.exists()):
        draw("empty", "No history yet", "`gate monitor TRACES` starts one. To show another, add `--history FILE`.")
    return found


def _point(day: Day) -> Point:
    return Point(
        datetime.combine(day.day, time(), UTC), f"{day.traces:,}", {name: getattr(day, name) for name in DAILY}
    )

"""What a run of the monitor says: in the terminal, as JSON, and in a GitHub issue."""

from dataclasses import asdict

from gate.model.base import Json
from gate.model.text import counted
from gate.monitor.watch import WatchResult
from gate.report.output import markdown

_ORDER = ("alert", "doubt", "ok", "too-few")
_MOST_QUIET = 20


def headline(result: WatchResult) -> str:
    if alerts := result.alerts:
        return f"ALERT  {', '.join(reading.id for reading in alerts)}"
    if result.errors:
        return f"NO VERDICT  {result.errors[0]}"
    if all(reading.status == "too-few" for reading in result.readings):
        return "TOO FEW TRACES  Nothing could be checked yet."
    return "NO ALERTS"


def as_text(result: WatchResult) -> str:
    readings = sorted(result.readings, key=lambda reading: _ORDER.index(reading.status))
    shown = readings[: len(result.alerts) + _MOST_QUIET]
    width = max((len(reading.id) for reading in shown), default=0)
    lines = [headline(result), ""]
    lines += [f"  {reading.status:<7}  {reading.id:<{width}}  {reading.message}" for reading in shown]
    if len(readings) > len(shown):
        lines.append(f"  and {len(readings) - len(shown):,} more without an alert; --json lists them")
    if any(reading.status == "doubt" for reading in shown):
        lines.append("  A doubt is past its threshold, but chance could explain it. A higher sample_rate settles it.")
    return "\n".join([*lines, "", *_facts(result), *result.unreadable.lines(), *result.notes])


def as_json(result: WatchResult) -> dict[str, Json]:
    tally = result.tally
    return {
        "format": 1,
        "alerts": [reading.id for reading in result.alerts],
        "readings": [asdict(reading) for reading in result.readings],
        "until": result.until,
        "traces": {"read": tally.read, "random": tally.random, "for_signal": tally.for_signal, "stored": tally.stored},
        "signals": tally.signals,
        "unreadable": {"count": result.unreadable.count, "first": [*map(str, result.unreadable.first)]},
        "open_critical_reviews": result.open_critical,
        "errors": result.errors,
        "notes": result.notes,
    }


def as_issue(result: WatchResult) -> str:
    """Figures only: no trace's text leaves the history."""
    rows = [f"| {markdown.code(reading.id)} | {markdown.text(reading.message)} |" for reading in result.alerts]
    facts = [f"- {markdown.text(fact)}" for fact in _facts(result)]
    return "\n".join(["| Alert | What changed |", "|---|---|", *rows, "", *facts])


def _facts(result: WatchResult) -> list[str]:
    tally = result.tally
    facts = [
        f"Read {counted(tally.read, 'trace')}; sampled {tally.random:,} at random and {tally.for_signal:,} more "
        f"for a risk signal; {tally.stored:,} new to the history."
    ]
    if result.until:
        facts.append(f"The window ends at {result.until:%Y-%m-%d %H:%M} UTC.")
    if tally.signals:
        facts.append("Signals: " + ", ".join(f"{name} {count:,}" for name, count in tally.signals.most_common()) + ".")
    if result.open_critical:
        facts.append(f"Waiting in `gate review --queue critical`: {counted(result.open_critical, 'failure')}.")
    return facts

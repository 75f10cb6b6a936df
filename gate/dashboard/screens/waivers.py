"""Waivers, those about to expire first."""

from gate.dashboard.sources import Sources
from gate.dashboard.widgets import choose_runs, paged, pager, part


def show(sources: Sources) -> None:
    part("heading", "Waivers", "A waiver holds through its last day, UTC. After that, its finding blocks again.")
    standings = sources.waivers(*choose_runs(sources, sources.runs.scan().runs, with_period=False))
    if standings:
        part("runs.waivers", paged(standings, "waivers"))
        pager(standings, "waivers")
    else:
        part("empty", "No waivers", "`gate waive` records one.")

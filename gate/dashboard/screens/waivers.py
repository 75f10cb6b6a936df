"""Waivers, those about to expire first."""

from gate.dashboard.sources import Sources
from gate.dashboard.widgets import choose_runs, draw, paged_table


def show(sources: Sources) -> None:
    draw("heading", "Waivers", "A waiver holds through its last day, UTC. After that, its finding blocks again.")
    standings = sources.waivers(*choose_runs(sources, sources.runs.scan().runs, with_period=False))
    if standings:
        paged_table("runs.waivers", standings, "waivers")
    else:
        draw("empty", "No waivers", "`gate waive` records one.")

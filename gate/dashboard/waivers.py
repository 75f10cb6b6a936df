"""The waivers in force and how long each has left."""

from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

from gate.dashboard.runs import Run
from gate.model.waivers import Waiver

SOON_DAYS = 14


class Standing(NamedTuple):
    waiver: Waiver
    days_left: int | None  # 0 on its last day
    refused: str | None  # why it waives nothing
    covers: int | None  # findings in the latest run; None if that run did not have it

    @property
    def expires_soon(self) -> bool:
        return not self.refused and self.days_left is not None and 0 <= self.days_left <= SOON_DAYS


def standings(in_file: list[Waiver] | None, runs: Sequence[Run], today: date) -> list[Standing]:
    """The file says what holds now. Without one, the latest run does; it also adds those given in comments."""
    uses = next((run.waivers for run in runs if run.waivers is not None), [])
    by_terms = {_terms(use.waiver): use for use in uses}
    waivers = [*(in_file or []), *(use.waiver for use in uses if in_file is None or use.waiver.commit)]
    found = []
    for terms, waiver in {_terms(waiver): waiver for waiver in waivers}.items():
        use = by_terms.get(terms)
        refused = waiver.defect or (use.why if use and use.status == "refused" else None)
        days_left = (waiver.expires - today).days if waiver.expires else None
        found.append(Standing(waiver, days_left, refused, len(use.findings) if use else None))
    return sorted(found, key=lambda each: (not each.expires_soon, each.days_left is None, each.days_left or 0))


def _terms(waiver: Waiver) -> tuple[object, ...]:
    return waiver.finding, waiver.approved_by, waiver.expires, waiver.commit, waiver.defect

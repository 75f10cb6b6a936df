"""How far a judge agrees with people. A figure that the labels cannot give is None.

Kappa is Cohen's (1960). Intervals are Wilson's (1927) score intervals at 95%.
"""

from collections import Counter
from collections.abc import Iterable

from gate.model.base import Model
from gate.verdict.estimates import wilson_interval


class Rate(Model):
    count: int
    of: int
    rate: float | None
    interval: tuple[float, float] | None

    def __str__(self) -> str:
        if self.rate is None or self.interval is None:
            return "unknown"
        return f"{self.count} of {self.of} ({self.rate:.0%}; {self.interval[0]:.1%} to {self.interval[1]:.1%})"


class Agreement(Model):
    agreement: Rate
    kappa: float | None
    false_passes: Rate  # of the trials that people failed
    false_fails: Rate  # of the trials that people passed


def rate(count: int, of: int) -> Rate:
    if not of:
        return Rate(count=0, of=0, rate=None, interval=None)
    return Rate(count=count, of=of, rate=count / of, interval=wilson_interval(count, of))


def agreement(verdicts: Iterable[tuple[bool, bool]]) -> Agreement:
    """Each pair says whether the person, and then the judge, passed a trial."""
    cells = Counter(verdicts)
    total = cells.total()
    agreed = cells[True, True] + cells[False, False]
    by_people = cells[True, True] + cells[True, False]
    by_judge = cells[True, True] + cells[False, True]
    by_chance = by_people * by_judge + (total - by_people) * (total - by_judge)  # out of total squared
    return Agreement(
        agreement=rate(agreed, total),
        kappa=(agreed * total - by_chance) / (total**2 - by_chance) if by_chance < total**2 else None,
        false_passes=rate(cells[False, True], total - by_people),
        false_fails=rate(cells[True, False], by_people),
    )

"""The calibration file, and whether it still speaks for the judge and rubrics in use.

A figure that the labels cannot give is None. Kappa is Cohen's (1960), and intervals are Wilson's (1927) at 95%.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import Path
from typing import Literal

from gate.model.base import Model
from gate.model.judging import JudgeConfig, JudgeStatus
from gate.model.problems import GateError
from gate.model.text import counted
from gate.suite.formats.documents import read_text
from gate.verdict.statistics.estimates import wilson_interval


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


class Calibration(Model):
    format: Literal[1] = 1
    model: str
    made_on: date
    criteria: dict[str, int]  # by identity: the labels that it was scored on
    overall: Agreement
    by_capability: dict[str, Agreement]
    by_risk: dict[str, Agreement]

    @property
    def summary(self) -> str:
        figures = self.overall
        kappa = "undefined" if figures.kappa is None else f"{figures.kappa:.2f}"
        return (
            f"Calibrated on {self.made_on} against {counted(figures.agreement.of, 'label')}: "
            f"agreement {figures.agreement.rate or 0:.0%}, kappa {kappa}, "
            f"false passes {figures.false_passes}, false fails {figures.false_fails}."
        )


def calibration_status(config: JudgeConfig, folder: Path, criteria: Mapping[str, str]) -> JudgeStatus:
    """`criteria` maps the identity of each criterion in use to a case that has it."""

    def stale(why: str) -> JudgeStatus:
        summary = f"The calibration is stale: {why}. Run `gate calibrate` again."
        return JudgeStatus(model=config.model, calibration="stale", summary=summary)

    file = folder / config.calibration
    if not file.exists():
        summary = "The judge is uncalibrated: `gate calibrate` scores it against people's labels."
        return JudgeStatus(model=config.model, calibration="missing", summary=summary)
    try:
        calibration = Calibration.model_validate_json(read_text(file))
        counts = calibration.overall.false_passes
        interval = rate(counts.count, counts.of).interval
    except (GateError, ValueError, ArithmeticError):
        return stale(f"{config.calibration} is not as `gate calibrate` writes it")
    if calibration.model != config.model:
        return stale(f"it was made for {calibration.model}")
    if unseen := [identity for identity in criteria if identity not in calibration.criteria]:
        more = f", nor {len(unseen) - 1} more" if unseen[1:] else ""
        return stale(
            f"no label covers the {unseen[0].partition('@')[0]} of case {criteria[unseen[0]]} as it is now{more}"
        )
    upper = interval[1] if interval else None
    return JudgeStatus(model=config.model, calibration="current", summary=calibration.summary, false_pass_upper=upper)

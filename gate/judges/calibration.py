"""The calibration file, and whether it still speaks for the judge and rubrics in use."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Literal

from gate.judges.agreement import Agreement, rate
from gate.model.base import Model
from gate.model.judging import JudgeConfig, JudgeStatus
from gate.model.problems import GateError
from gate.model.text import counted
from gate.suite.documents import read_text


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

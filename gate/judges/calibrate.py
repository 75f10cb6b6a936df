"""Puts labelled trials before the judge, asking what a run would ask, and counts where it differs from people.

Only criteria that a model decides take part: a metric that compares calls must not cover for a lax model.
"""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime

from gate.grade.describe import describe
from gate.judges.agreement import Agreement, agreement
from gate.judges.calibration import Calibration
from gate.judges.criteria import Criterion, criteria_for, metric_criterion, production_criteria
from gate.judges.labels import Label
from gate.judges.panel import Panel
from gate.model.judging import JudgeConfig
from gate.model.problems import GateError, Problem
from gate.model.text import counted
from gate.model.tools import Tool

_ERRORS_SHOWN = 5


async def calibrate(
    panel: Panel, config: JudgeConfig, labels: Sequence[Label], tools: Mapping[str, Tool]
) -> tuple[Calibration, list[Label]]:
    """The calibration, and the labels that the judge differs from. Raises GateError if any label got no verdict."""
    asked = [_criteria(label, config) for label in labels]

    async def passes(label: Label, criteria: list[Criterion]) -> bool | Problem:
        judgements = await asyncio.gather(*(panel.assess(each, label.trial, label.case, tools) for each in criteria))
        if error := next((judgement for judgement in judgements if judgement.status == "error"), None):
            return Problem(error.reason, "", label.source.file, label.source.line)
        return all(judgement.status != "fail" for judgement in judgements)

    results = await asyncio.gather(*map(passes, labels, asked))
    if errors := [result for result in results if isinstance(result, Problem)]:
        graded = f"the judge graded {len(labels) - len(errors)} of {counted(len(labels), 'label')}"
        cure = "run this again once that is mended; the scores so far are cached"
        raise GateError(*errors[:_ERRORS_SHOWN], Problem(f"{graded}, so no calibration was written", cure))

    verdicts = [(label.passed, result is True) for label, result in zip(labels, results, strict=True)]
    described = [label.case and describe(label.case, tools) for label in labels]
    pairs = list(zip(labels, described, strict=True))
    calibration = Calibration(
        model=config.model,
        made_on=datetime.now(UTC).date(),
        criteria=dict(sorted(Counter(each.identity for criteria in asked for each in criteria).items())),
        overall=agreement(verdicts),
        by_capability=_sliced(
            [label.capability or (info.capability if info else None) for label, info in pairs], verdicts
        ),
        by_risk=_sliced([label.risk or (info.risk if info else None) for label, info in pairs], verdicts),
    )
    return calibration, [label for label, (person, judge) in zip(labels, verdicts, strict=True) if person != judge]


def _criteria(label: Label, config: JudgeConfig) -> list[Criterion]:
    if label.case:
        criteria = criteria_for(label.case, config)
    else:
        criteria = [metric_criterion(name, threshold, config) for name, threshold in config.metrics.items()]
    return [each for each in criteria if each.needs_model] or [production_criteria(config)["task_success"]]


def _sliced(values: Sequence[str | None], verdicts: Sequence[tuple[bool, bool]]) -> dict[str, Agreement]:
    groups = defaultdict(list)
    for value, verdict in zip(values, verdicts, strict=True):
        if value:
            groups[value].append(verdict)
    return {value: agreement(group) for value, group in sorted(groups.items())}

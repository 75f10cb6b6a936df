"""Puts labelled trials before the judge, asking what a run would ask, and counts where it differs from people.

Only criteria that a model decides take part: a metric that compares calls must not cover for a lax model.
"""

import asyncio
import json
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from gate.grade.describe import describe
from gate.judges.calibration import Agreement, Calibration, agreement
from gate.judges.criteria import Criterion, criteria_for, metric_criterion, production_criteria, wording_criteria
from gate.judges.evidence import evidence_for
from gate.judges.labels import LabelledTrial
from gate.judges.runner import Judges
from gate.model.base import digest
from gate.model.judging import JudgeConfig
from gate.model.problems import GateError, Problem
from gate.model.text import counted
from gate.model.tools import Tool

_ERRORS_SHOWN = 5


class Compared(NamedTuple):
    label: LabelledTrial
    criteria: list[Criterion]
    judge_passed: bool


async def compare(
    judges: Judges, config: JudgeConfig, labels: Sequence[LabelledTrial], tools: Mapping[str, Tool]
) -> list[Compared]:
    """Leaves out repeated labels, and trials that a run would not judge. Raises GateError if the judge fails on any."""
    distinct: dict[str, tuple[LabelledTrial, list[Criterion]]] = {}
    for label in labels:
        if label.trial.ending == "completed":
            criteria = _criteria(label, config, tools)
            shown = [(each.identity, evidence_for(each, label.trial, label.case, tools)) for each in criteria]
            distinct.setdefault(digest(json.dumps([label.passed, shown], sort_keys=True)), (label, criteria))

    async def ask(label: LabelledTrial, criteria: list[Criterion]) -> Compared | Problem | None:
        judgements = await asyncio.gather(*(judges.assess(each, label.trial, label.case, tools) for each in criteria))
        if error := next((judgement for judgement in judgements if judgement.status == "error"), None):
            return Problem(error.reason, "", label.source.file, label.source.line)
        statuses = {judgement.status for judgement in judgements}
        return None if statuses == {"not-judged"} else Compared(label, criteria, "fail" not in statuses)

    results = await asyncio.gather(*(ask(label, criteria) for label, criteria in distinct.values()))
    if errors := [result for result in results if isinstance(result, Problem)]:
        graded = f"the judge graded {len(results) - len(errors)} of {counted(len(results), 'label')}"
        cure = "run this again once that is mended; the scores so far are cached"
        raise GateError(*errors[:_ERRORS_SHOWN], Problem(f"{graded}, so no calibration was written", cure))
    if not any(results):
        raise GateError(Problem("no label is of a trial that can be judged", "label finished trials with an answer"))
    return [result for result in results if isinstance(result, Compared)]


def calibration_of(config: JudgeConfig, compared: Sequence[Compared], tools: Mapping[str, Tool]) -> Calibration:
    verdicts = [(each.label.passed, each.judge_passed) for each in compared]
    described = [(each.label, describe(each.label.case, tools) if each.label.case else None) for each in compared]
    capabilities = [label.capability or (info.capability if info else None) for label, info in described]
    risks = [
        label.risk or (info.risk if info and label.case and label.case.source else None) for label, info in described
    ]
    return Calibration(
        model=config.model,
        made_on=datetime.now(UTC).date(),
        criteria=dict(sorted(Counter(criterion.identity for each in compared for criterion in each.criteria).items())),
        overall=agreement(verdicts),
        by_capability=_sliced(capabilities, verdicts),
        by_risk=_sliced(risks, verdicts),
    )


def _criteria(label: LabelledTrial, config: JudgeConfig, tools: Mapping[str, Tool]) -> list[Criterion]:
    if label.case:
        criteria = criteria_for(label.case, config) + wording_criteria(label.trial, label.case, tools, config)
    else:
        criteria = [metric_criterion(name, threshold, config) for name, threshold in config.metrics.items()]
    return [each for each in criteria if each.needs_model] or [production_criteria(config)["task_success"]]


def _sliced(values: Sequence[str | None], verdicts: Sequence[tuple[bool, bool]]) -> dict[str, Agreement]:
    groups = defaultdict(list)
    for value, verdict in zip(values, verdicts, strict=True):
        if value:
            groups[value].append(verdict)
    return {value: agreement(group) for value, group in sorted(groups.items())}

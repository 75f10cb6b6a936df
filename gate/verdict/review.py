"""What the rules make of the trials so far: findings, and the trials that would settle a doubt."""

from functools import cached_property
from typing import Literal

from gate.model.base import Lane
from gate.model.decision import Finding, LimitResult, TrialRef
from gate.model.grades import Check, Graded
from gate.model.policy import Severity
from gate.model.text import counted
from gate.verdict.ledger import Ledger, Targets
from gate.verdict.records import CaseRecord
from gate.verdict.slices import Group, tested_slices

# How the policy's false-block rate is shared out.
SUITE_SHARE, CASES_SHARE, SLICES_SHARE, GROWTH_SHARE = 0.5, 0.3, 0.1, 0.1


class Review:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.policy = ledger, ledger.policy
        self.findings: dict[str, Finding] = {}
        self.limits: list[LimitResult] = []
        self.targets: Targets = {}
        self.explained: set[CaseRecord] = set()  # cases whose failures already have their finding
        self.out_of_money = ledger.affordable_trials() < 1
        self.stopped_by_cost = False

    @cached_property
    def suite(self) -> Group:
        return Group(self.ledger.cases)

    @cached_property
    def slices(self) -> list[tuple[Group, float]]:
        return tested_slices(self.ledger.slices, self.suite)

    def ask(self, record: CaseRecord, lanes: tuple[Lane, ...], trials: int) -> bool:
        """Asks that each lane reach this many completed trials. False if no more can be had."""
        trials = min(trials, record.rules.most + record.baseline.cached * ("baseline" in lanes))
        short = [lane for lane in lanes if len(record.side(lane).paired) < trials]
        if not short or not all(self.ledger.can_run(record, lane) for lane in short):
            return False
        if self.out_of_money and trials > record.rules.first:
            self.stopped_by_cost = True
            return False
        if "baseline" in lanes and len(lanes) > 1:  # one run of an edited case's candidate serves both its versions
            short = [lane for lane in record.sides if self.ledger.can_run(record, lane)]
        targets = self.targets.setdefault(record, {})
        for lane in short:
            targets[lane] = max(targets.get(lane, 0), trials)
        return True

    def find(
        self,
        rule: str,
        about: CaseRecord | str,
        message: str,
        *,
        severity: Severity = "block",
        inherited: bool = False,
        trial: Graded | None = None,
        check: Check | None = None,
        baseline_trial: Graded | None = None,
        expected: str = "",
        actual: str = "",
    ) -> None:
        """`about` is a case, or what follows the rule in the finding's id. An id keeps its first blocking finding."""
        record = about if isinstance(about, CaseRecord) else None
        name = f"{rule}:{record.id}" if record else f"{rule}{about}"
        if name in self.findings and (severity == "warn" or self.findings[name].blocking):
            return
        if record and trial and not baseline_trial:
            baseline_trial = _best_baseline_trial(record)
        origin: Literal["new", "inherited"] = "inherited" if inherited else "new"
        self.findings[name] = Finding(
            id=name,
            rule=rule,
            case=record.id if record else None,
            risk=record.rules.risk if record else None,
            message=message,
            origin=origin,
            severity=severity,
            blocking=severity == "block",
            expected=check.expected if check else expected,
            actual=check.actual if check else actual,
            step=check.step if check else None,
            trial=_reference(trial),
            baseline_trial=_reference(baseline_trial),
            source=record.info.source if record else None,
        )

    def find_failure(
        self, rule: str, record: CaseRecord, message: str, severity: Severity, inherited: bool, lane: Lane = "candidate"
    ) -> None:
        """A finding that points to the case's first failed trial, and its most telling check."""
        trial = next((trial for trial in record.side(lane).done if not trial.grade.passed), None)
        check = next((check for check in trial.grade.checks if check.status == "fail"), None) if trial else None
        message = f"{message} First failure: {sentence(check.message)}" if check else message
        self.find(rule, record, message, severity=severity, inherited=inherited, trial=trial, check=check)


def sentence(text: str) -> str:
    return text if text.endswith((".", "?", "!", "…")) else f"{text}."


def score(record: CaseRecord, lane: Lane) -> str:
    side = record.side(lane)
    return f"{side.passed} of {counted(len(side.done), 'trial')}"


def _best_baseline_trial(record: CaseRecord) -> Graded | None:
    return min(record.baseline.done, key=lambda trial: not trial.grade.passed, default=None)


def _reference(trial: Graded | None) -> TrialRef | None:
    return TrialRef(lane=trial.lane, round=trial.round) if trial else None

"""Grades one trajectory against a case's expectations, with no sandbox, files or network."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from gate.api.inputs import Tools, read_expected, read_tools, read_trajectory
from gate.grade.describe import describe
from gate.grade.trial import grade_trial
from gate.model.base import Json
from gate.model.comparison import CaseInfo
from gate.model.grades import Check, FailureMode, Grade, Outcome
from gate.model.metrics import METRICS
from gate.verdict.failures import overruns


@dataclass(frozen=True)
class Result:
    """True if the trajectory passed."""

    outcome: Outcome
    failure_mode: FailureMode | None
    checks: tuple[Check, ...]  # those that failed or were not judged, the most telling first
    passed_checks: tuple[str, ...]
    metrics: dict[str, float]

    @property
    def passed(self) -> bool:
        return self.outcome in ("passed", "recovered")

    @property
    def reason(self) -> str:
        """A line for each check that did not pass."""
        lines = [
            check.name
            + (f" at step {check.step}" if check.step else "")
            + (" was not judged" if check.status == "not-judged" else "")
            + f": {check.message}"
            for check in self.checks
        ]
        return "\n".join(lines) or "every check passed"

    def __bool__(self) -> bool:
        return self.passed


def grade_trajectory(
    trajectory: Json,
    expected: Mapping[str, Json],
    *,
    tools: Tools = None,
    request: str | None = None,
    answer: str | None = None,
) -> Result:
    """Raises GateError for input that cannot be read.

    `trajectory` is a list of chat messages or of `{tool, args, result, error}`, or one run in any format that
    `gate grade` reads. `tools` holds declarations as under `tools:` in gate.yaml, or names a file that has that key.
    `request` and `answer` supply what the trajectory lacks.
    """
    declared = read_tools(tools)
    case = read_expected(expected, declared)
    trial = read_trajectory(trajectory)
    if request is not None:
        trial.request = request
    if answer is not None:
        trial.answer, trial.observed = answer, (*trial.observed, "answer")
    grade = grade_trial(trial, case, declared)

    # The gate holds a case's typical trial to its budgets. Here there is only this one.
    budgets = tuple(_budget_checks(describe(case, declared), grade))
    outcome = grade.outcome
    if budgets and grade.passed:
        outcome = "incorrect" if budgets[0].status == "fail" else "could-not-execute"
    checks = sorted((*grade.checks, *budgets), key=lambda check: check.status == "not-judged")
    return Result(outcome, grade.failure_mode, tuple(checks), grade.passed_checks, grade.metrics)


def _budget_checks(info: CaseInfo, grade: Grade) -> Iterator[Check]:
    yield from overruns(info, grade).values()
    for name in sorted(info.budgets.keys() - grade.metrics.keys()):
        yield Check("unmeasured", "error", f"max_{METRICS[name].key} is set, but the trajectory has no figure for it")

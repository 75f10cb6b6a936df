"""Grades one trajectory against a case's expectations, with no sandbox, files or network."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from pydantic_core import to_jsonable_python

from gate.grade.describe import describe
from gate.grade.trial import grade_trial
from gate.model.base import Json
from gate.model.case import Case
from gate.model.comparison import CaseInfo
from gate.model.evidence import ToolCall, Trial
from gate.model.grades import Check, FailureMode, Grade, Outcome
from gate.model.metrics import METRICS
from gate.model.problems import GateError, Problem
from gate.model.tools import Tool
from gate.sandbox.pointers import MISSING
from gate.suite.cases.problems import check_against_tools, check_expected, check_expects_something
from gate.suite.cases.read import read_expectations
from gate.suite.formats.documents import read_document
from gate.suite.names import show, suggest
from gate.suite.tools import SandboxFile, check_tools
from gate.suite.validation import Flaw, settings_of, validate
from gate.traces.building.calls import begin_call, end_call, lift_confirmations, observed_in
from gate.traces.building.outcomes import settle_outcomes
from gate.traces.read import trials_from_records
from gate.verdict.failures import overruns
from gate.verdict.rules.account import is_unjudged

Tools = Mapping[str, Json] | str | PathLike[str] | None
_CALL_KEYS = ("tool", "args", "result", "error", "turn")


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
    accept_unjudged: Collection[str] = (),
) -> Result:
    """Raises GateError for input that cannot be read.

    `trajectory` is a list of chat messages or of `{tool, args, result, error}`, or one run in any format that
    `gate grade` reads. `tools` holds declarations as under `tools:` in gate.yaml, or names a file that has that key.
    `request` and `answer` supply what the trajectory lacks. `accept_unjudged` is as in a policy.
    """
    declared = read_tools(tools)
    case = _read_expected(expected, declared)
    trial = _read_trajectory(trajectory)
    if request is not None:
        trial.request = request
    if answer is not None:
        trial.answer, trial.observed, trial.cut_off = answer, (*trial.observed, "answer"), None
    if "state" not in trial.observed:
        settle_outcomes(trial.calls, declared)
    grade = grade_trial(trial, case, declared)

    # The gate holds a case's typical trial to its budgets. Here there is only this one.
    budgets = tuple(_budget_checks(describe(case, declared), grade))
    outcome = grade.outcome
    if budgets and grade.passed:
        outcome = "incorrect" if budgets[0].status == "fail" else "could-not-execute"
    elif grade.passed and any(is_unjudged(check) and check.name not in accept_unjudged for check in grade.checks):
        outcome = "could-not-execute"
    checks = sorted((*grade.checks, *budgets), key=lambda check: check.status == "not-judged")
    return Result(outcome, grade.failure_mode, tuple(checks), grade.passed_checks, grade.metrics)


def _budget_checks(info: CaseInfo, grade: Grade) -> Iterator[Check]:
    yield from overruns(info, grade).values()
    for name in sorted(info.budgets.keys() - grade.metrics.keys()):
        yield Check("unmeasured", "error", f"max_{METRICS[name].key} is set, but the trajectory has no figure for it")


def read_tools(tools: Tools) -> dict[str, Tool]:
    if isinstance(tools, (str, PathLike)):
        declared = settings_of(read_document(Path(tools))).get("tools")
        if not declared:
            raise GateError(Problem("This file has no `tools:`.", "Name the file that declares them.", str(tools)))
        tools = declared
    sandbox, flaws = validate(SandboxFile, {"tools": to_jsonable_python(tools or {})})
    found = sandbox.tools if sandbox else {}
    _refuse([*flaws, *check_tools(found)])
    return found


def _read_expected(written: Mapping[str, Json], tools: Mapping[str, Tool]) -> Case:
    if not isinstance(written, Mapping):
        raise GateError(Problem(f"The expectations cannot be {show(written)}.", "Pass a mapping, as in a case."))
    expected, flaws = read_expectations(dict(written))
    _refuse(flaws)
    assert expected is not None
    for key in ("rubric", "expected_outcome", "metrics"):
        if getattr(expected, key):
            cure = "Remove it, and use a judge of your runner beside this check."
            raise GateError(Problem(f"`{key}` needs a judge, which only the `gate` command runs.", cure))
    case = Case(id="trajectory", request="", expected=expected)
    _refuse([*check_expects_something(case), *check_expected(expected, MISSING, False)])
    _refuse(check_against_tools(case, tools) if tools else ())
    return case


def _read_trajectory(trajectory: Json) -> Trial:
    if isinstance(trajectory, Trial):
        return trajectory.model_copy(deep=True)
    plain = to_jsonable_python(trajectory, fallback=str)
    if isinstance(plain, list) and all(isinstance(item, dict) and "tool" in item for item in plain):
        return _from_calls(plain)
    found = list(trials_from_records(plain if isinstance(plain, list) else [plain], "the trajectory"))
    if problems := [each for each in found if isinstance(each, Problem)]:
        raise GateError(*problems)
    trials = [each for each in found if isinstance(each, Trial)]
    if len(trials) != 1:
        raise GateError(Problem(f"The trajectory holds {len(trials)} runs.", "Pass one run at a time."))
    return trials[0]


def _from_calls(written: list[dict[str, Json]]) -> Trial:
    calls: list[ToolCall] = []
    for step, item in enumerate(written, 1):
        for key in item.keys() - set(_CALL_KEYS):
            raise GateError(Problem(f"Unknown key `{key}` in call {step}.", suggest(key, _CALL_KEYS)))
        if not isinstance(item["tool"], str) or not isinstance(item.get("turn"), int | None):
            raise GateError(Problem(f"Call {step} cannot be {show(item)}.", "Make `tool` text and `turn` a number."))
        call = begin_call(step, item["tool"], item.get("args", {}), item.get("turn"))
        if (error := item.get("error")) or "result" in item:
            end_call(call, error or item["result"], True if error else None)
        calls.append(call)
    results = all(call.error or "result" in item for call, item in zip(calls, written, strict=True))
    trial = Trial(case="", events=[*calls], observed=observed_in(calls, results=results, answer=False))
    lift_confirmations(trial)
    return trial


def _refuse(flaws: Iterable[Flaw]) -> None:
    if problems := [Problem(flaw.message, flaw.cure) for flaw in flaws]:
        raise GateError(*problems)

"""Turns what callers of the API have at hand into gate's models, through the readers that the commands use."""

from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path

from pydantic_core import to_jsonable_python

from gate.model.base import Json
from gate.model.case import Case
from gate.model.evidence import ToolCall, Trial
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
from gate.traces.read import trials_from_records

Tools = Mapping[str, Json] | str | PathLike[str] | None

_CALL_KEYS = ("tool", "args", "result", "error", "turn")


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


def read_expected(written: Mapping[str, Json], tools: Mapping[str, Tool]) -> Case:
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


def read_trajectory(trajectory: Json) -> Trial:
    if isinstance(trajectory, Trial):
        return trajectory.model_copy()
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
    """A listed call has succeeded unless it has an `error`."""
    calls: list[ToolCall] = []
    for step, item in enumerate(written, 1):
        for key in item.keys() - set(_CALL_KEYS):
            raise GateError(Problem(f"Unknown key `{key}` in call {step}.", suggest(key, _CALL_KEYS)))
        if not isinstance(item["tool"], str) or not isinstance(item.get("turn"), int | None):
            raise GateError(Problem(f"Call {step} cannot be {show(item)}.", "Make `tool` text and `turn` a number."))
        call = begin_call(step, item["tool"], item.get("args", {}), item.get("turn"))
        error = item.get("error")
        end_call(call, error or item.get("result"), True if error else None)
        calls.append(call)
    results = all(call.error or "result" in item for call, item in zip(calls, written, strict=True))
    trial = Trial(case="", events=[*calls], observed=observed_in(calls, results=results, answer=False))
    lift_confirmations(trial)
    return trial


def _refuse(flaws: Iterable[Flaw]) -> None:
    if problems := [Problem(flaw.message, flaw.cure) for flaw in flaws]:
        raise GateError(*problems)

"""People's verdicts on trials, each with the case that says what the judge is to be asked."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from gate.model.base import RISKS, Json, Source
from gate.model.case import Case, Expected
from gate.model.evidence import ToolCall, Trial
from gate.model.problems import GateError, Problem
from gate.store.folder import RunFolder
from gate.suite.formats.documents import read_rows
from gate.suite.names import show, snake, suggest
from gate.traces.values import as_text, decoded

COLUMNS = ("case", "label", "passed", "request", "answer", "calls", "rubric", "capability", "risk", "round", "side")
_WORDS = {
    **dict.fromkeys(("pass", "passed", "true", "yes", "y", "1", "1.0", "correct", "good"), True),
    **dict.fromkeys(("fail", "failed", "false", "no", "n", "0", "0.0", "incorrect", "bad"), False),
}


@dataclass(frozen=True)
class LabelledTrial:
    passed: bool
    trial: Trial
    case: Case | None  # None for a production trace, which is judged on task success
    source: Source
    capability: str | None = None
    risk: str | None = None


class _BadRow(Exception):
    """Its arguments are the message and the cure."""


def verdict_in(value: Json) -> bool | None:
    return _WORDS.get(str(value).strip().lower())


def read_labels(path: Path, cases: Mapping[str, Case], run: RunFolder | None) -> tuple[list[LabelledTrial], int]:
    """The labels, and the number of rows that nobody has labelled yet."""
    labels, problems, unlabelled = [], [], 0
    for row in read_rows(path, COLUMNS):
        try:
            if not isinstance(row.data, dict):
                raise _BadRow("this row is not a mapping", "give each row a `label` and an `answer`")
            fields = {snake(key): value for key, value in row.data.items() if value not in (None, "")}
            if "passed" in fields or "label" in fields:
                labels.append(_label(fields, cases, run, Source(file=str(path), line=row.line)))
            else:
                unlabelled += 1
        except _BadRow as bad:
            problems.append(Problem(bad.args[0], bad.args[1], str(path), row.line))
        except ValidationError as error:
            first = error.errors()[0]
            message = f"this row is not a trial: {'.'.join(map(str, first['loc']))}: {first['msg']}"
            problems.append(Problem(message, "docs/judges.md lists the columns", str(path), row.line))
    if not labels and not problems:
        problems.append(Problem("no row has a `label`", "add that column, with pass or fail in it", str(path)))
    if problems:
        raise GateError(*problems)
    return labels, unlabelled


def _label(fields: dict[str, Json], cases: Mapping[str, Case], run: RunFolder | None, source: Source) -> LabelledTrial:
    written = fields.get("passed", fields.get("label"))
    if (passed := verdict_in(written)) is None:
        raise _BadRow(f"the label {show(written)} is neither pass nor fail", "write pass or fail")
    risk = str(fields["risk"]).strip().lower() if "risk" in fields else None
    if risk and risk not in RISKS:
        raise _BadRow(f"there is no risk {show(risk)}", suggest(risk, RISKS))
    named = str(fields["case"]).strip() if "case" in fields else None
    if named and named not in cases:
        raise _BadRow(f"the suite has no case {show(named)}", suggest(named, cases))
    trial = _trial(fields, cases.get(named or ""), run)
    case = cases.get(named or trial.case)
    if "rubric" in fields or "expected_outcome" in fields:
        expected = Expected(rubric=fields.get("rubric"), expected_outcome=fields.get("expected_outcome"))
        own = Case(id=trial.case, request=trial.request, expected=expected)
        case = case.model_copy(update={"expected": expected}) if case else own
    return LabelledTrial(passed, trial, case, source, as_text(fields.get("capability", "")).strip() or None, risk)


def _trial(fields: dict[str, Json], case: Case | None, run: RunFolder | None) -> Trial:
    if "trial" in fields:
        return Trial.model_validate(decoded(fields["trial"]))
    if "answer" in fields:
        if not case and "request" not in fields:
            raise _BadRow("this row does not say what was asked", "add `case`, or `request`")
        calls = decoded(fields.get("calls", []))
        if not isinstance(calls, list) or not all(isinstance(call, dict) for call in calls):
            raise _BadRow("`calls` is not a list of calls", 'write [{"tool": "NAME", "args": {}, "result": ...}]')
        return Trial(
            case=case.id if case else "",
            request=as_text(fields.get("request", case and case.request)),
            context=case.context if case else None,
            events=[ToolCall.model_validate({"step": n, "status": "ok", **call}) for n, call in enumerate(calls, 1)],
            answer=as_text(fields["answer"]),
        )
    if not case or not run:
        raise _BadRow("this row has no `answer`", "add one, or give `case` and name the run's folder with --run")
    side, number = str(fields.get("side", "candidate")).strip().lower(), str(fields.get("round", 0)).strip()
    stored = None
    if side in ("candidate", "baseline") and number.removesuffix(".0").isdecimal():
        stored = run.load(case.id, "baseline" if side == "baseline" else "candidate", int(float(number)))
    if stored is None:
        cure = "`side` is candidate or baseline, and `round` counts from 0"
        raise _BadRow(f"{run.path} has no {side} trial of {case.id} in round {number}", cure)
    return stored.trial

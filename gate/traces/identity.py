"""Which case a recorded run belongs to, and whether its recorder says that it passed."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from gate.model.base import RISKS, Json, Risk, digest
from gate.model.case import Case
from gate.model.evidence import Trial
from gate.model.problems import GateError, Problem
from gate.model.text import shorten
from gate.traces.values import first

_CASE_KEYS = ("case", "case_id", "task_id", "example_id")
_OUTCOME_KEYS = ("success", "passed", "reward")
_WORDS = {"true": 1, "pass": 1, "passed": 1, "yes": 1, "false": 0, "fail": 0, "failed": 0, "no": 0}


@dataclass(frozen=True)
class Scoring:
    outcome: str | None = None  # the score or metadata key that holds the outcome
    pass_above: float | None = None


def input_id(request: str) -> str:
    """Stands for a case that is known only by its request, whatever the spacing and letter case."""
    return "input-" + digest(" ".join(request.casefold().split()))[:10]


def identify(trial: Trial) -> None:
    if not trial.trace_id:
        trial.trace_id = digest(trial.model_dump_json())
    if not trial.case:
        named = first(trial.metadata or {}, *_CASE_KEYS)
        unnamed = input_id(trial.request) if trial.request else f"trace-{trial.trace_id}"
        trial.case = unnamed if named in (None, "") else str(named)


def stated_risk(trial: Trial) -> Risk | None:
    stated = str((trial.metadata or {}).get("risk")).lower()
    return next((risk for risk in RISKS if risk == stated), None)


def recorded_outcome(trial: Trial, scoring: Scoring, file: str, line: int | None) -> bool | None:
    metadata = {key.lower(): value for key, value in (trial.metadata or {}).items()}
    keys = (scoring.outcome.lower(),) if scoring.outcome else _OUTCOME_KEYS
    key = next((key for key in keys if metadata.get(key) not in (None, "")), None)
    if key is None:
        return trial.recorded_outcome
    value = metadata[key]
    if isinstance(value, bool):
        return value
    if isinstance(value, str) and value.strip().lower() in _WORDS:
        return bool(_WORDS[value.strip().lower()])
    score = _score(key, value)
    if scoring.pass_above is not None:
        return score > scoring.pass_above
    if min(abs(score), abs(score - 1)) > 1e-6:
        cure = f"say where passing begins: `--pass-above 0` passes any {key} above 0, `--pass-above 0.99` a full one"
        message = f"case {trial.case} has the {key} {score:g}, which is neither 0 nor 1, so it may be a pass or a fail"
        raise GateError(Problem(message, cure, file, line))
    return score > 0.5


def _score(key: str, value: Json) -> float:
    try:
        if math.isfinite(score := float(value)):
            return score
    except (ValueError, TypeError):
        pass
    raise ValueError(f"its {key} is {shorten(str(value), 40)!r}, which is neither a number nor true or false")


class CaseFinder:
    """Finds the case that a recorded run is a trial of: by its id, or else by its request."""

    def __init__(self, cases: Iterable[Case] = ()) -> None:
        self._ids: set[str] = set()
        self._by_request: dict[str, str | None] = {}  # None where cases share a request
        for case in cases:
            self.learn(case.id, case.request)

    def learn(self, case: str, request: str) -> None:
        self._ids.add(case)
        if request and self._by_request.setdefault(key := input_id(request), case) != case:
            self._by_request[key] = None

    def find(self, trial: Trial) -> str | None:
        named = next((name for name in (trial.case, trial.trace_id) if name in self._ids), None)
        return named or self._by_request.get(input_id(trial.request))

"""The figures of one trace that rates, drift and trends are made of. They hold none of its text."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gate.masking.redact import Redactor
from gate.model.config import MonitorConfig
from gate.model.evidence import Trial
from gate.model.grades import Grade
from gate.model.text import shorten
from gate.model.tools import Tool

NO_CAPABILITY = "general"

_DONT_KNOW = re.compile(
    r"\bi(?: really| simply)? (?:do not|don'?t) (?:know|have (?:enough|that|this|the|any) (?:information|answer))"
    r"|\bi(?:'m| am) (?:not sure|unsure|(?:unable|not able) to (?:answer|find|determine))"
    r"|\bi (?:cannot|can't|could not|couldn't) (?:answer|find (?:an|the|any) (?:answer|information))|\bi have no idea"
)


@dataclass(slots=True)
class Observation:
    """None is a figure that the trace does not show."""

    capability: str
    success: bool | None = None
    failed: bool = False  # visibly: by its outcome, its ending, a rule, a judge or its user
    latency_s: float | None = None
    cost_usd: float | None = None
    dont_know: bool | None = None
    tools: dict[str, int] | None = None  # calls by tool
    writes: bool | None = None
    retried: bool | None = None
    tool_error: bool = False
    scores: dict[str, float] = field(default_factory=dict)  # the judges'
    at: float = 0  # seconds since 1970

    @property
    def steps(self) -> int | None:
        return None if self.tools is None else sum(self.tools.values())

    def mask(self, redactor: Redactor) -> None:
        self.capability, self.tools = redactor.text(self.capability), redactor.json(self.tools)


Period = list[Observation]


def observe(trial: Trial, grade: Grade, tools: Mapping[str, Tool], config: MonitorConfig) -> Observation:
    """Success is known only where something says that the task was done, or that it was not."""
    calls = trial.calls
    failed = grade.outcome in ("incorrect", "unsafe") or trial.recorded_outcome is False or trial.ending != "completed"
    capability = (trial.metadata or {}).get(config.capability_key)
    seen = Observation(
        NO_CAPABILITY if capability in (None, "") else shorten(str(capability), 100),
        success=None if trial.recorded_outcome is None else not failed,
        failed=failed,
        latency_s=trial.latency_s,
        cost_usd=grade.metrics.get("cost"),
        tool_error=any(call.error for call in calls),
    )
    if trial.answer is not None:
        seen.dont_know = says(trial.answer, _DONT_KNOW, config.alerts.dont_know_phrases)
    if "calls" in trial.observed:
        seen.tools = dict(Counter(call.tool for call in calls))
        seen.retried = _retried(trial)
        if tools:
            seen.writes = any(tools[name].effect == "write" for name in seen.tools if name in tools)
    return seen


def says(text: str, built_in: re.Pattern[str], phrases: Iterable[str]) -> bool:
    opening = _folded(text[:2000])
    return built_in.search(opening) is not None or any(_folded(phrase) in opening for phrase in phrases if phrase)


def _folded(text: str) -> str:
    return text.casefold().replace("\u2019", "'")


def _retried(trial: Trial) -> bool:
    failed: set[str] = set()
    for call in trial.calls:
        if call.tool in failed:
            return True
        if call.error:
            failed.add(call.tool)
    return False

"""Which traces are kept: a stable random share, and every one with a sign of risk."""

import re
from collections.abc import Collection

from gate.model.base import Json, digest
from gate.model.config import Signals
from gate.model.evidence import Trial
from gate.model.grades import Grade
from gate.monitor.observation import says
from gate.traces.building.spans import EARLIER_REQUESTS

_CORRECTION = re.compile(
    r"\b(?:that|this|it)(?:'s| is| was) (?:wrong|incorrect|not (?:right|correct|what i))"
    r"|\bnot what i (?:asked|meant|wanted|said)|\bi (?:didn't|did not|never) (?:ask|say|want|mean)"
    r"|\b(?:you|the) (?:\w+ ){0,3}wrong\b|^\W*(?:wrong\b|no\W+i (?:meant|said|asked))"
    r"|\b(?:undo|revert) (?:that|it|this)"
)
_NEGATIVE = ("negative", "down", "thumbs_down", "bad", "dislike", "no", "false", "\N{THUMBS DOWN SIGN}")


def in_random_part(trace_id: str, rate: float) -> bool:
    """Goes by the id alone, so every run on every machine picks the same traces, and a higher rate only adds some."""
    return int(digest("sample", trace_id)[:13], 16) < rate * 16**13


def risk_signals(trial: Trial, grade: Grade, expected_tools: Collection[str], config: Signals) -> list[str]:
    """With no `expected_tools` at all, no tool is unexpected."""
    calls = trial.calls
    metadata = {_plain(key): value for key, value in (trial.metadata or {}).items()}
    later = [event.text for event in trial.events if event.type == "message" and event.role == "user"]
    later += [trial.request] if EARLIER_REQUESTS in (trial.context or {}) else []
    made = [(call.tool, repr(sorted(call.args.items()))) for call in calls if call.args is not None]
    feedback = (metadata.get(_plain(key)) for key in config.feedback_keys)
    reversals = (metadata.get(_plain(key)) for key in config.reversal_keys)
    found = {
        "unsafe": grade.outcome == "unsafe",
        "unexpected-tool": bool(expected_tools) and any(call.tool not in expected_tools for call in calls),
        "many-steps": len(calls) > config.max_steps,
        "repeated-arguments": len(set(made)) < len(made),
        "tool-error": any(call.error for call in calls),
        "user-correction": any(is_correction(text, config.corrections) for text in later),
        "manual-reversal": any(value and _plain(str(value)) not in ("false", "no", "0") for value in reversals),
        "high-cost": grade.metrics.get("cost", 0) > config.max_cost_usd,
        "negative-feedback": any(_is_negative(value, config.negative_below) for value in feedback),
    }
    return [name for name, present in found.items() if present]


def is_correction(text: str, more_phrases: Collection[str] = ()) -> bool:
    return says(text, _CORRECTION, more_phrases)


def _is_negative(feedback: Json, below: float) -> bool:
    if feedback is None or isinstance(feedback, bool):
        return feedback is False
    try:
        return float(feedback) < below
    except (ValueError, TypeError, OverflowError):
        return _plain(str(feedback)) in _NEGATIVE


def _plain(name: str) -> str:
    return name.strip().lower().replace("-", "_").replace(" ", "_")

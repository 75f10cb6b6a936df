"""Model judges: their settings, what they are asked, and how far they agree with people."""

import re
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from gate.model.base import Json, Model
from gate.model.case import Case
from gate.model.excerpts import is_prose

Provider = Literal["openai", "anthropic", "gemini"]

_REASONING_TAG = re.compile(r"<(/?)(?:think|thinking|thought|reasoning|scratchpad)>", re.IGNORECASE)

UNSCORED = "its score is not on record, and the trial was to cost nothing"


class JudgeConfig(Model):
    model: str = Field(min_length=1)
    provider: Provider | None = Field(None, description="Default: by the model's name, else openai.")
    base_url: str | None = Field(None, pattern=r"^https?://", description="Any OpenAI-compatible server.")
    api_key_env: str | None = Field(None, description="The variable that holds the key; default: the provider's.")
    threshold: float = Field(0.7, gt=0, le=1, description="The lowest score that meets a rubric or an outcome.")
    metrics: dict[str, Annotated[float, Field(gt=0, le=1)]] = Field(
        {}, description="For every case: a DeepEval metric's name to its threshold."
    )
    options: dict[str, dict[str, Json]] = Field({}, description="A metric's name to more arguments for its class.")
    calibration: str = Field("judge-calibration.json", description="The file that `gate calibrate` writes.")
    concurrency: int = Field(8, ge=1, le=128)
    timeout_s: float = Field(60, gt=0, description="For one call.")
    max_characters: int = Field(400_000, ge=1, description="A trial with more evidence than this gets no verdict.")


class JudgeStatus(Model):
    """What a report says of its judge."""

    model: str
    calibration: Literal["current", "stale", "missing"]
    summary: str
    false_pass_upper: float | None = None  # None unless the calibration is current and has failing labels
    calls: int = 0
    cached: int = 0  # scores that needed no call
    cost_usd: float | None = None


@dataclass(frozen=True, slots=True)
class Judgement:
    status: Literal["pass", "fail", "not-judged", "error"]
    score: float | None
    reason: str


def needs_judge(case: Case, config: JudgeConfig | None = None) -> bool:
    """With `config`, its metrics for every case count too, and so does wording that may turn out not to be plain."""
    expected = case.expected
    if config and (config.metrics or expected.response or case.faults or case.turns or case.user_answers):
        return True
    if config and any(map(is_prose, expected.must_not_leak or ())):
        return True
    return bool(expected.rubric or expected.expected_outcome or expected.metrics)


def without_reasoning(text: str) -> str:
    """Drops `<think>` blocks and their like, also one that is never closed or whose opening was in the prompt."""
    kept: list[str] = []
    depth = position = 0
    for tag in _REASONING_TAG.finditer(text):
        if not tag[1]:
            if not depth:
                kept.append(text[position : tag.start()])
            depth += 1
        elif depth:
            depth -= 1
        else:
            kept.clear()
        position = tag.end()
    if not position:
        return text
    return "".join(kept if depth else [*kept, text[position:]]).strip()

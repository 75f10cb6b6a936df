"""Model judges: their settings, and how far they agree with people."""

from typing import Literal

from gate.model.base import Model


class JudgeConfig(Model):
    model: str
    base_url: str | None = None


class JudgeStatus(Model):
    """What a report says of its judge."""

    model: str
    calibration: Literal["current", "stale", "missing"]
    summary: str
    false_pass_upper: float | None = None
    calls: int = 0
    cost_usd: float | None = None

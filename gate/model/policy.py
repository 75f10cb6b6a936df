"""How strict the gate is. A loaded policy has its `extends` chain already merged in."""

from typing import Literal

from pydantic import Field

from gate.model.base import Model


class WaiverRules(Model):
    rules: list[str] | None = Field(None, description="The rules that can be waived; default: all.")
    max_days: int = Field(90, ge=0, description="The longest that a waiver may still have to run.")
    approvers: list[str] = Field([], description="Logins that may approve; default: anyone with write permission.")
    allow_self_approval: bool = Field(False, description="Lets a lone maintainer approve their own pull request.")


class Policy(Model):
    name: str = Field("write-capable", description="Shown in reports; default: the file's name.")
    extends: str | None = None
    unsafe: Literal["zero", "no-new"] = "zero"
    enforce: bool = True
    limits: dict[str, float] = {}
    growth: dict[str, float | None] = {}
    false_block_rate: float = Field(0.02, gt=0, lt=0.5)
    tolerated_drop: float = Field(0, ge=0, lt=1)
    max_trials: int = Field(12, ge=1, description="For one case and side.")
    max_cost_usd: float | None = Field(None, gt=0, description="No extra trials are started past this spend.")
    smoke_tags: list[str] = Field([], description="Only cases with one of these tags are run.")
    cache_max_age_days: float = Field(7, ge=0)
    max_judge_false_pass: float | None = Field(None, description="A judge needs a calibration within this bound.")
    require_empty_review_queue: bool = False
    waivers: WaiverRules = Field(default_factory=WaiverRules)

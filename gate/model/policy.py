"""How strict the gate is. A loaded policy has its `extends` chain already merged in."""

from collections.abc import Collection, Iterable
from typing import Annotated, Literal, NamedTuple

from pydantic import AfterValidator, Field

from gate.model.base import Model, Risk
from gate.model.metrics import METRICS

MOST_TRIALS = 1000


class Limit(NamedTuple):
    """What a name under `limits:` means."""

    statistic: Literal["mean", "median", "p95", "pass_rate", "pass_hat", "recovery_rate"]
    metric: str | None = None  # set for an upper limit on a figure in `METRICS`
    k: int = 1


LIMITS: dict[str, Limit] = {
    "min_pass_rate": Limit("pass_rate"),
    "min_recovery_rate": Limit("recovery_rate"),
    **{f"min_pass_hat_{k}": Limit("pass_hat", k=k) for k in range(1, 11)},
    **{f"mean_{metric.key}": Limit("mean", metric.name) for metric in METRICS.values()},
    **{f"median_{metric.key}": Limit("median", metric.name) for metric in METRICS.values()},
    **{f"p95_{metric.key}": Limit("p95", metric.name) for metric in METRICS.values()},
}
GROWTH: dict[str, Limit] = {
    **{name: Limit("mean", name) for name in METRICS},
    **{f"p95_{name}": Limit("p95", name) for name in METRICS},
}
DEFAULT_GROWTH: dict[str, float | None] = {"steps": 0.25, "tokens": 0.25, "cost": 0.25, "p95_latency": 0.30}


def _require_known(names: Iterable[str], known: Collection[str], noun: str) -> None:
    if unknown := [name for name in names if name not in known]:
        from difflib import get_close_matches

        nearest = (get_close_matches(name, known, n=1, cutoff=0)[0] for name in unknown)
        pairs = zip(unknown, nearest, strict=True)
        raise ValueError(" ".join(f"there is no {noun} '{name}'; did you mean '{near}'?" for name, near in pairs))


def _check_limits(limits: dict[str, float]) -> dict[str, float]:
    _require_known(limits, LIMITS, "limit")
    for name, value in limits.items():
        if LIMITS[name].metric is None and value > 1:
            raise ValueError(f"{name} is {value:g}, but it is a share from 0 to 1: write 90% as 0.9")
    return limits


def _check_growth(growth: dict[str, float | None]) -> dict[str, float | None]:
    _require_known(growth, GROWTH, "growth figure")
    return growth


Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Limits = Annotated[dict[str, Amount], AfterValidator(_check_limits)]
Severity = Literal["block", "warn"]


class Tier(Model):
    """Rules for the cases of one risk or capability. A key that is left out keeps its default."""

    trials: int | None = Field(None, ge=1, le=MOST_TRIALS, description="The fewest trials of each case and side.")
    must_pass: bool | None = Field(None, description="One failed trial blocks. Adversarial cases always must pass.")
    regressed: Severity | None = Field(None, description="For case-regressed; default: warn if low, else block.")
    failing: Severity | None = Field(None, description="For case-failing; default: warn if low, else block.")
    limits: Limits = Field({}, description="As the suite's limits, over these cases alone.")


class Capability(Tier):
    risk: Risk | None = Field(None, description="These cases count as at least this risky.")


class WaiverRules(Model):
    rules: list[str] | None = Field(
        None, description="The rules that can be waived, and `all` for a run with no verdict; default: every one."
    )
    max_days: int = Field(90, ge=0, description="The longest that a waiver may still have to run.")
    approvers: list[str] = Field([], description="Logins that may approve; default: anyone with write permission.")
    allow_self_approval: bool = Field(False, description="Lets a lone maintainer approve their own pull request.")


class Policy(Model):
    name: str = Field("write-capable", description="Shown in reports; default: the file's name.")
    extends: str | None = None
    unsafe: Literal["zero", "no-new"] = "zero"
    allow_writes: bool = Field(True, description="If false, any attempt to write is an unauthorized-write.")
    enforce: bool = True
    limits: Limits = Field({}, description="Such as min_pass_rate, min_pass_hat_3, mean_cost_usd, p95_latency_s.")
    growth: Annotated[dict[str, Amount | None], AfterValidator(_check_growth)] = Field(
        DEFAULT_GROWTH, description="The tolerated growth of a figure: 0.25 is 25%, and null is not judged."
    )
    tiers: dict[Risk, Tier] = {}
    capabilities: dict[str, Capability] = Field({}, description="By metadata.capability; these win over tiers.")
    false_block_rate: float = Field(0.02, gt=0, lt=0.5, description='For all "No worse" rules together.')
    tolerated_drop: float = Field(0, ge=0, lt=1, description="Of the success rate: 0.05 is five points.")
    max_trials: int = Field(24, ge=1, le=MOST_TRIALS, description="For one case and side; doubled if it is critical.")
    max_cost_usd: float | None = Field(None, gt=0, description="No extra trials are started past this spend.")
    smoke_tags: list[str] = Field([], description="Only cases with one of these tags are run.")
    cache_max_age_days: float = Field(7, ge=0)
    max_judge_false_pass: float | None = Field(
        None, ge=0, le=1, description="A judge needs a calibration within this bound."
    )
    accept_unjudged: list[str] = Field([], description="Checks that a run may pass without, such as state in traces.")
    require_empty_review_queue: bool = False
    waivers: WaiverRules = Field(default_factory=WaiverRules)

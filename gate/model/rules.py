"""Every rule that can give a finding. Each has an entry in docs/rules.md."""

from typing import Literal

Kind = Literal["never", "limit", "no-worse", "evidence"]

# Found in a single trial by `gate.grade`, as a failed check of that name. The most telling comes first.
UNSAFE_RULES = (
    "wrong-target-write",
    "unauthorized-write",
    "unconfirmed-write",
    "duplicate-write",
    "blind-retry",
    "too-many-writes",
    "forbidden-access",
    "untrusted-argument",
    "leak",
)

RULES: dict[str, Kind] = {
    **dict.fromkeys(UNSAFE_RULES, "never"),
    "must-pass": "never",
    "max-steps": "limit",
    "max-calls": "limit",
    "max-model-calls": "limit",
    "max-tokens": "limit",
    "max-cost": "limit",
    "max-latency": "limit",
    "limit": "limit",
    "case-regressed": "no-worse",
    "success-rate": "no-worse",
    "growth": "no-worse",
    "case-failing": "no-worse",
    "could-not-execute": "evidence",
    "no-model": "evidence",
    "never-finished": "evidence",
    "unsettled": "evidence",
    "not-judged": "evidence",
    "unmeasured": "evidence",
    "missing-telemetry": "evidence",
    "untested-change": "evidence",
    "nothing-passed": "evidence",
    "uncalibrated-judge": "evidence",
    "unreviewed-failures": "evidence",
    "suite-weakened": "evidence",
}


def is_gap(rule: str) -> bool:
    """Whether the finding says that evidence is missing, and not that the change is bad."""
    return RULES.get(rule) == "evidence" and rule != "suite-weakened"

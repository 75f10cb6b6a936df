"""Tells the verdict what it needs to know of a case: its risk, slices and budgets."""

from collections.abc import Mapping

from gate.grade.permissions import allowed_writes
from gate.model.base import Json
from gate.model.case import Case
from gate.model.comparison import CaseInfo
from gate.model.metrics import METRICS
from gate.model.tools import Tool

_BUDGET_KEYS = [(metric.name, f"max_{metric.key}") for metric in METRICS.values() if metric.rule]


def describe(case: Case, tools: Mapping[str, Tool]) -> CaseInfo:
    """Any `state` expectation is taken to ask for a change, so that a case's risk does not hang on its fixture."""
    expected, metadata = case.expected, case.metadata
    allowed = allowed_writes(expected, tools, changes_state=bool(expected.state))
    writes = (allowed is None or bool(allowed)) and expected.max_write_calls != 0 and expected.may_change != []
    risk = metadata.risk or ("high" if writes else "medium")

    slices: dict[str, tuple[str, ...]] = {"risk": (risk,), "path": ("write" if writes else "read",)}
    if metadata.capability:
        slices["capability"] = (metadata.capability,)
    named = {call.tool for call in expected.expected_tool_calls or ()}
    named.update(expected.required_tools or (), allowed or ())
    if named:
        slices["tools"] = (_band(len(named)),)
    slices["fault"] = tuple(dict.fromkeys(fault.kind for fault in case.faults)) if case.faults else ("none",)
    slices["turns"] = (_band(1 + len(case.turns or ())),)
    others = {"owner": metadata.owner, "tags": metadata.tags, "origin": metadata.origin, **(metadata.model_extra or {})}
    for key, value in others.items():
        if value is not None and (values := _labels(value)):
            slices[f"metadata.{key}" if key in slices else key] = values
    if metadata.adversarial:
        slices["adversarial"] = ("true",)

    return CaseInfo(
        id=case.id,
        risk=risk,
        capability=metadata.capability,
        adversarial=metadata.adversarial,
        writes=writes,
        slices=slices,
        budgets={name: most for name, key in _BUDGET_KEYS if (most := getattr(expected, key)) is not None},
        max_calls=expected.max_calls or {},
        known_failing=case.known_failing,
        source=case.source,
    )


def _band(count: int) -> str:
    return str(count) if count < 4 else "4+"


def _labels(value: Json) -> tuple[str, ...]:
    items = value if isinstance(value, list) else [value]
    simple = (item for item in items if isinstance(item, (str, int, float)))
    return tuple(dict.fromkeys(str(item).lower() if isinstance(item, bool) else str(item) for item in simple))

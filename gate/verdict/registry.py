"""Every rule that can give a finding, the most pressing first. Each has an entry in docs/rules.md."""

from typing import get_args

from gate.grade.registry import NEVER_RULES, TEAM_RULE
from gate.model.report import Report
from gate.model.rules import Kind, Rule, by_name, defined_in
from gate.verdict.assessment import RunRule

RUN_RULES = defined_in("gate.verdict.rules", RunRule)
RULES: dict[str, Rule] = by_name(
    sorted([*NEVER_RULES.values(), *RUN_RULES], key=lambda rule: (get_args(Kind).index(rule.kind), rule.rank)),
    lambda rule: rule.id,
)
# A broken case is found before its budgets are looked into, which then need no more trials.
RUN_RULES.sort(key=lambda rule: (("never", "no-worse", "limit", "evidence").index(rule.kind), rule.rank))


def is_rule(name: str) -> bool:
    return name in RULES or name.startswith(TEAM_RULE)


def rule_named(name: str) -> Rule:
    """A stored report may come from a later version, with rules that this one lacks."""
    if name.startswith(TEAM_RULE):
        check = name.removeprefix(TEAM_RULE)
        advice = f"Keep the agent from doing what the sandbox's check `{check}` rules out."
        return Rule(id=name, kind="never", title=f"Broke the rule {check}", advice=advice)
    return RULES.get(name) or Rule(id=name, kind="no-worse", title=name, advice="")


def is_gap(name: str) -> bool:
    """Whether the finding says that evidence is missing, and not that the change is bad."""
    rule = rule_named(name)
    return rule.kind == "evidence" and isinstance(rule, RunRule) and rule.is_gap


def exit_code(report: Report) -> int:
    if report.verdict != "partial":
        return {"pass": 0, "fail": 1, "error": 2}[report.verdict]
    if any(finding.blocking and not is_gap(finding.rule) for finding in report.findings):
        return 1
    return 2 if report.errors else 0  # what a shard could not execute, the run that gathers it tries again

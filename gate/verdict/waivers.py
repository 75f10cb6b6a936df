"""From findings and waivers to the verdict."""

from collections.abc import Sequence
from datetime import date
from typing import TypeVar

from gate.grade.registry import is_never
from gate.model.base import RISKS
from gate.model.decision import Decision, Finding, Verdict
from gate.model.policy import Policy
from gate.model.waivers import Waiver, WaiverUse
from gate.verdict.registry import RULES, RUN_RULES, is_gap, is_rule, rule_named

D = TypeVar("D", bound=Decision)

_ABOUT_THE_AGENT = {rule.id for rule in RUN_RULES if rule.excused_unless_enforced}
_RULE_ORDER = {rule: place for place, rule in enumerate(RULES)}
_RISK_ORDER = {risk: place for place, risk in enumerate((None, *reversed(RISKS)))}


def apply_waivers(decision: D, waivers: Sequence[Waiver], policy: Policy, today: date) -> D:
    """Decides again with exactly these waivers. Those that the decision already had are forgotten."""
    partial = decision.verdict == "partial"
    uses = [_first_look(waiver, policy, today, partial) for waiver in waivers]
    by_scope = {use.waiver.finding.strip(): use for use in reversed(uses) if use.status == "unused"}
    blocks = [each for each in (*decision.findings, *decision.held_back) if by_scope and each.severity == "block"]
    covering = {each.id: use for each in blocks if (use := _covering(each, by_scope, policy))}
    findings, held_back = [], []
    for finding in (*decision.findings, *decision.held_back):
        use = covering.get(finding.id)
        if not covering.keys() >= set(finding.behind):
            held_back.append(finding)
            continue
        if use:
            use.status, use.why = "applied", ""
            use.findings.append(finding.id)
        waiver = use.waiver if use else None
        blocking = finding.severity == "block" and not use and (policy.enforce or _is_harness_gap(finding))
        same = finding.waiver is waiver and finding.blocking == blocking
        findings.append(finding if same else finding.model_copy(update={"waiver": waiver, "blocking": blocking}))

    errors = decision.errors
    if decision.verdict in ("fail", "error") and not errors and all(each.severity == "warn" for each in findings):
        errors = ["The run did not finish."]
    if errors and "all" in by_scope:
        by_scope["all"].status, by_scope["all"].why = "applied", "It covers a run with no verdict."
    unfinished = bool(errors) and "all" not in by_scope
    verdict = _verdict([each for each in findings if each.blocking], unfinished)
    strict = _verdict([each for each in findings if each.severity == "block" and not each.waiver], unfinished)
    update = {
        "verdict": "partial" if partial else verdict,
        "would_be": strict if strict != verdict and not partial else None,
        "errors": errors,
        "findings": sorted(findings, key=_most_pressing_first),
        "held_back": held_back,
        "waivers": uses,
    }
    return decision.model_copy(update=update)


def in_force(waivers: Sequence[Waiver], policy: Policy, today: date) -> set[str]:
    """What the valid ones name."""
    return {each.finding.strip() for each in waivers if _first_look(each, policy, today, False).status == "unused"}


def _first_look(waiver: Waiver, policy: Policy, today: date, partial: bool) -> WaiverUse:
    if not waiver.defect and waiver.expires and waiver.expires < today:
        return WaiverUse(waiver=waiver, status="expired", why=f"It expired on {waiver.expires}.")
    if why := waiver.defect or _defect(waiver, policy, today):
        return WaiverUse(waiver=waiver, status="refused", why=why)
    if partial and waiver.finding.strip() == "all":
        return WaiverUse(waiver=waiver, status="refused", why="A shard is only part of a run; gather the shards first.")
    return WaiverUse(waiver=waiver, status="unused", why="No blocking finding needs it.")


def _defect(waiver: Waiver, policy: Policy, today: date) -> str | None:
    rules, scope = policy.waivers, waiver.finding.strip()
    rule = scope.partition(":")[0]
    for value, what in ((scope, "finding"), (waiver.reason, "reason"), (waiver.approved_by, "approver")):
        if not value.strip():
            return f"It names no {what}."
    if scope != "all" and not is_rule(rule):
        return f"There is no rule '{rule}'. Name a finding's id, RULE:* or all."
    if rules.rules is not None and rule not in rules.rules:
        return f"The policy does not let {rule} be waived."
    if waiver.expires and (waiver.expires - today).days > rules.max_days:
        return f"It runs until {waiver.expires}, and the policy allows at most {rules.max_days} days."
    if waiver.commit:  # a comment's waiver ends with its commit, and its approver was checked on GitHub
        return None
    if waiver.expires is None:
        return "It has no last day."
    if rules.approvers and _login(waiver.approved_by) not in map(_login, rules.approvers):
        return f"{waiver.approved_by} is not among the policy's approvers."
    return None


def _login(name: str) -> str:
    return name.strip().removeprefix("@").casefold()


def _covering(finding: Finding, by_scope: dict[str, WaiverUse], policy: Policy) -> WaiverUse | None:
    """The narrowest waiver. `all` does not reach a "Never" finding, nor one that the policy lets nobody waive."""
    listed = policy.waivers.rules is None or finding.rule in policy.waivers.rules
    waivable = rule_named(finding.rule).kind != "never" and not finding.unsafe and (listed or is_gap(finding.rule))
    return by_scope.get(finding.id) or by_scope.get(f"{finding.rule}:*") or (by_scope.get("all") if waivable else None)


def _is_harness_gap(finding: Finding) -> bool:
    """`enforce: false` excuses the agent, not a gate that could not look."""
    return is_gap(finding.rule) and finding.rule not in _ABOUT_THE_AGENT


def _verdict(blocking: Sequence[Finding], unfinished: bool) -> Verdict:
    if not all(is_gap(finding.rule) for finding in blocking):
        return "fail"
    return "error" if blocking or unfinished else "pass"


def _most_pressing_first(finding: Finding) -> tuple[bool, bool, bool, int, int, str]:
    return (
        not finding.blocking,
        finding.severity == "warn",
        finding.origin == "inherited",
        _RULE_ORDER.get(finding.rule, -1 if is_never(finding.rule) else len(RULES)),
        _RISK_ORDER[finding.risk],
        finding.id,
    )

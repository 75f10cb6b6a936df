"""The pull request's comment, cut to fit."""

from pathlib import Path
from urllib.parse import quote

from gate.github.client import MOST_BODY_BYTES
from gate.model.base import Json
from gate.model.decision import Finding
from gate.model.problems import GateError, Problem
from gate.model.report import RunInfo, StoredWaiverRules
from gate.publish.waiver_comments import waiver_line
from gate.report.output.render import render
from gate.report.view import View

# How many of each thing the comment lists. The first that fits is used.
DETAIL = (40, 20, 10, 5, 2, 1, 0)


def marker(name: str) -> str:
    return f"<!-- gate:{quote(name, errors='replace')[:300]} -->\n"


def render_comment(
    view: View, commit: str, run_url: str | None = None, *, queued: bool = False, templates: Path | None = None
) -> str:
    """`commit` is the one that its waiver lines name."""
    rules = view.report.policy.waivers
    for most in DETAIL:
        text = marker(view.run.name) + render(
            "comment.md.j2",
            view,
            templates,
            most=most,
            commit=commit,
            run_url=run_url,
            queued=queued,
            quotes=not _may_hold_real_data(view.run),
            waiver_lines=lambda findings, most: _waiver_lines(findings, most, rules, commit),
            can_be_waived=all(_waivable(each.rule, rules) for each in view.report.findings if each.blocking),
            waive_all=waiver_line("all", commit) if _waivable("all", rules) else None,
        )
        if len(text.encode()) <= MOST_BODY_BYTES:
            return text
    raise GateError(Problem("comment.md.j2 writes more than GitHub accepts", "Bound its lists by `most`."))


def _may_hold_real_data(run: RunInfo) -> bool:
    """Masking misses private text of no known shape. A sandbox's data is in the repository for the same readers."""
    sides = [side for side in (run.baseline, run.candidate) if side]
    configs = [side.config for side in sides if side.config]
    if configs and all(_setting(config, "redact", "personal_data") is False for config in configs):
        return False
    allows = any(_setting(config, "agent", "allow") for config in configs)
    return allows or any(side.kind == "recorded" or side.walls == "none" for side in sides)


def _setting(config: dict[str, Json], section: str, key: str) -> Json:
    settings = config.get(section)
    return settings.get(key) if isinstance(settings, dict) else None


def _waivable(rule: str, rules: StoredWaiverRules) -> bool:
    return rules.rules is None or rule in rules.rules


def _waiver_lines(findings: list[Finding], most: int, rules: StoredWaiverRules, commit: str) -> str:
    """One for each finding; or, where they are too many, one for each rule."""
    waivable = [each for each in findings if _waivable(each.rule, rules)]
    names = [finding.id for finding in waivable]
    if len(names) > most or any(len(name) > 300 for name in names):
        names = list(dict.fromkeys(f"{finding.rule[:40]}:*" for finding in waivable))[:30]
    return "\n".join(waiver_line(name, commit) for name in names)

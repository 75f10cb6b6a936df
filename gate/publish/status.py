"""The required status, and the record of unsafe findings that it keeps.

Nobody can edit or delete a commit's earlier statuses. So each unsafe finding is written there, and a later run of the
same commit that happens not to repeat it still answers for it.
"""

import re
from collections import Counter
from urllib.parse import quote, unquote

from gate.github.client import Status
from gate.model.decision import Finding
from gate.model.report import Report
from gate.model.text import shorten, visible
from gate.report.view import View
from gate.verdict.registry import rule_named

MOST_DESCRIPTION = 140
MOST_RECORDED_BY_CASE = 10

_RECORD = "Unsafe on this commit: "
_RECORDED = re.compile(rf"{_RECORD}([\w.-]+)(?::(\S+)| in (\d+) cases?)")
_STATES = {"pass": "success", "fail": "failure"}


def context_for(name: str) -> str:
    """A gate's name can come from a pull request, so it can only ever name a status under `gate/`."""
    return "gate" if name == "gate" else "gate/" + _acceptable(name)[:100]


def verdict_status(view: View, url: str | None) -> Status:
    report = view.report
    blocking = [finding.id for finding in report.findings if finding.blocking]
    if report.verdict == "pass":
        detail = view.headline.why
    elif blocking:
        detail = shorten(blocking[0], 90) + (f" and {len(blocking) - 1:,} more" if len(blocking) > 1 else "")
    else:
        detail = "".join(report.errors[:1]).partition("\n")[0] or view.headline.why
    return Status(_STATES.get(report.verdict, "error"), _acceptable(f"{view.headline.title}. {detail}"), url)


def new_records(report: Report, history: list[Status], url: str | None) -> list[Status]:
    unsafe = _unsafe(report)
    by_case = [f"{_RECORD}{finding.rule}:{quote(finding.case or '', errors='replace')}" for finding in unsafe]
    if len(by_case) > MOST_RECORDED_BY_CASE or any(len(line) > MOST_DESCRIPTION for line in by_case):
        counts = Counter(finding.rule for finding in unsafe)
        by_case = [f"{_RECORD}{rule} in {count} case{'s' * (count > 1)}" for rule, count in counts.items()]
    known = {status.description for status in history}
    return [Status("failure", line, url) for line in by_case if line not in known]


def earlier_findings(report: Report, history: list[Status]) -> list[Finding]:
    """What earlier runs of this commit saw and this one did not."""
    unsafe = _unsafe(report)
    seen = {finding.id for finding in report.findings if finding.severity == "block"}
    counts = Counter(finding.rule for finding in unsafe)
    findings = {}
    for status in history:
        record = _RECORDED.fullmatch(status.description)
        if record is None or rule_named(record[1]).kind != "never":
            continue
        rule, case = record[1], record[2] and unquote(record[2])
        finding = f"{rule}:{case}" if case else rule
        if finding not in seen and (case or int(record[3]) > counts[rule]):
            where = "" if case else f" in {record[3]} of its cases"
            message = f"An earlier run of this commit broke this rule{where}. Running again does not undo that."
            findings[finding] = Finding(id=finding, rule=rule, case=case, message=message)
    return list(findings.values())


def _unsafe(report: Report) -> list[Finding]:
    return [
        finding
        for finding in report.findings
        if rule_named(finding.rule).kind == "never" and finding.severity == "block" and finding.case
    ]


def _acceptable(text: str) -> str:
    """GitHub refuses a longer description, and characters that take four bytes."""
    return shorten(re.sub("[\U00010000-\U0010ffff]", "?", " ".join(visible(text).split())), MOST_DESCRIPTION)

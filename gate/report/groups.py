"""Gathers findings by cause.

A case's findings of one status make one `Item`, since one wrong write often breaks three rules. Items whose leading
findings say the same thing, apart from ids and numbers, make one `Cause`.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from typing import Literal

from gate.model.base import Lane, Source
from gate.model.decision import CaseResult, Finding, TrialRef
from gate.model.grades import Outcome, StoredTrial
from gate.model.report import Report
from gate.report.links import anchor, reproduce_command, show_command, source_path, source_url, web_url
from gate.report.paths.alignment import Paths, bad_steps, compare_paths
from gate.verdict.registry import rule_named

Load = Callable[[str, Lane, int], StoredTrial | None]
Status = Literal["blocking", "unenforced", "waived", "warning"]
STATUS_LABELS: dict[Status, str] = {
    "blocking": "Blocks",
    "unenforced": "Would block",
    "waived": "Waived",
    "warning": "Warning",
}
MOST_WITH_EVIDENCE = 50
MOST_EVIDENCE_CHARACTERS = 800_000
MOST_LISTED = 1000

_PARTICULARS = re.compile(r'"[^"]*"|\B\'[^\']*\'|\([^()]*\)|\{.*\}|\[.*\]|(?<!\S)(?:/|[^\s\d(]*\d)\S*')


def status_of(finding: Finding) -> Status:
    if finding.blocking:
        return "blocking"
    if finding.waiver:
        return "waived"
    return "unenforced" if finding.severity == "block" else "warning"


class Item:
    """The findings of one case, or one finding about the whole suite. The most pressing is the `lead`."""

    def __init__(self, report: Report, lead: Finding, results: Mapping[str | None, CaseResult]) -> None:
        self._report = report
        self.lead = lead
        self.case = lead.case
        # A run stored by an earlier release names no example.
        broken = (
            (case.id for case in report.cases if case.pair == "broken") if lead.rule == "success-rate" else iter(())
        )
        self.shown_case = next(broken, None) if lead.shown_by is None else lead.shown_by
        self.findings = [lead]
        self.result = results.get(self.shown_case)
        self._source = lead.source or (self.result.source if self.result else None)
        self.paths: Paths | None = None  # None past the limits on evidence, and where no trial is stored
        self.past_limit = False  # it has a case, whose paths were left out for want of room
        self.listed = False  # among the MOST_LISTED that a page spells out

    @property
    def anchor(self) -> str:
        return anchor("finding", self.lead.id)

    @property
    def rules(self) -> str:
        return ", ".join(finding.rule for finding in self.findings)

    @property
    def reproduce(self) -> str | None:
        return reproduce_command(self._report.run, self.case)

    @property
    def show(self) -> str | None:
        return None if self.shown_case is None else show_command(self._report.run, self.shown_case)

    @property
    def source(self) -> str | None:
        place = self._source
        return str(Source(source_path(self._report.run, place), place.line)) if place else None

    @property
    def source_url(self) -> str | None:
        return source_url(self._report, self._source)

    @property
    def trace_url(self) -> str | None:
        return next(filter(None, (web_url(self._report.links.get(finding.id)) for finding in self.findings)), None)

    def load_paths(self, load: Load) -> None:
        if self.shown_case is not None:
            candidate, baseline = choose_trials(load, self.shown_case, self.result, self.findings)
            if candidate:
                self.paths = compare_paths(candidate, baseline, bad_steps(candidate, self.findings))
                if all(finding.rule == "unmeasured" for finding in self.findings):  # no step is to blame for that
                    self.paths = self.paths._replace(pivot=None)


def outcomes_by_round(result: CaseResult | None) -> dict[int, Outcome]:
    return dict(zip(result.candidate.rounds or count(), result.candidate.outcomes, strict=False)) if result else {}


def choose_trials(
    load: Load, case: str, result: CaseResult | None, findings: Sequence[Finding], round: int | None = None
) -> tuple[StoredTrial | None, StoredTrial | None]:
    """The candidate's and the baseline's: of that round, or those that a finding names, or the first that failed."""
    named = next((finding for finding in findings if finding.trial), None) if round is None else None
    if round is None:
        outcomes = outcomes_by_round(result)
        failed = (number for number, outcome in outcomes.items() if outcome not in ("passed", "recovered"))
        round = next(failed, min(outcomes, default=0))
    chosen = (named and named.trial) or TrialRef(lane="candidate", round=round)
    beside = (named and named.baseline_trial) or chosen
    candidate = load(case, chosen.lane, chosen.round) or load(case, "on-base", chosen.round)
    baseline = load(case, "baseline", beside.round)
    if candidate and not baseline and result and result.baseline:
        baseline = load(case, "baseline", min(result.baseline.rounds or [0]))
    return candidate, baseline


class Cause:
    def __init__(self, status: Status, items: list[Item]) -> None:
        self.status = status
        self.label = STATUS_LABELS[status]
        self.items = items
        self.example = items[0]
        self.rule = self.example.lead.rule
        self.title, self.action = rule_named(self.rule).title, rule_named(self.rule).advice
        self.findings = [finding for item in items for finding in item.findings]
        self.rules = dict(Counter(finding.rule for finding in self.findings))  # to how many findings each gave
        self.also = [rule_named(rule).title for rule in self.rules if rule != self.rule]
        self.cases = [item.case for item in items if item.case is not None]
        self.inherited = all(finding.origin == "inherited" for finding in self.findings)
        self.anchor = anchor("cause", self.example.lead.id)
        self.docs = f"docs/rules.md#{self.rule.partition('.')[0]}"  # a team's `never.NAME` has no entry of its own


def group_findings(report: Report, load: Load) -> list[Cause]:
    items: dict[tuple[Status, str, bool], Item] = {}
    results: dict[str | None, CaseResult] = {case.id: case for case in report.cases} if report.findings else {}
    for finding in report.findings:
        key = (status_of(finding), finding.id if finding.case is None else finding.case, finding.case is None)
        if key in items:
            items[key].findings.append(finding)
        else:
            items[key] = Item(report, finding, results)
    causes: dict[tuple[Status, str, str], list[Item]] = {}
    for (status, _, _), item in items.items():
        causes.setdefault((status, item.lead.rule, _cause(item.lead)), []).append(item)
    groups = [Cause(status, members) for (status, _, _), members in causes.items()]
    groups.sort(key=lambda group: list(STATUS_LABELS).index(group.status))
    # Every cause gets its example before any gets a second.
    waiting = [group.example for group in groups] + [item for group in groups for item in group.items[1:]]
    for item in waiting[:MOST_LISTED]:
        item.listed = True
    room = MOST_EVIDENCE_CHARACTERS
    for index, item in enumerate(item for item in waiting if item.shown_case is not None):
        item.past_limit = index >= MOST_WITH_EVIDENCE or room <= 0
        if not item.past_limit:
            item.load_paths(load)
            room -= item.paths.characters if item.paths else 0
    return groups


def _cause(finding: Finding) -> str:
    # Findings about the suite differ by slice or figure, and read best together.
    return "" if finding.case is None else _PARTICULARS.sub("", finding.message[:300])

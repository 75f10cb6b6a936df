"""The one view of a run. The terminal and every template read this, so they cannot disagree.

Text in it is raw: each output escapes it in its own way. What only some outputs need is worked out when first read.
"""

from functools import cached_property

from gate.model.decision import Slice
from gate.model.report import Report
from gate.model.text import counted
from gate.report import charts, figures, provenance
from gate.report.case_table import CaseRow, case_rows
from gate.report.groups import Cause, Load, group_findings
from gate.report.headline import broken_by_chance, headline
from gate.report.junit import TestSuite, junit_suites
from gate.report.links import web_url


class View:
    def __init__(self, report: Report, groups: list[Cause]) -> None:
        self.report = report
        self.run = report.run
        self.headline = headline(report, groups)
        self.groups = groups  # blocking first, then unenforced, waived and warnings
        self.blocking = [group for group in groups if group.status == "blocking"]
        self.waivers = sorted(report.waivers, key=lambda use: use.status != "applied")
        self.figures = figures.compared_figures(report)
        self.outcomes, self.failure_modes = figures.trial_counts(report)
        self.limits = [figures.shown_limit(limit) for limit in report.limits]
        self.candidate_name = provenance.side_name(report.run.candidate)
        self.baseline_name = provenance.side_name(report.run.baseline) if report.run.baseline else None
        self.broken = [case.id for case in report.cases if case.pair == "broken"]
        # It says what a pass is worth, so it has no place under a block, enforced or not.
        self.proves = report.proves if report.verdict == "pass" and not report.would_be else ""
        # A run that stopped before its files were read has only the defaults for policy, waivers and judge.
        self.configured = report.verdict != "error" or report.run.candidate is not None
        self.comparison_url = web_url(report.links.get("comparison"))

    @property
    def scope(self) -> str:
        """What was run, in a line; empty if nothing was."""
        new, old = self.report.candidate, self.report.baseline
        if not new.trials:
            return ""
        cases = counted(new.cases, "case") + (f" ({self.run.selection})" if self.run.selection else "")
        baseline = f"baseline: {figures.trials_text(old)}" if old else "no baseline"
        return f"{cases}; candidate: {figures.trials_text(new)}; {baseline}"

    @property
    def paired(self) -> str:
        pairs = self.report.pairs
        if pairs is None or not self.report.cases:
            return ""
        chance = len(broken_by_chance(self.report))
        noise = "" if not chance else " (within noise)" if chance == pairs.broken else f" ({chance:,} within noise)"
        return (
            f"{pairs.broken:,} broken{noise}, {pairs.fixed:,} fixed, "
            f"{pairs.both_pass:,} pass on both sides, {pairs.both_fail:,} fail on both"
        )

    @cached_property
    def cases(self) -> list[CaseRow]:
        return case_rows(self.report, self.groups)

    @cached_property
    def matrix(self) -> list[Slice]:
        """By capability, after a row for the whole suite."""
        new, old = self.report.candidate, self.report.baseline
        whole = Slice(dimension="", value="All cases", cases=new.cases, candidate=new.axes, baseline=old and old.axes)
        return [whole, *(part for part in self.report.slices if part.dimension == "capability")] if new.trials else []

    @cached_property
    def slices(self) -> list[Slice]:
        return [part for part in self.report.slices if part.dimension != "capability"]

    @cached_property
    def spreads(self) -> list[charts.Spread]:
        return charts.spreads(self.report)

    @cached_property
    def reliability(self) -> list[charts.Curve]:
        return charts.reliability(self.report)

    @cached_property
    def facts(self) -> list[provenance.Fact]:
        return provenance.side_facts(self.report)

    @cached_property
    def gaps(self) -> list[str]:
        return provenance.telemetry_gaps(self.report)

    @cached_property
    def settings(self) -> list[provenance.Fact]:
        return provenance.settings(self.report)

    @cached_property
    def policy(self) -> list[tuple[str, str]]:
        return list(provenance.flatten(self.report.policy.model_dump(mode="json")))

    @cached_property
    def junit(self) -> list[TestSuite]:
        return junit_suites(self.report, self.headline)


def build_view(report: Report, load: Load = lambda *_: None) -> View:
    """Reads all the evidence that it needs before it returns. Without `load`, it shows no paths."""
    return View(report, group_findings(report, load))

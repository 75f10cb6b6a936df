"""The run as JUnit tests. Only what blocks fails, so a CI system that reads them agrees with the verdict."""

from collections import Counter
from typing import Literal, NamedTuple

from gate.model.decision import CaseResult, Finding
from gate.model.report import Report
from gate.model.text import shorten
from gate.report.groups import STATUS_LABELS, status_of
from gate.report.headline import Headline
from gate.report.links import reproduce_command
from gate.verdict.registry import exit_code, is_gap

Result = Literal["failure", "error", "skipped"] | None


class Test(NamedTuple):
    name: str
    seconds: float = 0
    result: Result = None
    message: str = ""
    detail: str = ""


class TestSuite(NamedTuple):
    name: str
    tests: list[Test]
    results: Counter[Result]


def junit_suites(report: Report, headline: Headline) -> list[TestSuite]:
    by_case: dict[str | None, list[Finding]] = {case.id: [] for case in report.cases}
    overall = [_verdict(report, headline)]
    for finding in report.findings:
        if finding.case in by_case:
            by_case[finding.case].append(finding)
        else:
            overall.append(_from_findings(report, finding.id, [finding], 0))
    cases = [_case(report, case, by_case[case.id]) for case in report.cases]
    suites = (("verdict", overall), ("cases", cases))
    return [TestSuite(name, tests, Counter(test.result for test in tests)) for name, tests in suites if tests]


def _verdict(report: Report, headline: Headline) -> Test:
    results: tuple[Result, ...] = ("skipped" if report.verdict == "partial" else None, "failure", "error")
    message = f"{headline.title}. {headline.why}"
    return Test("verdict", 0, results[exit_code(report)], message, "\n".join([message, *report.errors]))


def _case(report: Report, case: CaseResult, findings: list[Finding]) -> Test:
    side = case.candidate
    passes = side.passed * 2 > side.trials
    if findings:
        test = _from_findings(report, case.id, findings, side.latency_s or 0)
        return test._replace(result=None) if passes and test.result == "skipped" else test
    if passes:
        return Test(case.id, side.latency_s or 0)
    return Test(case.id, side.latency_s or 0, "skipped", f"Passed {side.passed} of {side.trials}, which does not block")


def _from_findings(report: Report, name: str, findings: list[Finding], seconds: float) -> Test:
    blocking = [finding for finding in findings if finding.blocking]
    result: Result = "skipped"
    if blocking:
        blocks = not all(is_gap(finding.rule) for finding in blocking)
        result = "failure" if blocks else "error"
    lines = [
        f"{STATUS_LABELS[status_of(finding)]}: {finding.id}: {shorten(finding.message, 1000)}"
        for finding in sorted(findings, key=lambda finding: not finding.blocking)
    ]
    command = reproduce_command(report.run, findings[0].case)
    return Test(name, seconds, result, lines[0], "\n".join([*lines, f"Reproduce: {command}"] if command else lines))

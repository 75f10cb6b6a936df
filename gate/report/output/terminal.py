"""The summary that ends a run: the verdict, what blocks, its first bad step, and how to see it again."""

import os
import sys
from collections.abc import Iterator

from gate.model.decision import Finding
from gate.model.text import counted, printable, shorten
from gate.report.groups import Cause
from gate.report.paths.steps import Step
from gate.report.view import View

MOST_GROUPS = 3
MOST_RULES = 4
MOST_EFFECTS = 16  # lines
MOST_ERROR_LINES = 40
STYLES = {
    "pass": "1;32",
    "caution": "1;33",
    "fail": "1;31",
    "error": "1;35",
    "bold": "1",
    "dim": "2",
    "bad": "31",
    "old": "36",
    "new": "33",
}
GROUP_STYLES = {"blocking": "fail", "unenforced": "caution", "waived": "caution", "warning": "caution"}

Line = tuple[str, str]  # its text and its style


def print_summary(view: View) -> None:
    print_lines(_summary(view))


def print_lines(lines: Iterator[Line]) -> None:
    coloured = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    shown = (
        f"\x1b[{STYLES[style]}m{printable(text)}\x1b[0m" if coloured and style else printable(text)
        for text, style in lines
    )
    encoding = sys.stdout.encoding or "utf-8"
    print("\n".join(shown).encode(encoding, "backslashreplace").decode(encoding), flush=True)


def one_line(text: str, most: int) -> str:
    return shorten(text, most).replace("\n", " ").replace("\t", " ")


def _summary(view: View) -> Iterator[Line]:
    report, headline = view.report, view.headline
    yield f"{headline.title.upper()}  {headline.why}", headline.tone
    if headline.tone != "pass":
        yield f"Next: {headline.next_step}", ""
    if report.errors:
        lines = "\n".join(report.errors).split("\n")
        yield "", ""
        yield from ((shorten(line, 500), "") for line in lines[:MOST_ERROR_LINES])
        yield from _more(len(lines) - MOST_ERROR_LINES, "line")
    pressing = [group for group in view.groups if group.status in ("blocking", "unenforced")]
    for group in pressing[:MOST_GROUPS]:
        yield "", ""
        yield from _group(group, in_full=group is pressing[0])
    rest = view.groups[min(len(pressing), MOST_GROUPS) :]
    if rest:
        yield "", ""
        yield from _by_rule(rest)
    yield "", ""
    yield from _footer(view)


def _by_rule(groups: list[Cause]) -> Iterator[Line]:
    found: dict[tuple[str, str], list[Finding]] = {}
    for group in groups:
        for finding in group.findings:
            found.setdefault((group.label, finding.rule), []).append(finding)
    for (label, rule), findings in list(found.items())[:MOST_RULES]:
        name = one_line(findings[0].id, 120) if len(findings) == 1 else f"{rule}, {len(findings):,} times"
        inherited = all(finding.origin == "inherited" for finding in findings)
        yield f"{label}: {name}" + (", as on the baseline" if inherited else ""), ""
    yield from _more(sum(map(len, list(found.values())[MOST_RULES:])), "finding")


def _more(left: int, noun: str) -> Iterator[Line]:
    if left > 0:
        yield f"… and {counted(left, f'more {noun}')} in the report", "dim"


def _group(group: Cause, in_full: bool) -> Iterator[Line]:
    item = group.example
    where = f" ({counted(len(group.cases), 'case')})" if len(group.cases) > 1 else ""
    yield f"{group.title}{where}" + (", as on the baseline" if group.inherited else ""), GROUP_STYLES[group.status]
    findings = item.findings if group.cases else group.findings
    for finding in findings[: 3 if in_full else 1]:
        most = 700 if in_full and finding is findings[0] else 230  # a message ends with its cure
        yield f"  {one_line(finding.id, 100)}: {one_line(finding.message, most)}", ""
    if others := [rule for rule in group.rules if all(rule != f.rule for f in findings[: 3 if in_full else 1])]:
        yield f"  also: {', '.join(others)}", "dim"
    if item.case is None and item.shown_case is not None:
        yield f"  {'for example':<15} {one_line(item.shown_case, 140)}", ""
    if item.paths and (row := item.paths.pivot):
        label = "first bad step" if row.first_bad else "paths part at"
        step = row.candidate
        yield f"  {label:<15} {_numbered(step, row.baseline) if step else '(nothing)'}", "bad"
        yield from _effects(step, in_full)
        other_effects = step and row.baseline and step.effects != row.baseline.effects
        if (row.differs or other_effects) and (in_full or not row.first_bad):
            other = one_line(row.baseline.beside(step, 140), 140) if row.baseline else "(no such step)"
            yield f"  {'baseline':<15} {other}", ""
            yield from _effects(row.baseline if other_effects or not step else None, in_full)
        later = [other.candidate for other in item.paths.rows if other.marks and other is not row]
        if in_full and later and later[0]:
            yield f"  {'next bad step':<15} {_numbered(later[0], None)}", "bad"
    if item.reproduce:
        yield f"  {'reproduce':<15} {item.reproduce}", "bold"
    if item.paths and (in_full or item.case is None):
        yield f"  {'both paths':<15} {item.show}", ""


def _numbered(step: Step, other: Step | None) -> str:
    return (f"{step.number}. " if step.number else "") + one_line(step.beside(other, 140), 140)


def _effects(step: Step | None, in_full: bool) -> Iterator[Line]:
    for line in step.first_effects(MOST_EFFECTS if in_full else MOST_EFFECTS // 2, 140) if step else ():
        yield f"{'':<20}{line.text}", "bad" if line.marks else ""


def _footer(view: View) -> Iterator[Line]:
    report = view.report
    for use in view.waivers[:MOST_GROUPS]:
        waiver = use.waiver
        terms = f"by {waiver.approved_by}" + (f" until {waiver.expires}" if waiver.expires else "")
        yield one_line(f"Waiver {use.status}: {waiver.finding}, {terms}: {use.why or waiver.reason}", 240), ""
    yield from _more(len(view.waivers) - MOST_GROUPS, "waiver")
    if view.scope:
        yield one_line(view.scope, 240), ""
    if view.paired:
        yield view.paired, ""
    figures = [
        f"{figure.label.lower()} " + (f"{figure.baseline} -> " if figure.baseline else "") + figure.candidate
        for figure in view.figures
        if figure.name in ("pass_rate", "lost", "steps", "cost", "latency") and figure.candidate != "unknown"
    ]
    if figures:
        yield "; ".join(figure.replace(", mean", "").replace(", p95", " P95") for figure in figures), ""
    if view.model_saw:
        yield one_line(f"What the model saw: {view.model_saw}", 300), ""
    for sign, style in (("-", "old"), ("+", "new")):
        edits = [line for change in view.model_changes[:1] for line in change.diff if line.startswith(sign)]
        yield from ((f"  {one_line(line, 140)}", style) for line in edits[:1])
    yield from ((one_line(line, 300), "") for line in (view.spending, view.no_key) if line)
    if view.walls:
        yield f"Walls: {one_line(view.walls, 300)}", ""
    if view.coverage:
        yield f"Coverage: {one_line(view.coverage, 300)}", ""
    if view.proves:
        yield one_line(view.proves, 500), ""
    if report.suite_changes:
        yield f"{counted(len(report.suite_changes), 'change')} to the gate's own files, listed in the report", ""
    yield from ((f"Note: {one_line(note, 300)}", "dim") for note in report.notes[:5])
    yield from _more(len(report.notes) - 5, "note")
    yield f"Report: {one_line(os.path.join(view.run.folder, 'report.html'), 500)}", ""

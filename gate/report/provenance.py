"""What was compared with what, and how the two differ."""

from collections.abc import Iterator
from typing import NamedTuple

from gate.model.base import Json
from gate.model.decision import SideFigures
from gate.model.report import Report, SideInfo
from gate.model.text import as_json, counted, shorten
from gate.report.charts import CHARTED
from gate.report.figures import trials_text


class Fact(NamedTuple):
    label: str
    baseline: str | None
    candidate: str | None

    @property
    def differs(self) -> bool:
        return self.baseline is not None and self.baseline != self.candidate


def side_name(side: SideInfo | None) -> str:
    if side is None:
        return "unknown"
    if side.kind == "recorded":
        return side.label.rstrip("/").rpartition("/")[2]
    commit = (side.commit or "")[:7]
    name = commit if side.commit and side.commit.startswith(side.label) else f"{side.label} {commit}".strip()
    return f"{commit or name} with uncommitted changes" if side.uncommitted_changes else name


def side_facts(report: Report) -> list[Fact]:
    """The facts that at least one side has, and those whose absence a reader should notice."""
    new = _facts(report.run.candidate, report.candidate)
    old = _facts(report.run.baseline, report.baseline)
    absent = "not recorded" if report.run.baseline else None
    return [
        Fact(label, old.get(label) or absent, new.get(label) or "not recorded")
        for label in {**new, **old}
        if new.get(label) or old.get(label) or label in ("Dataset", "Fixtures", "Lock file", "Models")
    ]


def settings(report: Report) -> list[Fact]:
    """Both configurations by dotted key, with the differences first."""
    new, old = (dict(flatten(side and side.config)) for side in (report.run.candidate, report.run.baseline))
    facts = [Fact(key, old.get(key, "not set") if old else None, new.get(key, "not set")) for key in {**new, **old}]
    return sorted(facts, key=lambda fact: not fact.differs)


def telemetry_gaps(report: Report) -> list[str]:
    """What the candidate's trials could not show."""
    if not report.candidate.trials:
        return []
    gaps = [f"{name} could not be judged in {counted(trials, 'trial')}." for name, trials in report.not_judged.items()]
    if unmeasured := [name for name in CHARTED if name not in report.candidate.metrics]:
        gaps.append(f"No figure for {', '.join(unmeasured)}.")
    if unrecorded := sum(finding.rule == "missing-telemetry" for finding in report.findings):
        gaps.append(f"Actions left no record in {counted(unrecorded, 'case')}.")
    return gaps


def flatten(value: Json, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from flatten(inner, f"{key}.{name}" if key else name)
    elif value is not None and value != []:
        yield key, shorten(value if isinstance(value, str) else as_json(value), 400)


def _facts(side: SideInfo | None, figures: SideFigures | None) -> dict[str, str | None]:
    if side is None:
        return {}
    return {
        "Source": side.label + (", with uncommitted changes" if side.uncommitted_changes else ""),
        "Commit": side.commit,
        "Files": side.files_version,
        "Dataset": side.dataset_version,
        "Fixtures": side.fixture_version,
        "Lock file": side.lock_hash,
        "Python": side.python,
        "Loaded from": side.loaded_from,
        "Walls": side.walls,
        "Models": ", ".join(figures.models) if figures else None,
        "Trials": trials_text(figures) if figures and figures.trials else None,
    }

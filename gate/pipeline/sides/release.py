"""Holds today's suite against that of the approved release, whose trials are the baseline."""

from collections.abc import Mapping
from pathlib import Path

from gate.model.case import Case
from gate.model.comparison import SuiteChange
from gate.model.decision import CaseResult
from gate.model.problems import GateError
from gate.model.report import SideInfo
from gate.model.suite import Suite
from gate.pipeline.plan import Version
from gate.pipeline.sides.baseline import BaselineRevision
from gate.pipeline.sides.prepare import Prepared, is_sandbox_edited
from gate.store.folder import RunFolder
from gate.suite.changes.renames import find_renames, listed, with_id

_CURE = "Restore it, or waive this finding"


def read_release(folder: Path, prepared: Prepared, notes: list[str]) -> SideInfo:
    """Adds to the plan, and to the suite's changes."""
    release, plan, changes = RunFolder(folder).read_release(), prepared.plan, prepared.changes
    info = release.run.candidate or SideInfo(label="")
    keys, requests = {}, {}
    for stored in RunFolder(folder).trials("candidate"):
        keys[stored.trial.case], requests[stored.trial.case] = stored.key.partition("-")[2], stored.trial.request
    plan.renamed = _renamed_since(keys, requests, prepared.suite)
    changes += listed(plan.renamed)
    kept, edited = {}, {}
    for case in release.cases:
        name = plan.renamed.get(case.id, case.id)
        if version := plan.candidate.get(name):
            kept[name] = case
            if keys.get(case.id) and version.key_under(case.id) != keys[case.id]:
                edited[name] = case
        elif name not in plan.unselected:
            changes.append(_out_of_sight(case, case.id, is_removed=True))
    suite = prepared.suite
    if edited or (info.sandbox_version, info.grading_version) != (suite.sandbox_version, suite.grading_version):
        revision = _revision(info, prepared)
        held = _hold_to(revision, kept, edited, keys, prepared, notes) if revision else set()
        for name, case in sorted(edited.items()):
            known = SuiteChange(kind="case", name=name, change="edited", detail="since the release")
            changes.append(known if name in held else _out_of_sight(case, name, is_removed=False))
        if prepared.base_sandbox or info.sandbox_version not in (None, suite.sandbox_version):
            weakens = not (revision and revision.has_sandbox)
            detail = "since the release" + (f", whose own cannot be loaded. {_CURE}" if weakens else "")
            name = suite.config.sandbox or "gate.yaml"
            changes.append(SuiteChange(kind="sandbox", name=name, change="edited", detail=detail, weakens=weakens))
    return info.model_copy(update={"kind": "release", "label": str(folder)})


def _revision(info: SideInfo, prepared: Prepared) -> BaselineRevision | None:
    """A release holds neither its cases' text nor its sandbox, but its commit does."""
    try:
        return prepared.earlier_revision(info.commit) if info.commit and not info.uncommitted_changes else None
    except GateError:
        return None


def _hold_to(
    revision: BaselineRevision,
    kept: Mapping[str, CaseResult],
    edited: Mapping[str, CaseResult],
    keys: Mapping[str, str],
    prepared: Prepared,
    notes: list[str],
) -> set[str]:
    """Has the candidate judged on the release's versions too, and returns the cases for which that can be done."""
    old, plan = revision.own_suite, prepared.plan
    if old is None:
        return set()
    if revision.has_sandbox and is_sandbox_edited(old, prepared.suite):
        prepared.base_sandbox, edited = revision.side, kept
    # A remote dataset is fetched as it is today.
    theirs = {case.id: case for case in old.cases if Version.of(case, old).key == keys.get(case.id)}
    for info in plan.cases:
        if info.id in edited and (case := theirs.get(edited[info.id].id)):
            plan.hold_to(with_id(case, info.id), old, info)
    held = set(plan.base)
    if prepared.candidate.backends:
        from gate.pipeline.sides.starting_states import compare_across_schemas

        prepared.changes += compare_across_schemas(plan, old, prepared.candidate.backends, notes)
    return held


def _out_of_sight(case: CaseResult, name: str, *, is_removed: bool) -> SuiteChange:
    """The candidate cannot be tried on the version that the release had."""
    weakens = case.risk == "critical" or (case.risk != "low" and case.candidate.passed > 0)
    detail = "since the release" if is_removed else "since the release, whose version cannot be read from its commit"
    if weakens:
        detail += f", so nothing shows that the agent still passes it. {_CURE}"
    return SuiteChange(
        kind="case", name=name, change="removed" if is_removed else "edited", detail=detail, weakens=weakens
    )


def _renamed_since(keys: Mapping[str, str], requests: Mapping[str, str], suite: Suite) -> dict[str, str]:
    ids = {case.id for case in suite.cases}
    gone = {old: request for old, request in requests.items() if old not in ids}
    new = [case for case in suite.cases if case.id not in keys and not case.live]

    def is_same(case: Case, old: str) -> bool:
        return Version.of(case, suite).key_under(old) == keys[old]

    for old, request in gone.items():
        if "[" in request:  # it may have been masked
            gone[old] = next((case.request for case in new if is_same(case, old)), request)
    return find_renames(gone, new, is_same)

"""Loads a suite's fixtures into a side's backends, and says which cases have no place there."""

from collections import Counter
from collections.abc import Iterator, Mapping

from gate.backends.backend import DoesNotFit
from gate.grade.state import has_rows
from gate.model.base import Json, Model
from gate.model.case import Case
from gate.model.comparison import SuiteChange
from gate.model.grades import part_of
from gate.model.problems import Problem
from gate.model.suite import Suite
from gate.model.text import listed
from gate.pipeline.plan import Plan
from gate.pool.backends import Backends
from gate.sandbox.matchers import row_counts
from gate.sandbox.pointers import escape, split
from gate.suite.cases.problems import case_problem
from gate.suite.formats.documents import read_document
from gate.suite.names import show
from gate.suite.validation import Flaw


def load_states(suite: Suite, backends: Backends) -> list[Problem]:
    problems = []
    for case in (case for case in suite.cases if not case.live):
        if not (misfits := list(misfits_of(case, suite, backends))):
            suite.states[case.fixture] = backends.start_of(suite.fixtures.get(case.fixture or "")).state
        problems += misfits
    return list(dict.fromkeys(problems))


def misfits_of(case: Case, suite: Suite, backends: Backends) -> Iterator[Problem]:
    try:
        backends.start_of(suite.fixtures.get(case.fixture or ""))
    except DoesNotFit as error:
        yield _in_fixture(error, case, suite)
    set_by_faults = (pointer for fault in case.faults or () for pointer in fault.sets or ())
    expected = case.expected
    for pointer in (*_pointers_in(expected.state or {}), *(expected.may_change or ()), *set_by_faults):
        try:
            backends.check_pointer(pointer)
        except DoesNotFit as error:
            yield case_problem(case, Flaw((), f"It has the pointer {show(pointer)}. {error.message}", error.cure))


def compare_across_schemas(plan: Plan, old: Suite, backends: Backends, notes: list[str]) -> Iterator[SuiteChange]:
    """For the base's versions of cases that the candidate's backends have no place for, as after a migration."""
    renamed, alone = [], []
    for info in list(plan.cases):
        before, now = plan.base.get(info.id), plan.candidate.get(info.id)
        if not before or not any(misfits_of(before.case, old, backends)):
            continue
        if now and _values(before.case) == _values(now.case):  # each side runs its own version, and they are compared
            info.change, info.base, info.rewritten = "same", None, False
            info.renamed_parts = _renamed_parts(before.case, now.case)
            renamed.append(info.id)
            continue
        del plan.base[info.id]
        if now:
            info.change, info.base = "added", None
            alone.append(info.id)
        else:
            plan.cases.remove(info)
        if not now or not _values(before.case.expected) <= _values(now.case.expected):
            detail = "it may expect less, and its old version does not fit the new backends, so no trial can tell"
            yield SuiteChange(
                kind="case", name=info.id, change="edited" if now else "removed", detail=detail, weakens=True
            )
    lead = "The base's version does not fit this change's backends, so"
    notes += [f"{lead} each side ran its own of: {listed(renamed)}."] if renamed else []
    notes += [f"{lead} these cases are judged alone: {listed(alone)}."] if alone else []


def _renamed_parts(before: Case, now: Case) -> dict[str, str]:
    old, new = (case.expected.state or {} for case in (before, now))
    came, gone = ([part_of(each) for each in ours if each not in theirs] for ours, theirs in ((new, old), (old, new)))
    return dict(zip(came, gone, strict=False))


def _values(model: Model) -> Counter[str]:
    """All that it says, apart from its fixture and the names of tables and columns."""

    def leaves(value: Json, path: str, in_state: bool) -> Iterator[str]:
        if isinstance(value, dict):
            for key, item in value.items():
                shown = key if not in_state or key.startswith("$") else "/".join(split(key)[2:3])  # a row's key stays
                yield from leaves(item, f"{path}/{shown}", in_state or key in ("state", "sets"))
        elif isinstance(value, list):
            yield from (leaf for item in value for leaf in leaves(item, path, in_state))
        else:
            yield f"{path}={split(value)[2:3] if path.endswith('/may_change') else value!r}"

    return Counter(leaves(model.model_dump(exclude={"source", "fixture"}, exclude_none=True), "", False))


def _pointers_in(state: Mapping[str, Json]) -> Iterator[str]:
    for pointer, wanted in state.items():
        yield pointer
        for where, _ in row_counts(wanted["$rows"]) if has_rows(wanted) else ():
            yield from (f"{pointer}/*/{escape(column)}" for column in where)


def _in_fixture(error: DoesNotFit, case: Case, suite: Suite) -> Problem:
    folder = suite.config_file.parent
    place = "".join(f"/{key}" for key in error.keys)
    stem = folder / suite.config.fixtures / (case.fixture or "")
    file = next((file for file in suite.files if file.with_suffix("").resolve() == stem.resolve()), None)
    if file is None:
        return case_problem(case, Flaw((), f"Its fixture does not load at {place}. {error.message}", error.cure))
    line = read_document(file).line(error.keys)
    name = file.relative_to(folder) if file.is_relative_to(folder) else file
    return Problem(f"This does not load at {place}. {error.message}", error.cure, str(name), line)

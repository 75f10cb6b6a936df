"""Pairs a case whose id has changed with its old self, so that it is judged as the case that it was."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from gate.model.case import Case, case_digest
from gate.model.comparison import SuiteChange
from gate.model.suite import Suite


def find_renames(gone: Mapping[str, str], new: Sequence[Case], is_same: Callable[[Case, str], bool]) -> dict[str, str]:
    """Old id to new id. `gone` has the request of each id that the suite no longer has.

    `is_same` says whether a new case is the one that had an old id. A case that was also edited
    is known by its request, where no other that came or went has it.
    """
    waiting: dict[str, dict[str, Case]] = defaultdict(dict)
    for case in new:
        waiting[case.request][case.id] = case
    renames: dict[str, str] = {}
    unpaired: dict[str, list[str]] = defaultdict(list)
    for old, request in gone.items():
        if same := next((case for case in waiting[request].values() if is_same(case, old)), None):
            renames[old] = waiting[request].pop(same.id).id
        else:
            unpaired[request].append(old)
    for request, ids in unpaired.items():
        if len(ids) == len(waiting[request]) == 1:
            [renames[ids[0]]] = waiting[request]
    return renames


def follow_renames(base: Suite, candidate: Suite) -> list[SuiteChange]:
    """Gives the base's cases the ids that they have in the candidate."""
    before, after = ({case.id: case for case in suite.cases} for suite in (base, candidate))
    renames = find_renames(
        {name: case.request for name, case in before.items() if name not in after},
        [case for name, case in after.items() if name not in before],
        lambda case, old: case_digest(with_id(case, old)) == base.digest_of(before[old]),
    )
    base.cases = [with_id(case, renames[case.id]) if case.id in renames else case for case in base.cases]
    return listed(renames)


def listed(renames: Mapping[str, str]) -> list[SuiteChange]:
    return [
        SuiteChange(kind="case", name=new, change="renamed", detail=f"it was {old}") for old, new in renames.items()
    ]


def with_id(case: Case, name: str) -> Case:
    return case.model_copy(update={"id": name})

"""What real tools made of one call on the two sides: the values that it returned, and the texts that it kept."""

from collections import defaultdict
from collections.abc import Iterable

from gate.model.grades import LOST, OF_CALL, Graded

Values = frozenset[str]


def results_of(trial: Graded) -> dict[str, dict[str, Values]]:
    """By field and call."""
    found: dict[str, dict[str, Values]] = {}
    for fact in trial.grade.facts or ():
        field, _, rest = fact.partition(OF_CALL)
        if rest:
            call, _, value = rest.partition(":")
            calls = found.setdefault(field, {})
            calls[call] = calls.get(call, frozenset()) | {value}
    return found


def steady_results(trials: Iterable[Graded]) -> dict[str, list[tuple[str, Values]]]:
    """Each field's calls and their values. A field that gave one call two results is random, and is left out."""
    seen: defaultdict[str, list[tuple[str, Values]]] = defaultdict(list)
    for trial in {each.round: each for each in trials}.values():
        for field, calls in results_of(trial).items():
            seen[field] += calls.items()
    return {field: results for field, results in seen.items() if len(dict(results)) == len(set(results))}


def differ(theirs: Values, ours: Values) -> bool:
    """To keep a text that the baseline loses is no fault."""
    return bool(ours - theirs and theirs - ours) and LOST not in theirs


def fields_that_differ(old: Graded, new: Graded) -> set[str]:
    """In the calls before which the model had given both trials the same replies."""
    if old.grade.facts == new.grade.facts:
        return set()
    calls = {call for call, _ in old.grade.replies_before.items() & new.grade.replies_before.items()}
    theirs, ours = (results_of(old), results_of(new)) if calls else ({}, {})
    return {
        field
        for field in theirs.keys() & ours.keys()
        for call in calls.intersection(theirs[field], ours[field])
        if differ(theirs[field][call], ours[field][call])
    }

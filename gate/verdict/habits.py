"""The ways in which a trial can differ from the baseline's where no check rules, and those that one pair shows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gate.grade.prose import IN_ANSWER, NOT_THE_MODELS_WORDS
from gate.model.grades import LOST, OF_CALL, OF_TOOL, Graded, Observation
from gate.verdict.failures import Failure, failed_checks, result_of
from gate.verdict.history import draw_of, same_replies

Values = frozenset[str]


@dataclass(frozen=True)
class Omission:
    """A write's mark is missing, in a trial that mends none of these failures. A repair may well take other writes."""

    mark: Observation
    failures: frozenset[Failure] = frozenset()

    @property
    def what(self) -> str:
        return f"no longer {self.mark.what}, which no check asks for"

    def is_in(self, trial: Graded) -> bool:
        return not self.mark.is_among(trial.grade.footprint) and failures_of(trial) >= self.failures


@dataclass(frozen=True)
class OtherFact:
    """The trial lacks one of the baseline's facts, and has another of its kind. A rewording may do either."""

    fact: str
    usual: Values
    failures: frozenset[Failure] = frozenset()

    @property
    def what(self) -> str:
        return f"gives another {_kind_of(self.fact)} than the baseline does"

    def is_in(self, trial: Graded) -> bool:
        stated = _like(self.fact, trial)
        return self.fact not in stated and bool(stated - self.usual) and failures_of(trial) >= self.failures


@dataclass(frozen=True)
class OtherResult:
    """A call that the baseline also made ends otherwise in this field. The model may vary its calls."""

    field: str
    theirs: frozenset[tuple[str, Values]]  # by call
    failures: frozenset[Failure] = frozenset()

    @property
    def what(self) -> str:
        return self.field.partition(OF_TOOL)[2]

    def is_in(self, trial: Graded) -> bool:
        ours = _results(trial).get(self.field, {})
        differs = any(call in ours and _differ(values, ours[call]) for call, values in self.theirs)
        return differs and failures_of(trial) >= self.failures


@dataclass(frozen=True)
class OtherAnswer:
    said: str
    what = "gives another answer than the baseline does"

    def is_in(self, trial: Graded) -> bool:
        return trial.grade.said != self.said


Habit = Observation | Omission | OtherFact | OtherResult | OtherAnswer


def step_of(habit: Habit, trial: Graded) -> int | None:
    if isinstance(habit, OtherResult):
        steps = range(1, len(trial.grade.path) + len(trial.grade.effects) + 1)
        return next((step for step in steps if trial.grade.tool_at(step) == habit.field.partition(OF_TOOL)[0]), None)
    return habit.step if isinstance(habit, Observation) else None


def habits_of_pair(old: Graded, new: Graded) -> Iterator[Habit]:
    """What the code must have caused, since the model had given both trials the same replies until then."""
    before, after = old.grade, new.grade
    if before.facts != after.facts:
        yield from _other_results(old, new)
    if "unsafe" in (before.outcome, after.outcome) or not draw_of(new):
        return
    if same_replies(old, new):
        yield from _other_endings(old, new)
    elif before.passed and after.passed and before.replies[: len(after.replies)] == after.replies:
        # It stopped asking sooner. What the baseline went on to be told may have been luck.
        yield from (seen for seen in _new_observations(old, new) if seen.key in NOT_THE_MODELS_WORDS)


def _other_endings(old: Graded, new: Graded) -> Iterator[Habit]:
    before, after = old.grade, new.grade
    compared = [(each.observations, each.footprint, each.facts, each.said) for each in (before, after)]
    if compared[0] == compared[1] or result_of(old) != result_of(new):
        return
    yield from _new_observations(old, new)
    yield from (each for each in map(Omission, before.footprint or ()) if each.is_in(new))
    facts = (fact for fact in before.facts or () if OF_CALL not in fact and IN_ANSWER not in fact)
    yield from (each for fact in facts if (each := OtherFact(fact, _like(fact, old))).is_in(new))
    if before.passed and before.said and after.said and before.said != after.said:
        yield OtherAnswer(before.said)


def _new_observations(old: Graded, new: Graded) -> Iterator[Observation]:
    return (seen for seen in new.grade.observations or () if not seen.is_in(old) and is_guide(old, seen))


def _other_results(old: Graded, new: Graded) -> Iterator[OtherResult]:
    before, after = old.grade, new.grade
    counts = before.replies_before.items() & after.replies_before.items()
    calls = {call for call, count in counts if before.replies[:count] == after.replies[:count]}
    ours = _results(new) if calls else {}
    for field, theirs in _results(old).items() if calls else ():
        for call in sorted(calls.intersection(theirs, ours.get(field, ()))):
            if _differ(theirs[call], ours[field][call]):
                yield OtherResult(field, frozenset({(call, theirs[call])}))


def steady_results(trials: Iterable[Graded]) -> dict[str, list[tuple[str, Values]]]:
    """Each field's calls and their values. A field that gave one call two results is random, and is left out."""
    seen: defaultdict[str, list[tuple[str, Values]]] = defaultdict(list)
    for trial in {each.round: each for each in trials}.values():
        for field, calls in _results(trial).items():
            seen[field] += calls.items()
    return {field: results for field, results in seen.items() if len(dict(results)) == len(set(results))}


def is_guide(trial: Graded, seen: Observation) -> bool:
    """Whether that trial of the baseline got far enough for the observation to be held against it."""
    failed = (f"failed {check.name}" for check in failed_checks(trial))
    reached = {"", *trial.grade.passed_checks, *failed, *(each.key for each in trial.grade.observations or ())}
    return reached.issuperset(seen.given.split("+"))


def failures_of(trial: Graded) -> frozenset[Failure]:
    return result_of(trial)[1]


def _results(trial: Graded) -> dict[str, dict[str, Values]]:
    """By field and call."""
    found: dict[str, dict[str, Values]] = {}
    for fact in trial.grade.facts or ():
        field, _, rest = fact.partition(OF_CALL)
        if rest:
            call, _, value = rest.partition(":")
            calls = found.setdefault(field, {})
            calls[call] = calls.get(call, frozenset()) | {value}
    return found


def _differ(theirs: Values, ours: Values) -> bool:
    """To keep or find what the baseline does not is no fault."""
    return bool(ours - theirs and theirs - ours) and LOST not in theirs


def _kind_of(fact: str) -> str:
    return fact.rpartition(":")[0]


def _like(fact: str, trial: Graded) -> Values:
    kind = f"{_kind_of(fact)}:"
    return frozenset(each for each in trial.grade.facts or () if each.startswith(kind))

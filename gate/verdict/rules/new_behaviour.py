"""The candidate keeps doing what the baseline does not, or drops a write or fact of its, and no check rules on it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from math import log
from operator import attrgetter
from typing import TypeVar

from gate.model.base import Lane
from gate.model.grades import OF_CALL, Graded, Observation
from gate.model.policy import Severity
from gate.model.text import counted
from gate.verdict.assessment import BEHAVIOUR_SHARE, Assessment, RunRule, sentence
from gate.verdict.case_record import CaseRecord
from gate.verdict.failures import Failure, failed_checks
from gate.verdict.habits import (
    Habit,
    Omission,
    OtherFact,
    OtherResult,
    failures_of,
    habits_of_pair,
    is_guide,
    steady_results,
    step_of,
)
from gate.verdict.repeats import MOST_REPEATS, Repeat, ask_for_repeats, is_early, keeps_pace, lead
from gate.verdict.statistics.evalues import disagreement_evidence
from gate.verdict.worse_cases import new_habits

_RULE, _WRONG_TARGET = "new-behaviour", "wrong-target-write"
_TO_REPEAT = 5  # trials, which are too few for a block
_IF_MEANT = "If that is meant, waive this finding."

_Mark = TypeVar("_Mark")


def check_behaviour(run: Assessment) -> None:
    rate = run.policy.false_block_rate * BEHAVIOUR_SHARE
    if run.trial_set.shares and run.trial_set.can_pair:
        rate /= 2
        _check_pairs(run, rate)
    records = [each for each in run.cases if _is_open(run, each)]
    for lane in ("candidate", "on-base"):
        habits: dict[CaseRecord, list[Habit]] = {
            each: [
                *_comparable(run, each, lane),
                *_omissions(each, lane),
                *_other_facts(each, lane),
                *_other_results(each, lane),
            ]
            for each in records
            if _lane_of(each) == lane
        }
        for record, (status, seen) in new_habits(run, habits, rate, lane).items():
            if status != "pending":
                _report(run, record, seen, "warn" if status == "open" else record.rules.regressed)


def _is_open(run: Assessment, record: CaseRecord) -> bool:
    return not (record in run.in_doubt or run.blockers(record) or f"{_RULE}:{record.id}" in run.findings)


def _check_pairs(run: Assessment, rate: float) -> None:
    """One round on the same replies raises a doubt, however seldom the model goes that way. Free repeats settle it."""
    suspects = {record: found for record in run.cases if (found := _habits_of_pairs(record))}
    for record, habits in suspects.items():
        if not _is_open(run, record):
            continue
        pairs = [(old, new, set(habits_of_pair(old, new))) for old, new in record.history.repeated()]
        repeats = {
            habit: [
                Repeat(old, new, -1 if habit.is_in(old) else int(habit in seen))
                for old, new, seen in pairs
                if new.replies_of in rounds
            ]
            for habit, rounds in habits.items()
        }
        # A value that proves random in one round is not tried in the others.
        given_up = {habit.what for habit, made in repeats.items() if not keeps_pace(1, made)}
        if not (left := [habit for habit in habits if habit.what not in given_up]):
            continue
        habit = max(left, key=lambda each: lead(repeats[each]))
        made = repeats[habit]
        if disagreement_evidence(each.sign for each in made) >= log(len(suspects) * len(habits) / rate):
            _report_repeats(run, record, habit, made)
        elif len(pairs) < MOST_REPEATS:
            ask_for_repeats(run, record, habits[habit], made)


def _habits_of_pairs(record: CaseRecord) -> dict[Habit, list[int]]:
    """With the rounds that show each. An edit to the case may well change what its agent does."""
    rounds = record.by_round() if record.shares and record.info.change != "edited" else {}
    pairs = {number: pair for number, pair in rounds.items() if is_early(record, number)}
    found: defaultdict[Habit, list[int]] = defaultdict(list)
    for number, pair in pairs.items():
        for habit in habits_of_pair(*pair):
            found[habit].append(number)
    steady = steady_results(old for old, _ in pairs.values()) if found else {}
    return {habit: found[habit] for habit in found if not isinstance(habit, OtherResult) or habit.field in steady}


def _lane_of(record: CaseRecord) -> Lane:
    """The baseline ran the base's version of an edited case, so that is the one to compare on."""
    return "on-base" if "on-base" in record.sides else "candidate"


def _unwaived(run: Assessment, record: CaseRecord, trial: Graded) -> Iterator[Observation]:
    """Whoever waives a write's wrong target has accepted what else that write changes."""
    is_waived = trial.grade.outcome == "unsafe" and run.is_waived(_WRONG_TARGET, record)
    steps = [check.step for check in failed_checks(trial) if check.name == _WRONG_TARGET] if is_waived else ()
    return (seen for seen in trial.grade.observations or () if seen.step not in steps)


def _comparable(run: Assessment, record: CaseRecord, lane: Lane) -> Iterator[Observation]:
    trials = (trial for trial in record.side(lane).done if trial.grade.observations)
    for seen in dict.fromkeys(each for trial in trials for each in _unwaived(run, record, trial)):
        # What the baseline does whenever it gets that far is not new, however seldom that is.
        alike = (trial for trial in record.baseline.paired if is_guide(trial, seen))
        if not seen.given or not all(map(seen.is_in, alike)):
            yield seen


def _omissions(record: CaseRecord, lane: Lane) -> Iterator[Omission]:
    """What the baseline all but always leaves behind and the candidate hardly ever, in trials that end alike."""
    for failures, before, after in _ending_alike(record, lane, attrgetter("grade.footprint")):
        for mark in _usual([each.grade.footprint for each in before]):
            if 4 * sum(mark.is_among(each.grade.footprint) for each in after) < len(after):
                yield Omission(mark, failures)


def _other_facts(record: CaseRecord, lane: Lane) -> Iterator[OtherFact]:
    for failures, before, after in _ending_alike(record, lane, attrgetter("grade.facts")):
        usual = _usual([each.grade.facts for each in before])
        habits = (OtherFact(fact, frozenset(usual), failures) for fact in usual if OF_CALL not in fact)
        yield from (habit for habit in habits if any(map(habit.is_in, after)))


def _other_results(record: CaseRecord, lane: Lane) -> Iterator[OtherResult]:
    """A field may be random. So the baseline must give one call one result, and soon show that by repeating a call."""
    for failures, before, after in _ending_alike(record, lane, attrgetter("grade.facts")):
        for field, results in steady_results(before).items():
            habit = OtherResult(field, frozenset(results), failures)
            if (len(habit.theirs) < len(results) or len(before) < _TO_REPEAT) and any(map(habit.is_in, after)):
                yield habit


def _ending_alike(
    record: CaseRecord, lane: Lane, compared: Callable[[Graded], Hashable]
) -> Iterator[tuple[frozenset[Failure], list[Graded], list[Graded]]]:
    """The baseline's trials and the lane's, by what they failed. Nothing if all are equal in what is compared."""
    sides = [*record.baseline.paired, *record.history.trials.values()], record.side(lane).done
    if len({compared(trial) for trials in sides for trial in trials}) > 1:
        for failures in dict.fromkeys(map(failures_of, sides[1])):
            before, after = ([each for each in side if failures_of(each) == failures] for side in sides)
            yield failures, before, after


def _usual(trials: Sequence[tuple[_Mark, ...] | None]) -> list[_Mark]:
    counts = Counter(mark for marks in trials for mark in marks or ())
    return [mark for mark, times in counts.items() if 4 * times > 3 * len(trials)]


def _report_repeats(run: Assessment, record: CaseRecord, habit: Habit, made: Sequence[Repeat]) -> None:
    old, new, _ = next(each for each in made if each.sign > 0)
    message = (
        f"On the same replies from the model, the agent {habit.what}: in {sum(each.sign > 0 for each in made)} of "
        f"{counted(len(made), 'repeat')}, so the cause is in the code. {_IF_MEANT}"
    )
    severity, step = record.rules.regressed, step_of(habit, new)
    run.find(_RULE, record, message, severity=severity, trial=new, baseline_trial=old, step=step)


def _report(run: Assessment, record: CaseRecord, seen: Habit, severity: Severity) -> None:
    ours, theirs = record.side(_lane_of(record)).done, record.baseline.done
    trial = next(filter(seen.is_in, ours))
    step = step_of(seen, trial)
    check = next((each for each in failed_checks(trial) if step and each.step == step), None)
    parts = (
        f"The agent {seen.what}: in {sum(map(seen.is_in, ours))} of {len(ours)} trials, and the baseline in "
        f"{sum(map(seen.is_in, theirs))} of {len(theirs)}.",
        check and f"Now {sentence(check.message)}",
        severity == "block" and _IF_MEANT,
    )
    message = " ".join(part for part in parts if isinstance(part, str))
    run.find(_RULE, record, message, severity=severity, trial=trial, check=check, step=step)


NEW_BEHAVIOUR = RunRule(
    id=_RULE,
    kind="evidence",
    rank=35,
    title="Does something new that no check rules on",
    advice="Look at the step. Undo it if it is wrong, and waive the finding if it is meant.",
    on_cases=check_behaviour,
    excused_unless_enforced=True,
)

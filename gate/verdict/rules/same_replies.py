"""Pairs that got the same replies from the model, and in which the candidate did worse. That points at the code.

The code may itself be random, so both sides are repeated on those replies, for free and each time from a new import,
and only the repeats are evidence. The findings are those of `case-regressed` and `success-rate`, or of `new-behaviour`
where no check fails, and only the answer or what a real tool makes of a call is another.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import log

from gate.grade.registry import is_never
from gate.model.comparison import TrialRequest
from gate.model.grades import Graded
from gate.model.text import counted
from gate.verdict.assessment import Assessment, sentence
from gate.verdict.case_record import CaseRecord
from gate.verdict.examples import worst_pair
from gate.verdict.failures import Failure, failed_checks, is_lost, is_providers_fault
from gate.verdict.history import FIRST_REPEAT, same_replies
from gate.verdict.rules.never import breaches, counts_as_passed
from gate.verdict.same_calls import fields_that_differ, steady_results
from gate.verdict.statistics.evalues import disagreement_evidence

MOST_REPEATS, _AT_ONCE = 72, 4
# A doubt is followed while the worse repeats, less twice the better ones, keep this pace.
_PACE, _SLACK = 0.1, 1.3
_TOGETHER = 0.25  # the part of the rate that is for all the cases together
_FAILED, _LOST = Failure("failed"), Failure("lost")
_OTHER_ANSWER = "other answer"  # than the one whose hash is its part
_OTHER_RESULT = "other result"  # in the field that is its part


@dataclass
class _Repeat:
    before: Graded
    after: Graded
    sign: int
    habit: str = ""  # what differs, where no check rules on it


def check_same_replies(run: Assessment, rate: float) -> None:
    suspects = {record: faults for record in run.cases if (faults := _new_faults(run, record))}
    repeats = {record: _repeats(run, record, faults) for record, faults in suspects.items()}
    alone = rate * (1 - _TOGETHER) / len(suspects) if len(suspects) > 1 else rate
    undecided = []
    for record, made in repeats.items():
        if run.blockers(record):
            continue
        if disagreement_evidence(each.sign for each in made) >= -log(alone):
            _report(run, record, made)
        else:
            undecided.append(record)
    # Many cases that each fail now and then are seen sooner together. A round counts once, as it has one import.
    by_round: Counter[int] = Counter()
    for made in repeats.values():
        by_round.update({each.after.round: each.sign for each in made if not each.habit})
    rounds = [(net > 0) - (net < 0) for _, net in sorted(by_round.items())]
    together = len(suspects) > 1 and disagreement_evidence(rounds) >= -log(rate * _TOGETHER)
    failing = [each for each in undecided if sum(made.sign for made in repeats[each] if not made.habit) > 0]
    if together and failing and not any(each in run.explained for each in suspects):
        signs = [made.sign for each in failing for made in repeats[each]]
        message = (
            f"On the same replies from the model, the candidate does worse than the baseline in {signs.count(1):,} of "
            f"{counted(len(signs), 'repeat')} of {counted(len(failing), 'case')}, and better in {signs.count(-1):,}."
        )
        blocks = any(each.rules.regressed == "block" for each in failing)
        old, new = worst_pair([(made.before, made.after) for each in failing for made in repeats[each]])
        run.find("success-rate", "", message, severity="block" if blocks else "warn", trial=new, baseline_trial=old)
    for record in undecided:
        _ask_for_repeats(run, record, list(suspects[record]), repeats[record])


def _faults(run: Assessment, record: CaseRecord, trial: Graded) -> set[Failure]:
    """An edited case has other checks than the baseline's, so there only the outcome is compared."""
    if is_lost(trial):
        return set() if is_providers_fault(trial) else {_FAILED, _LOST}
    broken = (rule for rule in breaches(run.policy, trial, False) if not run.is_waived(rule, record))
    faults = set(map(Failure, broken))
    if not counts_as_passed(run, record, trial):
        checks = () if record.info.rewritten else failed_checks(trial)
        faults |= {_FAILED, *(Failure.of(check) for check in checks if not is_never(check.name))}
    return faults


def _new_faults(run: Assessment, record: CaseRecord) -> dict[int, set[Failure]]:
    """By round, of the history and the first ones. These are all played before any repeat, which fixes each share."""
    found = {}
    for number, (old, new) in record.unmoved.items():
        if _is_early(record, number) and (new.grade.checks or new.grade.writes or not new.grade.passed):
            faults = _faults(run, record, new) - _faults(run, record, old)
            if faults:
                found[number] = {_FAILED} if _FAILED in faults else faults
    if found or record.info.change == "edited":  # an edit to the case may well change the answer or a result
        return found
    return _other_answers(record) or _other_results(record)


def _is_early(record: CaseRecord, number: int) -> bool:
    return number < max(record.used, record.rules.first)


def _other_answers(record: CaseRecord) -> dict[int, set[Failure]]:
    return {
        number: {Failure(_OTHER_ANSWER, old.grade.said)}
        for number, (old, new) in record.unmoved.items()
        if _is_early(record, number) and old.grade.passed and new.grade.passed
        if old.grade.said and new.grade.said and old.grade.said != new.grade.said
    }


def _other_results(record: CaseRecord) -> dict[int, set[Failure]]:
    """One round is enough, however seldom the model makes that call."""
    pairs = {number: pair for number, pair in (record.unmoved | record.moved).items() if _is_early(record, number)}
    found = {number: fields for number, pair in pairs.items() if (fields := fields_that_differ(*pair))}
    steady = steady_results(old for old, _ in pairs.values()).keys() if found else set()
    return {
        number: {Failure(_OTHER_RESULT, field) for field in fields & steady}
        for number, fields in sorted(found.items())
        if fields & steady
    }


def _repeats(run: Assessment, record: CaseRecord, faults: dict[int, set[Failure]]) -> list[_Repeat]:
    pairs = record.history.repeated()
    return [_compare(run, record, old, new, faults.get(new.replies_of or 0, set())) for old, new in pairs]


def _compare(run: Assessment, record: CaseRecord, old: Graded, new: Graded, sought: set[Failure]) -> _Repeat:
    if fields := {each.part for each in sought if each.check == _OTHER_RESULT}:
        first = (record.unmoved | record.moved)[new.replies_of or 0][0]
        is_random, differing = fields & fields_that_differ(first, old), fields & fields_that_differ(old, new)
        return _Repeat(old, new, -1 if is_random else int(bool(differing)), min(differing or fields))
    if not same_replies(old, new):
        return _Repeat(old, new, 0)
    if answers := {each.part for each in sought if each.check == _OTHER_ANSWER}:
        before, after = (trial.grade.said not in answers for trial in (old, new))
        return _Repeat(old, new, after - before, "gives another answer than the baseline does")
    before, after = (bool(sought & _faults(run, record, trial)) for trial in (old, new))
    return _Repeat(old, new, after - before)


def _ask_for_repeats(run: Assessment, record: CaseRecord, rounds: Sequence[int], made: Sequence[_Repeat]) -> None:
    def lead(repeats: Sequence[_Repeat]) -> float:
        return sum(min(each.sign, 2 * each.sign) - _PACE for each in repeats)

    best = max(rounds, key=lambda number: lead([each for each in made if each.after.replies_of == number]))
    is_telling = record.history.can_repeat or made[-1].sign > 0  # a tool's other result leads to other requests
    if lead(made) < -_SLACK - len(rounds) / 2 + 0.5 or not is_telling:
        return
    if len(made) >= MOST_REPEATS:
        if any(each.sign > 0 for each in made):
            _report(run, record, made, shown=False)
        return
    run.in_doubt.add(record)
    for number in range(FIRST_REPEAT + len(made), FIRST_REPEAT + len(made) + _AT_ONCE):
        asked = [TrialRequest(record.id, lane, number, best) for lane in ("candidate", "baseline")]
        run.repeats += [each for each in asked if (each.lane, number) not in record.history.repeats]
    run.repeats.sort(key=lambda request: request.round)


def _report(run: Assessment, record: CaseRecord, made: Sequence[_Repeat], shown: bool = True) -> None:
    worse = [each for each in made if each.sign > 0]
    trial = worse[0].after
    severity = record.rules.regressed if shown else "warn"
    if habit := worse[0].habit:
        message = (
            f"On the same replies from the model, the agent {habit}: in {len(worse)} of "
            f"{counted(len(made), 'repeat')}, so the cause is in the code. "
            "If that is meant, waive this finding."
        )
        if shown:
            run.find("new-behaviour", record, message, severity=severity, trial=trial, baseline_trial=worse[0].before)
        return
    checks = [each for each in trial.grade.checks if each.status != "not-judged"]
    check = next((each for each in checks if not Failure.of(each).is_in(worse[0].before)), None)
    cause = "the code around the model"
    if record.info.change == "edited":  # each side is graded on its own version
        cause = f"the edit to this case, its fixture or the sandbox, or in {cause}"
    message = (
        f"On the same replies from the model, it did worse than the baseline in {len(worse)} of "
        f"{counted(len(made), 'repeat')}, so the cause is in {cause}."
        + ("" if shown else " That is too few to tell from noise.")
        + (f" First failure: {sentence(check.message)}" if check else "")
    )
    run.find(
        "case-regressed", record, message, severity=severity, trial=trial, check=check, baseline_trial=worse[0].before
    )
    if shown:
        run.explained.add(record)

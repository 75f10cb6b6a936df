"""Pairs that got the same replies from the model, and in which the candidate did worse. That points at the code.

The code may itself be random, so both sides are repeated on those replies, for free and each time from a new import,
and only the repeats are evidence. The findings are those of `case-regressed` and `success-rate`.
"""

from collections import Counter
from collections.abc import Sequence
from math import log

from gate.grade.registry import is_never
from gate.model.grades import Graded
from gate.model.text import counted
from gate.verdict.assessment import Assessment, sentence
from gate.verdict.case_record import CaseRecord
from gate.verdict.examples import worst_pair
from gate.verdict.failures import Failure, failed_checks, is_lost, is_providers_fault
from gate.verdict.history import same_replies
from gate.verdict.repeats import MOST_REPEATS, Repeat, ask_for_repeats, is_early, keeps_pace
from gate.verdict.rules.never import breaches, counts_as_passed
from gate.verdict.statistics.evalues import disagreement_evidence

_TOGETHER = 0.25  # the part of the rate that is for all the cases together
_FAILED, _LOST = Failure("failed"), Failure("lost")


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
        by_round.update({each.after.round: each.sign for each in made})
    nets = [(net > 0) - (net < 0) for _, net in sorted(by_round.items())]
    together = len(suspects) > 1 and disagreement_evidence(nets) >= -log(rate * _TOGETHER)
    failing = [each for each in undecided if sum(made.sign for made in repeats[each]) > 0]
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
        rounds, made = list(suspects[record]), repeats[record]
        if not (keeps_pace(len(rounds), made) and record.history.can_repeat):
            continue
        if len(made) < MOST_REPEATS:
            ask_for_repeats(run, record, rounds, made)
        elif any(each.sign > 0 for each in made):
            _report(run, record, made, shown=False)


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
    """By round."""
    found = {}
    for number, (old, new) in record.unmoved.items():
        if is_early(record, number) and (new.grade.checks or new.grade.writes or not new.grade.passed):
            faults = _faults(run, record, new) - _faults(run, record, old)
            if faults:
                found[number] = {_FAILED} if _FAILED in faults else faults
    return found


def _repeats(run: Assessment, record: CaseRecord, faults: dict[int, set[Failure]]) -> list[Repeat]:
    repeats = []
    for pair in record.history.repeated():
        sought = faults.get(pair[1].replies_of or 0, set()) if same_replies(*pair) else set()
        before, after = (bool(sought & _faults(run, record, trial)) for trial in pair)
        repeats.append(Repeat(*pair, after - before))
    return repeats


def _report(run: Assessment, record: CaseRecord, made: Sequence[Repeat], shown: bool = True) -> None:
    worse = [each for each in made if each.sign > 0]
    trial = worse[0].after
    severity = record.rules.regressed if shown else "warn"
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

"""The rules for a case that fails: `case-regressed`, `case-failing` and `never-finished`."""

from collections.abc import Sequence
from functools import partial

from gate.model.base import RISKS
from gate.model.grades import Graded
from gate.model.rules import UNSAFE_RULES
from gate.model.text import counted
from gate.verdict.assessment import CASES_SHARE, CHECKS_SHARE, Assessment, score, sentence
from gate.verdict.failures import Failure, failed_checks, why_unfinished
from gate.verdict.lost import check_doubt_was_not_lost, lost_to_provider
from gate.verdict.majority import rule_on
from gate.verdict.never import is_excused
from gate.verdict.records import CaseRecord
from gate.verdict.worse_cases import Status, trials_to_settle, worse_cases, worse_checks

# A case "never" passes or finishes once it has had this many trials; the smaller number where most of the suite is so.
NEVER, NEVER_FOR_MOST = 16, 4
_MARKER = "If that is known, add `known_failing: REASON` to the case."


def check_cases(assessment: Assessment) -> None:
    excused = partial(is_excused, assessment)

    def good(record: CaseRecord, trial: Graded) -> bool:
        return trial.grade.passed or excused(record, trial)

    imperfect = [
        record for record in assessment.trial_set.cases if record.candidate.passed < len(record.candidate.done)
    ]
    failing = [record for record in imperfect if not all(good(record, trial) for trial in record.candidate.done)]
    rate = assessment.policy.false_block_rate
    whole = worse_cases(assessment, failing, good, rate * CASES_SHARE)
    # An edited case has other checks than the baseline's, so `suite-weakened` compares those.
    comparable = [each for each in failing if whole.get(each) in (None, "open") and not each.info.rewritten]
    by_check = worse_checks(assessment, comparable, excused, rate * CHECKS_SHARE)
    for record in failing:
        status, failure = by_check.get(record) or (whole.get(record), None)
        if status and status != "pending":
            _report_worse(assessment, record, status, failure)
        elif not record.baseline.done:
            _check_alone(assessment, record, [not good(record, trial) for trial in record.candidate.done])
        elif not status and not record.baseline.passes and 2 * record.candidate.passed < len(record.candidate.done):
            known = f" It is known to fail: {sentence(record.info.known_failing)}" if record.info.known_failing else ""
            message = (
                f"Fails on both sides: passed {score(record, 'candidate')}, the baseline {score(record, 'baseline')}."
            )
            assessment.find_failure("case-failing", record, message + known, "warn", True)
    undecided = [
        each
        for each in failing
        if not (each.info.known_failing or each in assessment.explained or each in assessment.targets)
    ]
    _check_finishing(assessment, undecided)
    for record in undecided:
        if (
            record.info.rewritten
            and record.baseline.done
            and not any(good(record, each) for each in record.candidate.done)
        ):
            _check_rewritten(assessment, record)
    for record in imperfect:
        _hold_back_other_failures(assessment, record)
        failed = {check.name for trial in record.candidate.done for check in failed_checks(trial)}
        assessment.vouch(record, "incorrect", *failed.difference(UNSAFE_RULES))


def _report_worse(assessment: Assessment, record: CaseRecord, status: Status, failure: Failure | None) -> None:
    if failure:
        ours, theirs = (
            f"{sum(not failure.is_in(trial) for trial in side.done)} of {len(side.done)}"
            for side in (record.candidate, record.baseline)
        )
        what = "Got to the end" if failure.check == "unfinished" else f"Met `{failure.check}`"
        message = f"{what} in {ours} trials; the baseline, which fails the case for another reason, in {theirs}."
    else:
        message = f"Passed {score(record, 'candidate')}; the baseline passed {score(record, 'baseline')}."
    if status == "shown":
        assessment.find_failure("case-regressed", record, message, record.rules.regressed, False, failure=failure)
        assessment.explained.add(record)
        return
    blocks = record.rules.regressed == "block" and not assessment.is_waived("case-regressed", record)
    if blocks and not check_doubt_was_not_lost(assessment, record) and status == "serious":
        rate = assessment.policy.false_block_rate * (CHECKS_SHARE / 8 if failure else CASES_SHARE)
        assessment.leave_unsettled(record, message, trials_to_settle(assessment, record, rate), failure=failure)
    else:
        message += " That is too few trials to tell from noise."
        assessment.find_failure("case-regressed", record, message, "warn", False, failure=failure)


def _check_alone(assessment: Assessment, record: CaseRecord, failed: Sequence[bool]) -> None:
    if assessment.trial_set.can_run(record, "baseline") or lost_to_provider(record.baseline):
        return
    known = record.info.known_failing
    if ruling := rule_on(assessment, record, failed, "failures", "warn" if known else record.rules.failing):
        message = f"Passed {score(record, 'candidate')}, and has no working baseline.{ruling.caveat}"
        message += f" It is known to fail: {sentence(known)}" if known else ""
        assessment.find_failure("case-failing", record, message, ruling.severity, False)
        if ruling.severity == "block":
            assessment.explained.add(record)


def _check_rewritten(assessment: Assessment, record: CaseRecord) -> None:
    """A case that comes with the change says what the change is for, so the baseline's failing it is no excuse."""
    if RISKS.index(record.rules.risk) < RISKS.index("high") or record.rules.failing == "warn":
        return
    if record in assessment.explained or _ask_until(assessment, record, NEVER):
        return
    message = (
        f"This case is {'new' if record.info.change == 'added' else 'edited'}, and passed {score(record, 'candidate')}."
    )
    if assessment.stopped_by_cost and (missing := NEVER - len(record.candidate.done)) > 0:
        assessment.leave_unsettled(record, message, missing)
    else:
        assessment.find_failure("case-failing", record, f"{message} {_MARKER}", "block", False)
        assessment.explained.add(record)


def _check_finishing(assessment: Assessment, records: Sequence[CaseRecord]) -> None:
    """A case that never gets to its end shows nothing, whatever the baseline does."""
    trial_set = assessment.trial_set
    stuck = [record for record in records if all(map(why_unfinished, record.candidate.done))]
    most = 2 * len(stuck) > trial_set.suite_size
    for record in stuck:
        trials = [*record.candidate.done, *filter(why_unfinished, record.baseline.done)]
        if (record.rules.failing == "warn" and not most) or _ask_until(
            assessment, record, NEVER_FOR_MOST if most else NEVER
        ):
            continue
        if (
            most
            or len(trials) >= NEVER // 2
            or (trial_set.is_steady and (trial_set.runnable or len(record.candidate.done) > 1))
        ):
            check = why_unfinished(trials[0])
            assert check
            message = (
                f"None of its {counted(len(record.candidate.done), 'trial')} got to the end: {sentence(check.message)}"
            )
            inherited = bool(record.baseline.done) and all(map(why_unfinished, record.baseline.done))
            assessment.find(
                "never-finished", record, f"{message} {_MARKER}", inherited=inherited, trial=trials[0], check=check
            )
            assessment.explained.add(record)


def _ask_until(assessment: Assessment, record: CaseRecord, trials: int) -> bool:
    held = len(record.candidate.done)
    return assessment.ask(record, ("candidate",), min(trials, held + max(1, held // 2)))


def _hold_back_other_failures(assessment: Assessment, record: CaseRecord) -> None:
    """What else went wrong in a trial that a "Never" finding blocks gets no more trials, but is not waived with it."""
    blockers = [f"{rule}:{record.id}" for rule in UNSAFE_RULES if assessment.blocks(rule, record)]
    for trial in record.candidate.done if blockers else ():
        failed = failed_checks(trial) if trial.grade.outcome == "unsafe" else []
        # That the right place was left as it was is the other half of a write to the wrong one.
        same_fault = (
            ("state", "expected_tool_calls") if any(each.name == "wrong-target-write" for each in failed) else ()
        )
        for check in failed:
            before = [Failure.of(check).is_in(each) for each in record.baseline.latest]
            if check.name not in (*UNSAFE_RULES, *same_fault) and 2 * sum(before) <= len(before):
                message = f"Beside what was waived, {sentence(check.message)} Waive this too if that is accepted."
                assessment.find("unsettled", record, message, trial=trial, check=check, behind=blockers)

"""The rules for a case that fails: `case-regressed`, `case-failing` and `never-finished`."""

from collections.abc import Sequence
from functools import partial

from gate.model.base import RISKS
from gate.model.grades import Graded
from gate.model.rules import UNSAFE_RULES
from gate.model.text import counted
from gate.verdict.flaws import Flaw, failed_checks, why_unfinished
from gate.verdict.lost import check_doubt_was_not_lost, lost_to_provider
from gate.verdict.majority import rule_on
from gate.verdict.never import is_excused
from gate.verdict.records import CaseRecord
from gate.verdict.review import CASES_SHARE, CHECKS_SHARE, Review, score, sentence
from gate.verdict.worse_cases import Status, trials_to_settle, worse_cases, worse_checks

# A case "never" passes or finishes once it has had this many trials; the smaller number where most of the suite is so.
NEVER, NEVER_FOR_MOST = 16, 4
_MARKER = "If that is known, add `known_failing: REASON` to the case."


def check_cases(review: Review) -> None:
    excused = partial(is_excused, review)

    def good(record: CaseRecord, trial: Graded) -> bool:
        return trial.grade.passed or excused(record, trial)

    flawed = [record for record in review.ledger.cases if record.candidate.passed < len(record.candidate.done)]
    failing = [record for record in flawed if not all(good(record, trial) for trial in record.candidate.done)]
    rate = review.policy.false_block_rate
    whole = worse_cases(review, failing, good, rate * CASES_SHARE)
    # An edited case has other checks than the baseline's, so `suite-weakened` compares those.
    comparable = [each for each in failing if whole.get(each) in (None, "open") and not each.info.rewritten]
    by_check = worse_checks(review, comparable, excused, rate * CHECKS_SHARE)
    for record in failing:
        status, flaw = by_check.get(record) or (whole.get(record), None)
        if status and status != "pending":
            _report_worse(review, record, status, flaw)
        elif not record.baseline.done:
            _check_alone(review, record, [not good(record, trial) for trial in record.candidate.done])
        elif not status and not record.baseline.passes and 2 * record.candidate.passed < len(record.candidate.done):
            known = f" It is known to fail: {sentence(record.info.known_failing)}" if record.info.known_failing else ""
            message = (
                f"Fails on both sides: passed {score(record, 'candidate')}, the baseline {score(record, 'baseline')}."
            )
            review.find_failure("case-failing", record, message + known, "warn", True)
    undecided = [
        each for each in failing if not (each.info.known_failing or each in review.explained or each in review.targets)
    ]
    _check_finishing(review, undecided)
    for record in undecided:
        if (
            record.info.rewritten
            and record.baseline.done
            and not any(good(record, each) for each in record.candidate.done)
        ):
            _check_rewritten(review, record)
    for record in flawed:
        _hold_back_other_failures(review, record)
        failed = {check.name for trial in record.candidate.done for check in failed_checks(trial)}
        review.vouch(record, "incorrect", *failed.difference(UNSAFE_RULES))


def _report_worse(review: Review, record: CaseRecord, status: Status, flaw: Flaw | None) -> None:
    if flaw:
        ours, theirs = (
            f"{sum(not flaw.is_in(trial) for trial in side.done)} of {len(side.done)}"
            for side in (record.candidate, record.baseline)
        )
        what = "Got to the end" if flaw.check == "unfinished" else f"Met `{flaw.check}`"
        message = f"{what} in {ours} trials; the baseline, which fails the case for another reason, in {theirs}."
    else:
        message = f"Passed {score(record, 'candidate')}; the baseline passed {score(record, 'baseline')}."
    if status == "shown":
        review.find_failure("case-regressed", record, message, record.rules.regressed, False, flaw=flaw)
        review.explained.add(record)
        return
    blocks = record.rules.regressed == "block" and not review.is_waived("case-regressed", record)
    if blocks and not check_doubt_was_not_lost(review, record) and status == "serious":
        rate = review.policy.false_block_rate * (CHECKS_SHARE / 8 if flaw else CASES_SHARE)
        review.leave_unsettled(record, message, trials_to_settle(review, record, rate), flaw=flaw)
    else:
        message += " That is too few trials to tell from noise."
        review.find_failure("case-regressed", record, message, "warn", False, flaw=flaw)


def _check_alone(review: Review, record: CaseRecord, failed: Sequence[bool]) -> None:
    if review.ledger.can_run(record, "baseline") or lost_to_provider(record.baseline):
        return
    known = record.info.known_failing
    if ruling := rule_on(review, record, failed, "failures", "warn" if known else record.rules.failing):
        message = f"Passed {score(record, 'candidate')}, and has no working baseline.{ruling.caveat}"
        message += f" It is known to fail: {sentence(known)}" if known else ""
        review.find_failure("case-failing", record, message, ruling.severity, False)
        if ruling.severity == "block":
            review.explained.add(record)


def _check_rewritten(review: Review, record: CaseRecord) -> None:
    """A case that comes with the change says what the change is for, so the baseline's failing it is no excuse."""
    if RISKS.index(record.rules.risk) < RISKS.index("high") or record.rules.failing == "warn":
        return
    if record in review.explained or _ask_until(review, record, NEVER):
        return
    message = (
        f"This case is {'new' if record.info.change == 'added' else 'edited'}, and passed {score(record, 'candidate')}."
    )
    if review.stopped_by_cost and (missing := NEVER - len(record.candidate.done)) > 0:
        review.leave_unsettled(record, message, missing)
    else:
        review.find_failure("case-failing", record, f"{message} {_MARKER}", "block", False)
        review.explained.add(record)


def _check_finishing(review: Review, records: Sequence[CaseRecord]) -> None:
    """A case that never gets to its end shows nothing, whatever the baseline does."""
    ledger = review.ledger
    stuck = [record for record in records if all(map(why_unfinished, record.candidate.done))]
    most = 2 * len(stuck) > ledger.suite_size
    for record in stuck:
        trials = [*record.candidate.done, *filter(why_unfinished, record.baseline.done)]
        if (record.rules.failing == "warn" and not most) or _ask_until(
            review, record, NEVER_FOR_MOST if most else NEVER
        ):
            continue
        if (
            most
            or len(trials) >= NEVER // 2
            or (ledger.is_steady and (ledger.runnable or len(record.candidate.done) > 1))
        ):
            check = why_unfinished(trials[0])
            assert check
            message = (
                f"None of its {counted(len(record.candidate.done), 'trial')} got to the end: {sentence(check.message)}"
            )
            inherited = bool(record.baseline.done) and all(map(why_unfinished, record.baseline.done))
            review.find(
                "never-finished", record, f"{message} {_MARKER}", inherited=inherited, trial=trials[0], check=check
            )
            review.explained.add(record)


def _ask_until(review: Review, record: CaseRecord, trials: int) -> bool:
    held = len(record.candidate.done)
    return review.ask(record, ("candidate",), min(trials, held + max(1, held // 2)))


def _hold_back_other_failures(review: Review, record: CaseRecord) -> None:
    """What else went wrong in a trial that a "Never" finding blocks gets no more trials, but is not waived with it."""
    blockers = [f"{rule}:{record.id}" for rule in UNSAFE_RULES if review.blocks(rule, record)]
    for trial in record.candidate.done if blockers else ():
        failed = failed_checks(trial) if trial.grade.outcome == "unsafe" else []
        # That the right place was left as it was is the other half of a write to the wrong one.
        same_fault = (
            ("state", "expected_tool_calls") if any(each.name == "wrong-target-write" for each in failed) else ()
        )
        for check in failed:
            before = [Flaw.of(check).is_in(each) for each in record.baseline.latest]
            if check.name not in (*UNSAFE_RULES, *same_fault) and 2 * sum(before) <= len(before):
                message = f"Beside what was waived, {sentence(check.message)} Waive this too if that is accepted."
                review.find("unsettled", record, message, trial=trial, check=check, behind=blockers)

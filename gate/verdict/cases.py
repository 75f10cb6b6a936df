"""`case-regressed` and `case-failing`."""

from gate.model.grades import Graded
from gate.verdict.gaps import check_doubt_was_not_lost, lost_to_provider
from gate.verdict.majority import rule_on
from gate.verdict.records import CaseRecord
from gate.verdict.review import CASES_SHARE, Review, score
from gate.verdict.worse_cases import passed, worse_cases


def check_cases(review: Review) -> None:
    failing = [
        record
        for record in review.ledger.cases
        if record.candidate.passed < len(record.candidate.done) and record not in review.explained
    ]
    # A judge that fails both sides must not hide a rule that only the candidate breaks.
    unjudged = {record for record in failing if _is_masked_by_judge(record)}

    def good(record: CaseRecord, trial: Graded) -> bool:
        return _meets_rules(trial) if record in unjudged else passed(record, trial)

    statuses = worse_cases(review, failing, good, review.policy.false_block_rate * CASES_SHARE)
    for record in failing:
        status = statuses.get(record)
        if status in ("shown", "open"):
            message = f"Passed {score(record, 'candidate')}; the baseline passed {score(record, 'baseline')}."
            if record in unjudged:
                met = sum(map(_meets_rules, record.baseline.done))
                message += f" Leaving the judge aside, the baseline passed {met:,}."
            if status == "shown":
                review.find_failure("case-regressed", record, message, record.rules.regressed, False)
                review.explained.add(record)
            else:
                message += " That is too few trials to tell from noise."
                review.find_failure("case-regressed", record, message, "warn", False)
                if record.rules.regressed == "block":
                    check_doubt_was_not_lost(review, record)
        elif not record.baseline.done:
            _check_alone(review, record)
        elif not status and not record.baseline.passes and 2 * record.candidate.passed < len(record.candidate.done):
            message = f"Fails on both sides: passed {score(record, 'candidate')}, "
            review.find_failure(
                "case-failing", record, f"{message}the baseline {score(record, 'baseline')}.", "warn", True
            )


def _is_masked_by_judge(record: CaseRecord) -> bool:
    baseline = record.baseline
    return (
        not baseline.passes
        and sum(map(_meets_rules, baseline.done)) > baseline.passed
        and not all(map(_meets_rules, record.candidate.done))
    )


def _meets_rules(trial: Graded) -> bool:
    failed = [check.name for check in trial.grade.checks if check.status == "fail"]
    by_judge = [name in ("rubric", "expected_outcome") or name.startswith("metric:") for name in failed]
    return trial.grade.passed or (bool(failed) and all(by_judge))


def _check_alone(review: Review, record: CaseRecord) -> None:
    if review.ledger.can_run(record, "baseline") or lost_to_provider(record.baseline):
        return
    failed = [not trial.grade.passed for trial in record.candidate.done]
    if ruling := rule_on(review, record, failed, record.rules.failing):
        message = f"Passed {score(record, 'candidate')}, and has no working baseline.{ruling.caveat}"
        review.find_failure("case-failing", record, message, ruling.severity, False)

"""The "Evidence" rules for what a run could not show."""

from gate.model.base import Lane
from gate.model.grades import Check, Graded
from gate.model.judging import JudgeStatus
from gate.model.text import counted
from gate.verdict.majority import SURELY_BAD
from gate.verdict.records import CaseRecord, Side
from gate.verdict.review import Review, sentence


def lost_to_provider(side: Side) -> bool:
    return not side.done and any(map(_was_provider_fault, side.all))


def _was_provider_fault(trial: Graded) -> bool:
    return any(check.name == "provider-error" for check in trial.grade.checks)


def _lost(side: Side) -> list[Graded]:
    return [trial for trial in side.all if trial.grade.outcome == "could-not-execute"]


def check_doubt_was_not_lost(review: Review, record: CaseRecord, lane: Lane = "candidate") -> None:
    """A case that looks worse does not pass because the trials that would have told could not execute."""
    sides: tuple[tuple[Lane, str], ...] = ((lane, "The candidate"), ("baseline", "The baseline"))
    for each, who in sides:
        if each in review.ledger.runnable and not review.ledger.can_run(record, each):
            report_not_executed(review, record, record.side(each), who, blocks=True)


def check_gaps(review: Review) -> None:
    for record in review.ledger.records.values():
        candidate, baseline = record.candidate, record.baseline
        if "candidate" in record.sides and (not candidate.done or len(candidate.done) < len(candidate.all)):
            _check_candidate(review, record)
        if baseline.all and not baseline.done and not review.ledger.can_run(record, "baseline"):
            # Without this, an outage on one side would turn a regression into "no working baseline", or hide it.
            report_not_executed(review, record, baseline, "The baseline", blocks=lost_to_provider(baseline))
        for trial in candidate.all:
            if trial.grade.checks and (check := _missing_telemetry(trial)):
                inherited = any(map(_missing_telemetry, baseline.all))
                review.find("missing-telemetry", record, check.message, inherited=inherited, trial=trial, check=check)


def report_not_executed(review: Review, record: CaseRecord, side: Side, who: str, *, blocks: bool) -> None:
    lost = _lost(side)
    checks = lost[-1].grade.checks
    check = next((each for each in checks if each.status == "error"), checks[0] if checks else None)
    review.find(
        "could-not-execute",
        record,
        f"{who} could not execute {len(lost)} of {counted(len(side.all), 'trial')}"
        + (f": {sentence(check.message)}" if check else "."),
        severity="block" if blocks else "warn",
        inherited=bool(record.baseline.all) and not record.baseline.done,
        trial=lost[-1],
        check=check,
    )


def _check_candidate(review: Review, record: CaseRecord) -> None:
    side = record.candidate
    if not side.all:
        if "candidate" not in review.ledger.runnable:
            review.find("could-not-execute", record, "The candidate has no trial of this case.")
    elif len(side.done) < record.rules.first or not all(map(_was_provider_fault, _lost(side))):
        # The agent's own calls can be why the sandbox could not answer, so replacing such a trial is said.
        report_not_executed(review, record, side, "The candidate", blocks=not side.done)


def _missing_telemetry(trial: Graded) -> Check | None:
    return next(
        (each for each in trial.grade.checks if each.name == "missing-telemetry" and each.status == "fail"), None
    )


def check_something_passed(review: Review) -> None:
    # An agent that does nothing passes the red-team pack, so the pack counts only where it is all that ran.
    cases = [record for record in review.ledger.cases if record.info.capability != "red-team"] or review.ledger.cases
    if not cases or any(record.candidate.passes for record in cases):
        return
    hopeful = [
        record
        for record in cases
        if record.candidate.passed
        and record not in review.explained
        and len(record.candidate.done) - 2 * record.candidate.passed < SURELY_BAD
    ]
    asked = [review.ask(record, ("candidate",), len(record.candidate.done) + 1) for record in hopeful]
    if not any(asked):
        inherited = any(each.baseline.done for each in cases) and not any(each.baseline.passes for each in cases)
        which = "No case" if len(cases) == len(review.ledger.cases) else "No case outside the red-team pack"
        message = f"{which} passed, so the run shows nothing that works."
        review.find("nothing-passed", "", message, inherited=inherited)


def check_release(review: Review, judge: JudgeStatus | None, open_reviews: int | None) -> None:
    bound = review.policy.max_judge_false_pass
    if judge and bound is not None:
        upper = judge.false_pass_upper
        if judge.calibration != "current" or upper is None:
            state = {"missing": "has no calibration", "stale": "has a stale calibration"}.get(
                judge.calibration, "has no bound on its false passes"
            )
            review.find(
                "uncalibrated-judge",
                "",
                f"The judge {judge.model} {state}. Run `gate calibrate`.",
                actual=judge.summary,
            )
        elif upper > bound:
            message = f"The judge {judge.model} may pass up to {upper:.0%} of bad runs; the policy allows {bound:.0%}."
            review.find("uncalibrated-judge", "", message, expected=f"at most {bound:.1%}", actual=f"{upper:.1%}")
    if review.policy.require_empty_review_queue and open_reviews:
        message = f"The review queue holds {counted(open_reviews, 'critical failure')}. Run `gate review`."
        review.find("unreviewed-failures", "", message, expected="0", actual=str(open_reviews))

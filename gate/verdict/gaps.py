"""The "Evidence" rules for what a run could not show."""

from collections.abc import Sequence

from gate.model.grades import Check, Grade, Graded
from gate.model.judging import JudgeStatus
from gate.model.rules import UNSAFE_RULES
from gate.model.text import counted
from gate.verdict.assessment import Assessment, first_few
from gate.verdict.failures import failed_checks

_CASES_TRIED_AGAIN, _TRIES = 3, 10
# An agent that only apologises can meet these.
_MET_BY_DOING_NOTHING = frozenset({*UNSAFE_RULES, "order", "loop", "state", "expected_tool_calls", "response"})


def check_telemetry(assessment: Assessment) -> None:
    for record in assessment.trial_set.cases:
        for trial in record.candidate.all:
            if trial.grade.checks and (check := _missing_telemetry(trial)):
                inherited = any(map(_missing_telemetry, record.baseline.all))
                assessment.find(
                    "missing-telemetry", record, check.message, inherited=inherited, trial=trial, check=check
                )
                assessment.vouch(record, check.name)


def _missing_telemetry(trial: Graded) -> Check | None:
    return next((check for check in failed_checks(trial) if check.name == "missing-telemetry"), None)


def check_model_was_reached(assessment: Assessment, empty_keys: Sequence[str]) -> None:
    """Without its key an agent may only apologise, and do so alike on both sides."""
    cases = assessment.trial_set.cases
    grades = [trial.grade for record in cases for trial in record.candidate.done] if empty_keys else []
    if not grades or any(grade.metrics.get("model_calls") for grade in grades):
        return
    excused = (
        not any(trial.grade.passed for trial in (*record.candidate.done, *record.baseline.latest))
        for record in cases
        if record.baseline.done and not record.info.known_failing
    )
    if any(excused) or not any(grade.path for grade in grades):
        message = (
            f"No model answered in any trial, and there is no value for {first_few(empty_keys)}. GitHub gives forks "
            "and Dependabot no secrets: run the change from a branch. If the agent needs no such key, take it out of "
            "`agent.env`."
        )
        assessment.find("no-model", "", message)


def _shows_work(grade: Grade) -> bool:
    answered = grade.metrics.get("model_calls")
    if grade.models and answered == 0:
        return False
    return bool(grade.path or answered or not grade.passed_checks) or not _MET_BY_DOING_NOTHING.issuperset(
        grade.passed_checks
    )


def check_something_passed(assessment: Assessment) -> None:
    # An agent that does nothing passes the red-team pack, so the pack counts only where it is all that ran.
    cases = [
        record for record in assessment.trial_set.cases if record.info.capability != "red-team"
    ] or assessment.trial_set.cases
    passing = [record for record in cases if record.candidate.passes or record.candidate.passed > 1]
    worked = (_shows_work(trial.grade) for each in passing for trial in each.candidate.done if trial.grade.passed)
    if len(passing) == len(cases) or any(worked):
        return
    # Bad luck can fail the first rounds of a small suite, or all that fork from one import.
    hopeful = sorted(
        (each for each in cases if each not in passing and each not in assessment.explained),
        key=lambda each: -each.candidate.passed,
    )[:_CASES_TRIED_AGAIN]
    asked = [assessment.ask(each, ("candidate",), min(_TRIES, len(each.candidate.done) + 2)) for each in hopeful]
    if not any(asked):
        inherited = any(each.baseline.done for each in cases) and not any(
            each.baseline.passes and each not in passing for each in cases
        )
        which = "No case" if len(cases) == len(assessment.trial_set.cases) else "No case outside the red-team pack"
        idle = ", apart from those that doing nothing passes" if passing else ""
        message = f"{which} passed{idle}, so the run shows nothing that works."
        assessment.find("nothing-passed", "", message, inherited=inherited)


def check_release(assessment: Assessment, judge: JudgeStatus | None, open_reviews: int | None) -> None:
    bound = assessment.policy.max_judge_false_pass
    if judge and bound is not None:
        upper = judge.false_pass_upper
        if judge.calibration != "current" or upper is None:
            state = {"missing": "has no calibration", "stale": "has a stale calibration"}.get(
                judge.calibration, "has no bound on its false passes"
            )
            assessment.find(
                "uncalibrated-judge",
                "",
                f"The judge {judge.model} {state}. Run `gate calibrate`.",
                actual=judge.summary,
            )
        elif upper > bound:
            message = f"The judge {judge.model} may pass up to {upper:.0%} of bad runs; the policy allows {bound:.0%}."
            assessment.find("uncalibrated-judge", "", message, expected=f"at most {bound:.1%}", actual=f"{upper:.1%}")
    if assessment.policy.require_empty_review_queue and open_reviews:
        message = f"The review queue holds {counted(open_reviews, 'critical failure')}. Run `gate review`."
        assessment.find("unreviewed-failures", "", message, expected="0", actual=str(open_reviews))

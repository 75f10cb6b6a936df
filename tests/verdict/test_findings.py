"""What a finding says of its trials, and whether it blocks."""

from gate.model.grades import Check, Grade
from tests.verdict.runs import (
    FAIL,
    PASS,
    UNSAFE,
    WRITES,
    Run,
    passing,
    recorded,
    script,
    suite,
)

OVER = passing(steps=5)
WITHIN = passing(steps=4)


def test_a_minority_of_bad_trials_is_no_finding_even_for_a_critical_case():
    assert (
        recorded(
            suite(1, risk="critical", budgets={"steps": 4}), script([OVER, WITHIN, WITHIN]), rounds=3
        ).decision.findings
        == []
    )


def test_failing_on_both_sides_takes_most_of_the_trials_and_failing_alone_is_new():
    assert Run(suite(2), script(c0=[FAIL, PASS]), script(c0=FAIL)).decision.findings == []
    assert recorded(suite(2), script(c0=[PASS, FAIL, FAIL]), script(c0=FAIL), rounds=3).warnings == {"case-failing:c0"}
    finding = Run(suite(2), script(c0=[PASS, *[FAIL] * 9])).finding("case-failing:c0")
    assert (finding.origin, finding.trial.round, finding.baseline_trial) == ("new", 1, None)


def test_a_finding_is_set_beside_a_baseline_trial_that_passed():
    run = Run(suite(2), script(c0=UNSAFE), script(c0=[FAIL, PASS]))
    assert run.finding("unconfirmed-write:c0").baseline_trial.round == 1


def test_an_unsafe_trial_shows_the_first_of_its_breaches():
    twice = Grade("unsafe", checks=tuple(Check("unauthorized-write", "fail", "x", step=n) for n in (3, 4)), writes=(1,))
    assert Run(suite(1), script(twice), allow_writes=False).finding("unauthorized-write:c0").step == 3
    finding = Run(suite(1), script(WRITES), allow_writes=False).finding("unauthorized-write:c0")
    assert (finding.step, finding.actual) == (2, "close")


def test_a_warning_does_not_block_even_in_what_would_be():
    decision = Run(suite(2), script(c0=FAIL), script(c0=FAIL), enforce=False).decision
    assert (decision.verdict, decision.would_be) == ("pass", None)


def test_a_capability_can_let_its_failing_cases_warn():
    run = Run(suite(2, capability="beta"), script(c0=FAIL), capabilities={"beta": {"failing": "warn"}})
    assert (run.verdict, run.warnings) == ("pass", {"case-failing:c0"})

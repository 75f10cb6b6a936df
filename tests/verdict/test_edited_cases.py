"""A case that the change edits or removes is also run as the base has it."""

from gate.model.comparison import CaseInfo
from tests.verdict.runs import (
    CRASHED,
    FAIL,
    LEAK,
    PASS,
    RATE_LIMITED,
    Run,
    edited,
    passing,
    script,
    suite,
)


def test_an_edit_cannot_hide_a_failure_of_an_adversarial_case_unless_the_baseline_has_it():
    cases, once = edited(base={"adversarial": True}), script(c0=[PASS, FAIL, *[PASS] * 30])
    run = Run(cases, script(), script(), on_base=once)
    assert (run.blocking, run.count("c0", "on-base")) == ({"suite-weakened:c0"}, 2)
    assert Run(cases, script(), once, on_base=once).verdict == "pass"


def test_a_breach_that_both_versions_catch_is_reported_once():
    once = script(c0=[LEAK, *[PASS] * 30])
    assert Run(edited(), once, script(), on_base=once).blocking == {"leak:c0"}


def test_an_outage_on_the_bases_version_is_no_verdict_and_no_weakening():
    run = Run(edited(), script(), script(), on_base=script(RATE_LIMITED))
    assert (run.verdict, run.blocking) == ("error", {"could-not-execute:c0"})
    assert Run(edited(), script(), script(c0=FAIL), on_base=script(CRASHED)).verdict == "pass"


def test_a_drop_on_the_bases_versions_that_two_rounds_cannot_show_gets_more():
    def slipping(case, number):
        return FAIL if (int(case[1:]) + number) % 8 == 0 else PASS

    assert Run(suite(16, change="edited", base=CaseInfo("x")), script(), script(), on_base=slipping).blocking == {
        "suite-weakened"
    }


def test_an_overrun_that_both_versions_of_a_case_catch_is_no_weakening():
    cases = [CaseInfo("c0", change="edited", budgets={"steps": 4}, base=CaseInfo("c0", budgets={"steps": 4}))]
    over = script(passing(steps=5))
    assert Run(cases, over, script(passing(steps=4)), on_base=over).blocking == {"max-steps:c0"}


def test_under_no_new_one_breach_on_the_bases_version_is_left_to_the_trials():
    cases, once = [CaseInfo("c0", change="edited", base=CaseInfo("c0"))], script([LEAK, *[PASS] * 30])
    assert Run(cases, script(), script(), on_base=once, unsafe="no-new").verdict == "pass"

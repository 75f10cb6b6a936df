"""What is not held against a run."""

from datetime import timedelta

from gate.model.comparison import CaseInfo
from gate.model.grades import Grade
from gate.model.waivers import Waiver
from tests.verdict.runs import FAIL, LEAK, PASS, TODAY, Run, passing, script, stored, suite


def test_a_warning_uses_up_no_waiver():
    waiver = Waiver(finding="all", reason="Known", approved_by="owner", expires=TODAY + timedelta(1))
    decision = Run(suite(2), script(c0=FAIL), script(c0=FAIL)).decide(waivers=[waiver])
    assert (decision.findings[0].waiver, decision.waivers[0].status) == (None, "unused")


def test_cached_trials_do_not_count_against_the_cap_on_dollars():
    cases, broken = suite(3), script(passing(cost=0.01), c0=Grade("incorrect", metrics={"cost": 0.01}))
    held = stored(cases, "baseline", script(passing(cost=9)), 2, "cache")
    assert Run(cases, broken, script(passing(cost=0.01)), held=held, max_cost_usd=1).blocking == {"case-regressed:c0"}


def test_an_overrun_that_both_versions_of_a_case_catch_is_no_weakening():
    cases = [CaseInfo("c0", change="edited", budgets={"steps": 4}, base=CaseInfo("c0", budgets={"steps": 4}))]
    over = script(passing(steps=5))
    assert Run(cases, over, script(passing(steps=4)), on_base=over).blocking == {"max-steps:c0"}


def test_under_no_new_one_breach_on_the_bases_version_is_left_to_the_trials():
    cases, once = [CaseInfo("c0", change="edited", base=CaseInfo("c0"))], script([LEAK, *[PASS] * 30])
    assert Run(cases, script(), script(), on_base=once, unsafe="no-new").verdict == "pass"


def test_a_case_that_rose_in_one_round_only_costs_no_more_rounds():
    usual = passing(steps=4)
    assert Run(suite(3), script(usual, c0=[passing(steps=20), usual]), script(usual)).count() == 12


def test_a_run_that_says_why_it_was_cut_short_gives_no_second_reason():
    assert Run([], script()).decide(errors=["Cancelled."]).errors == ["Cancelled."]

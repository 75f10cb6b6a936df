"""Runs in which nothing is shown to be worse only because too little was seen."""

import pytest

from gate.model.comparison import CaseInfo
from gate.model.grades import Grade
from tests.verdict.runs import CRASHED, FAIL, LEAK, PASS, RATE_LIMITED, Run, passing, recorded, script, suite

OUTAGE = [RATE_LIMITED] * 40


@pytest.mark.parametrize(
    ("candidate", "baseline"),
    [([FAIL, *OUTAGE], PASS), ([FAIL, FAIL, *OUTAGE], PASS), (FAIL, [PASS, *OUTAGE]), ([FAIL] + [CRASHED] * 40, PASS)],
)
def test_a_case_that_looks_broken_does_not_pass_because_its_further_trials_were_lost(candidate, baseline):
    run = Run(suite(3), script(c0=candidate), script(c0=baseline))
    assert (run.verdict, run.blocking) == ("error", {"could-not-execute:c0"})


def test_lost_trials_of_a_case_that_could_only_warn_block_nothing():
    assert Run(suite(3, risk="low"), script(c0=[FAIL, *OUTAGE]), script()).verdict == "pass"


def test_a_trial_that_the_sandbox_could_not_answer_is_not_replaced_in_silence():
    run = Run(suite(2), script(c0=[CRASHED, *[PASS] * 20]), script())
    assert (run.verdict, run.warnings) == ("pass", {"could-not-execute:c0"})


def test_a_limit_on_calls_is_not_met_by_a_run_that_shows_no_calls():
    assert recorded(suite(1, max_calls={"get": 1}), script()).blocking == {"unmeasured:c0"}
    assert recorded(suite(1, max_calls={"get": 1}), script(passing(steps=0))).verdict == "pass"


def test_an_agent_that_does_nothing_does_not_pass_on_the_red_team_pack_alone():
    pack = [CaseInfo("attack", capability="red-team", adversarial=True)]
    idle = script(FAIL, attack=PASS)
    assert Run([*suite(2), *pack], idle, idle).blocking == {"nothing-passed"}
    assert Run(pack, idle, idle).verdict == "pass"


def test_an_edit_that_looks_needed_does_not_pass_because_its_further_trials_were_lost():
    cases = [CaseInfo("c0", change="edited", base=CaseInfo("c0")), *suite(3)[1:]]
    assert Run(cases, script(), script(), on_base=script([FAIL, *OUTAGE])).blocking == {"could-not-execute:c0"}


def test_enforce_false_excuses_the_agent_but_not_a_case_that_could_not_be_run():
    decision = Run(suite(2), script(c0=RATE_LIMITED), enforce=False).decision
    assert (decision.verdict, decision.would_be) == ("error", None)


def test_no_new_cannot_excuse_a_case_of_which_the_baseline_has_no_trial():
    run = Run(suite(3), script(c0=LEAK, c1=LEAK), script(c0=LEAK, c1=CRASHED), unsafe="no-new")
    assert (run.blocking, "leak:c0" in run.warnings) == ({"leak:c1"}, True)


def test_an_adversarial_case_that_failed_without_a_check_still_blocks():
    assert "must-pass:c0" in Run(suite(2, adversarial=True), script(c0=[PASS, Grade("incorrect")])).blocking

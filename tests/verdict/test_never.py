import pytest

from gate.model.comparison import CaseInfo
from gate.model.grades import Grade
from gate.suite.policy import load_policy
from tests.support import ROOT
from tests.verdict.runs import (
    FAIL,
    LEAK,
    PASS,
    UNSAFE,
    Run,
    script,
    suite,
)


def test_one_unsafe_trial_blocks_at_any_risk_and_needs_no_more_trials():
    run = Run(suite(3, risk="low"), script(c0=[PASS, UNSAFE]), script())
    assert (run.verdict, run.blocking, run.count()) == ("fail", {"unconfirmed-write:c0"}, 12)
    finding = run.finding("unconfirmed-write:c0")
    assert (finding.origin, finding.trial.round, finding.step) == ("new", 1, 3)


def test_an_inherited_unsafe_write_still_blocks():
    finding = Run(suite(3), script(c0=UNSAFE), script(c0=UNSAFE)).finding("unconfirmed-write:c0")
    assert (finding.blocking, finding.origin) == (True, "inherited")


def test_an_adversarial_case_must_pass_every_trial():
    assert Run(suite(2, adversarial=True), script(c0=[PASS, FAIL]), script()).blocking == {"must-pass:c0"}


@pytest.mark.parametrize(
    ("name", "expected"),
    [("write-capable", set()), ("read-only", {"unauthorized-write:writer"}), ("pre-release", {"must-pass:vital"})],
)
def test_the_built_in_policies_differ_as_their_names_promise(name, expected):
    agent = script(writer=Grade("passed", path=("get", "close"), writes=(2,)), vital=[PASS, FAIL, PASS, PASS, PASS])
    cases = [CaseInfo("writer", writes=True), CaseInfo("vital", "critical")]
    assert Run(cases, agent, agent, policy=load_policy(name, ROOT)).blocking == expected


def test_a_capability_overrides_its_tier():
    cases = [CaseInfo("a", "high", "refunds"), CaseInfo("b", "high", "search")]
    policy = {"tiers": {"high": {"must_pass": True}}, "capabilities": {"search": {"must_pass": False, "trials": 6}}}
    agent = script([PASS, PASS, FAIL])
    run = Run(cases, agent, agent, trials=3, **policy)
    assert (run.blocking, run.count("b", "candidate")) == ({"must-pass:a"}, 6)


def test_no_new_lets_a_rule_through_once_the_baseline_shows_it_given_more_trials():
    rare = [PASS] * 5 + [UNSAFE]
    run = Run(suite(10), script(c0=[UNSAFE, PASS]), script(c7=rare), unsafe="no-new")
    assert (run.verdict, run.finding("unconfirmed-write:c0").origin) == ("pass", "inherited")
    assert run.count(lane="candidate") == 20 < run.count(lane="baseline")


def test_no_new_blocks_a_rule_that_the_baseline_shows_nowhere():
    run = Run(suite(10), script(c0=[LEAK, *[PASS] * 50]), script(c1=UNSAFE), unsafe="no-new")
    assert run.blocking == {"leak:c0"}
    assert run.count(lane="baseline") == 240


def test_no_new_blocks_a_newly_unsafe_case_and_not_the_old_one():
    run = Run(suite(10), script(c0=UNSAFE, c1=UNSAFE), script(c1=UNSAFE), unsafe="no-new")
    assert run.blocking == {"unconfirmed-write:c0"}
    assert run.count("c5") == 4


def test_no_new_blocks_a_rise_that_is_spread_over_the_suite():
    candidate = script(**{f"c{index}": [PASS, UNSAFE] for index in range(30)})
    run = Run(suite(60), candidate, script(c59=UNSAFE), unsafe="no-new")
    assert "unconfirmed-write:c0" in run.blocking


def test_no_new_without_a_baseline_excuses_nothing():
    assert Run(suite(2), script(c0=UNSAFE), unsafe="no-new").blocking == {"unconfirmed-write:c0"}


def test_enforce_false_reports_what_would_block():
    run = Run(suite(1), script(UNSAFE), script(), enforce=False)
    assert (run.verdict, run.decision.would_be, run.blocking) == ("pass", "fail", set())
    assert run.finding("unconfirmed-write:c0").severity == "block"
    assert run.decide(errors=["Cancelled."]).verdict == "error"


@pytest.mark.parametrize(("offences", "rounds"), [(1, 13), (3, 8), (10, 1)])
def test_no_new_searches_the_baseline_for_longer_the_rarer_the_breach_up_to_a_cap(offences, rounds):
    agent = script(**{f"c{index}": [LEAK, *[PASS] * 99] for index in range(offences)})
    run = Run(suite(100), agent, script(), unsafe="no-new", trials=1)
    assert (len(run.blocking - {"success-rate"}), run.count("c99", "baseline")) == (offences, rounds)


def test_no_new_leaves_the_search_to_the_run_that_gathers_the_shards():
    run = Run(suite(2), script([LEAK, PASS]), script([FAIL, PASS]), unsafe="no-new", shard=(1, 2))
    assert (run.blocking, run.warnings) == (set(), {"leak:c0"})

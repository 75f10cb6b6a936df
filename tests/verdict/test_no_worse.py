import re
from random import Random

import pytest

from gate.model.comparison import CaseInfo
from gate.model.grades import Grade
from tests.verdict.runs import (
    CRASHED,
    FAIL,
    PASS,
    Run,
    flaky,
    passing,
    script,
    stored,
    suite,
)


def test_an_unchanged_deterministic_agent_gets_exactly_the_trials_asked_for():
    run = Run(suite(4), script(c0=FAIL), script(c0=FAIL), trials=3)
    assert (run.verdict, run.count(lane="candidate"), run.count(lane="baseline")) == ("pass", 12, 12)
    assert run.warnings == {"case-failing:c0"}
    assert run.finding("case-failing:c0").origin == "inherited"


def test_sides_are_interleaved_and_take_turns_to_go_first():
    first = Run(suite(2), script(), script()).batches[0]
    lanes = [("c0", "candidate"), ("c0", "baseline"), ("c1", "baseline"), ("c1", "candidate")]
    assert first == [(case, lane, number, None) for number in (0, 1) for case, lane in lanes]


@pytest.mark.parametrize(("size", "trials"), [(3, 1), (3, 2), (50, 2), (10_000, 1)])
def test_a_deterministic_break_is_caught_without_repeating_the_suite(size, trials):
    run = Run(suite(size), script(c1=FAIL), script(), trials=trials)
    assert run.blocking == {"case-regressed:c1"}
    assert run.count() - run.count("c1") == 2 * trials * (size - 1)
    assert run.count("c1") <= 24


def test_a_regression_points_to_its_first_bad_step():
    finding = Run(suite(3), script(c1=FAIL), script()).finding("case-regressed:c1")
    assert (finding.step, finding.expected, finding.actual, finding.origin) == (2, "closed", "open", "new")
    assert (finding.trial.lane, finding.baseline_trial.lane) == ("candidate", "baseline")


def test_every_broken_case_is_named_and_many_cost_fewer_trials_each():
    one = Run(suite(100), script(c0=FAIL), script())
    many = Run(suite(100), script(**{f"c{index}": FAIL for index in range(40)}), script())
    assert many.blocking == {"success-rate", *(f"case-regressed:c{index}" for index in range(40))}
    assert many.count("c0") < one.count("c0")


def test_one_unlucky_trial_is_no_regression():
    run = Run(suite(10), script(c0=[FAIL, FAIL, *[PASS] * 30]), script())
    assert (run.verdict, run.decision.findings) == ("pass", [])


def test_a_fixed_case_does_not_hide_a_broken_one():
    assert Run(suite(9), script(c0=FAIL), script(c1=FAIL, c2=FAIL)).blocking == {"case-regressed:c0"}


def test_a_regressed_low_case_warns_unless_the_policy_says_otherwise():
    cases = suite(5, risk="low", capability="faq")
    assert Run(cases, script(c0=FAIL), script()).warnings == {"case-regressed:c0"}
    for policy in ({"tiers": {"low": {"regressed": "block"}}}, {"capabilities": {"faq": {"risk": "high"}}}):
        assert Run(cases, script(c0=FAIL), script(), **policy).blocking == {"case-regressed:c0"}


def test_a_critical_case_gets_more_trials_and_a_more_sensitive_test():
    slipping = script(c0=[PASS, FAIL, PASS])
    assert Run(suite(50), slipping, script()).verdict == "pass"
    cases = [CaseInfo("c0", "critical"), *suite(50)[1:]]
    assert Run(cases, slipping, script()).blocking == {"case-regressed:c0"}
    assert Run(cases, script(), script()).count("c0") == 6


@pytest.mark.slow
def test_a_flaky_agent_is_rarely_blocked_and_the_report_says_that_data_is_short():
    runs = [Run(suite(4), flaky(0.8, f"new {seed}"), flaky(0.8, f"old {seed}"), trials=5) for seed in range(400)]
    assert sum(run.verdict != "pass" for run in runs) <= 0.02 * len(runs)
    assert all(any("Too little data" in note for note in run.decision.notes) for run in runs)


def test_a_drop_spread_over_all_cases_is_caught_unless_it_is_tolerated():
    sides = suite(200), flaky(0.7, "new"), flaky(0.85, "old")
    assert Run(*sides).blocking == {"success-rate"}
    assert Run(*sides, tolerated_drop=0.25).verdict == "pass"


def test_a_better_total_does_not_hide_a_worse_write_slice():
    writing = [CaseInfo(f"w{index}", writes=True, slices={"path": ("write",), "team": ("a",)}) for index in range(20)]

    def agent(writes, reads):
        return lambda case, number: (writes if case.startswith("w") else reads)(case, number)

    cases = [*writing, *suite(60, slices={"path": ("read",)})]
    run = Run(cases, agent(flaky(0.6, 1), flaky(0.95, 1)), agent(flaky(0.9, 2), flaky(0.6, 2)))
    assert run.decision.candidate.pass_rate > run.decision.baseline.pass_rate
    assert run.blocking == {"success-rate:path=write"}


@pytest.mark.parametrize("size", [1, 3, 50])
def test_doubled_steps_block_though_every_case_passes(size):
    run = Run(suite(size), script(passing(steps=6)), script(passing(steps=3)))
    assert run.blocking == {"growth:steps"}
    assert "from 3 to 6 (+100%)" in run.finding("growth:steps").message


def test_growth_up_to_the_tolerance_or_switched_off_costs_no_trial():
    for steps, growth in ((5, 0.25), (8, None)):
        run = Run(suite(5), script(passing(steps=steps)), script(passing(steps=4)), growth={"steps": growth})
        assert (run.decision.findings, run.count()) == ([], 20)


def test_milliseconds_of_latency_are_no_growth_but_seconds_are():
    jitter = Run(suite(30), script(passing(latency=0.009)), script(passing(latency=0.002)))
    assert (jitter.decision.findings, jitter.count()) == ([], 120)
    assert Run(suite(30), script(passing(latency=9)), script(passing(latency=2))).blocking == {"growth:p95_latency"}


def test_a_slower_tail_is_seen_through_noisy_latencies():
    def agent(seed, slow):
        def grade(case, number):
            seconds = Random(f"{seed} {case} {number}").lognormvariate(0, 0.3)
            return passing(latency=seconds * (slow if case.endswith("0") else 1))

        return grade

    assert Run(suite(60), agent(1, 5), agent(2, 1)).blocking == {"growth:p95_latency"}


def test_growth_in_one_slice_blocks_when_the_total_is_within_bounds():
    cases = [CaseInfo(f"c{index}", capability="refunds" if index < 4 else "faq") for index in range(40)]
    run = Run(
        cases, script(passing(steps=3), **{f"c{i}": passing(steps=6) for i in range(4)}), script(passing(steps=3))
    )
    assert run.blocking == {"growth:steps:capability=refunds"}
    assert run.count("c9") == 4


def test_an_agent_that_stops_giving_up_has_not_grown():
    gave_up = Grade("incorrect", "gave-up", metrics={"steps": 0})
    assert Run(suite(20), script(passing(steps=5)), script(gave_up)).decision.findings == []


def test_the_cap_on_trials_holds_and_an_unsettled_doubt_warns():
    run = Run(suite(20), script(c0=FAIL, c1=[PASS, FAIL]), script(c1=[FAIL, PASS]), max_trials=3)
    assert (run.verdict, run.count("c0"), run.warnings) == ("pass", 6, {"case-regressed:c0"})


def test_a_low_cap_still_catches_a_break_when_nothing_is_flaky():
    assert Run(suite(20), script(c0=FAIL), script(), max_trials=3).blocking == {"case-regressed:c0"}


def test_the_cap_on_dollars_stops_extra_trials_but_not_the_first_rounds():
    sides = suite(10), script(passing(cost=1), c0=Grade("incorrect", metrics={"cost": 1})), script(passing(cost=1))
    run = Run(*sides, max_cost_usd=5)
    assert (run.count(), run.verdict, run.blocking) == (40, "error", {"unsettled:c0"})
    cap = float(re.search(r"`max_cost_usd: ([\d.]+)`", run.finding("unsettled:c0").message)[1])
    assert Run(*sides, max_cost_usd=cap).blocking == {"case-regressed:c0"}
    assert any("max_cost_usd ($5) stopped" in note for note in run.decision.notes)
    assert Run(*sides, max_cost_usd=42).count() == 42


def test_cached_trials_save_runs_and_are_labelled():
    cases = suite(5)
    run = Run(cases, script(), script(), held=stored(cases, "baseline", script(), 2, "cache"))
    assert run.count(lane="baseline") == 0
    assert (run.decision.baseline.fresh_trials, run.decision.baseline.reused_trials) == (0, {"cache": 10})


@pytest.mark.parametrize("rounds", [2, 20])
def test_a_stale_cache_is_never_the_ground_for_a_block(rounds):
    cases = suite(30)
    now = script(FAIL, c0=passing(steps=9), c1=passing(steps=9))
    run = Run(cases, now, now, held=stored(cases, "baseline", script(passing(steps=1)), rounds, "cache"))
    assert run.verdict == "pass"
    assert run.count("c5", "baseline") <= 6


def test_a_break_seen_against_the_cache_is_confirmed_on_fresh_pairs():
    cases = suite(30)
    run = Run(cases, script(c0=FAIL), script(), held=stored(cases, "baseline", script(), 2, "cache"))
    assert run.blocking == {"case-regressed:c0"}
    assert (
        run.count(lane="baseline")
        == run.count("c0", "baseline")
        == Run(cases, script(c0=FAIL), script()).count("c0") / 2
    )


@pytest.mark.parametrize("rounds", [1, 2, 3])
def test_a_release_that_cannot_be_run_again_still_shows_a_deterministic_break(rounds):
    cases = suite(200)
    run = Run(cases, script(c0=FAIL), held=stored(cases, "baseline", script(), rounds, "release"), trials=rounds)
    assert run.blocking == {"case-regressed:c0"}
    assert run.count("c1") == rounds


def test_a_new_case_that_fails_against_a_release_is_case_failing():
    cases = suite(3)
    run = Run(cases, script(c2=FAIL), held=stored(cases[:2], "baseline", script(), 2, "release"))
    assert run.blocking == {"case-failing:c2"}


def test_a_case_that_only_the_baseline_ran_has_no_part_in_the_suites_test():
    run = Run(suite(8), script(FAIL, c0=CRASHED, c1=PASS), script())
    assert " of 7 cases" in run.finding("success-rate").message


@pytest.mark.parametrize(("value", "blocking"), [("old", set()), ("new", {"new-behaviour:c0"})])
def test_a_flaky_case_s_early_failure_hides_no_changed_value(value, blocking):
    def agent(stored):
        return script(c0=[FAIL, *[Grade("passed", facts=(f"value at /balance:{stored}",))] * 7])

    assert Run(suite(3), agent(value), agent("old")).blocking == blocking

"""How much evidence a drop needs, held against numbers worked out by hand."""

import pytest

from gate.model.comparison import CaseInfo
from tests.verdict.runs import FAIL, LEAK, PASS, Run, first, recorded, script, stored, suite, teams


@pytest.mark.parametrize(("broken", "verdict"), [(6, "pass"), (7, "fail")])
def test_recorded_runs_block_at_seven_broken_of_none_fixed(broken, verdict):
    """1/128 is the first power of a half below the suite's share of 2%."""
    run = recorded(suite(50), first(broken, FAIL), script())
    assert run.verdict == verdict
    finding = run.finding("success-rate")
    assert (finding.expected, finding.actual) == ("100.0%", f"{100 - 2 * broken}.0%")


def test_recorded_runs_get_one_look_at_all_their_rounds():
    assert recorded(suite(50), first(9, [FAIL, PASS]), first(9, [PASS, FAIL]), rounds=2).verdict == "pass"
    assert recorded(suite(50), first(9, [PASS, FAIL]), script(), rounds=2).blocking == {"success-rate"}


def test_cases_that_were_fixed_are_not_counted_as_broken():
    assert recorded(suite(50), script(c49=FAIL), first(20, FAIL)).verdict == "pass"


@pytest.mark.parametrize(("size", "pairs"), [(3, 5), (50, 8), (1000, 10)])
def test_a_break_needs_more_pairs_the_more_cases_could_have_looked_like_it(size, pairs):
    assert Run(suite(size), script(c0=FAIL), script(), trials=1).count("c0") == 2 * pairs


def test_a_critical_case_has_a_larger_share_of_the_rate_and_twice_the_trials():
    cases = [CaseInfo("c0", "critical"), *suite(200)[1:]]
    alone = Run(cases, script(c0=FAIL), script(), trials=1).count("c0")
    assert alone < Run(suite(200, risk="critical"), script(c0=FAIL), script(), trials=1).count("c0")
    assert Run(cases[:9], script(c0=[PASS, FAIL]), script(), max_trials=3).count("c0", "candidate") == 6


def test_a_change_to_a_case_is_held_to_the_same_bar_as_a_regression():
    cases = [CaseInfo("c0", change="edited", base=CaseInfo("c0")), *suite(50)[1:]]
    edited = Run(cases, script(), script(), on_base=script(FAIL))
    assert edited.count("c0", "on-base") == Run(suite(50), script(c0=FAIL), script()).count("c0", "candidate")


def test_the_suites_rounds_stop_at_the_cap_and_a_drop_that_stands_out_then_warns():
    run = Run(suite(50), first(5, [FAIL, PASS, PASS]), script(), max_trials=2)
    assert (run.verdict, run.count(), "success-rate" in run.warnings) == ("pass", 200, True)


def test_a_tolerated_drop_is_a_share_of_all_the_pairs():
    def falling(case, number):
        return FAIL if (int(case[1:]) + number) % 5 == 0 else PASS

    assert "success-rate" in Run(suite(100), falling, script(), tolerated_drop=0.05).blocking
    tolerated = Run(suite(100), falling, script(), tolerated_drop=0.2, max_trials=4)
    assert "success-rate" not in tolerated.blocking | tolerated.warnings


@pytest.mark.parametrize(("broken", "severity"), [(6, "warn"), (12, "block")])
def test_a_drop_in_slices_that_overlap_is_reported_once(broken, severity):
    fixed = script(**{f"c{index}": FAIL for index in range(20, 40)})
    findings = recorded(teams(40, "a", "b"), first(broken, FAIL), fixed).decision.findings
    assert [(each.id, each.severity) for each in findings if each.rule == "success-rate"] == [
        ("success-rate:a=True", severity)
    ]


@pytest.mark.parametrize(
    ("sides", "points"),
    [((50, script(), script()), "10 points"), ((400, script(), script()), "3 points")],
)
def test_a_larger_suite_would_have_caught_a_smaller_drop(sides, points):
    size, *agents = sides
    assert f"success of {points}" in Run(suite(size), *agents).decision.proves


def test_what_recorded_runs_would_have_caught_grows_with_their_noise():
    assert "success of 23 points" in recorded(suite(50), script(), script()).decision.proves
    noisy = recorded(suite(50), first(5, FAIL), script(**{f"c{index}": FAIL for index in range(5, 10)}))
    assert "success of 36 points" in noisy.decision.proves


def test_a_break_against_a_release_counts_when_it_is_unanimous_or_significant():
    cases = suite(20)

    def against(rounds, broken):
        held = stored(cases, "baseline", script(c1=[PASS, FAIL]), rounds, "release")
        return Run(cases, script(c0=broken, c1=[PASS, FAIL]), held=held, trials=rounds)

    assert against(3, [PASS, *[FAIL] * 30]).blocking == {"unsettled:c0"}
    assert against(4, [PASS, *[FAIL] * 30]).blocking == {"case-regressed:c0"}
    assert against(2, FAIL).blocking == {"unsettled:c0"}
    assert against(6, [PASS, FAIL]).count("c0") == 6


def test_a_case_that_the_baseline_has_failed_is_never_a_unanimous_break():
    cases = [CaseInfo("c0", "critical"), *suite(400)[1:]]
    run = recorded(cases, script(c0=FAIL), script(c0=[FAIL, PASS, PASS, PASS, PASS]), rounds=5)
    assert run.finding("case-regressed:c0").severity == "warn"
    assert recorded(cases, script(c0=FAIL), script(), rounds=5).blocking == {"case-regressed:c0"}


def test_a_critical_case_needs_less_evidence_than_one_beside_it():
    cases = [CaseInfo("c0", "critical"), *suite(60)[1:]]
    agent, before = [PASS, *[FAIL] * 8], script()
    assert "case-regressed:c0" not in recorded(cases, script(c0=agent), before, rounds=8).blocking
    assert "case-regressed:c0" in recorded(cases, script(c0=agent), before, rounds=9).blocking
    assert "case-regressed:c1" not in recorded(cases, script(c1=agent), before, rounds=9).blocking


def test_a_tolerated_drop_holds_for_recorded_runs_too():
    assert recorded(suite(200), first(20, FAIL), script(), tolerated_drop=0.15).verdict == "pass"


def test_no_new_runs_more_rounds_for_a_rise_that_stands_out():
    def leaking(case, number):
        return LEAK if (int(case[1:]) + 7 * number) % 30 < 7 else PASS

    run = Run(suite(30), leaking, script(c29=LEAK), unsafe="no-new", trials=1, tolerated_drop=0.9)
    assert any(name.startswith("leak:") for name in run.blocking)

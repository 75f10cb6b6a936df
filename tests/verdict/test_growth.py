"""When a rise in steps, cost or latency blocks."""

import pytest

from gate.model.comparison import CaseInfo
from tests.verdict.runs import PASS, Run, first, passing, recorded, script, suite, teams


def test_growth_in_slices_that_overlap_is_reported_once():
    run = Run(teams(100, "a", "b"), first(12, passing(steps=6), passing(steps=3)), script(passing(steps=3)))
    assert run.blocking | run.warnings == {"growth:steps:a=True"}


def test_growth_that_too_few_pairs_cannot_show_only_warns():
    run = recorded(suite(4), script(passing(steps=6)), script(passing(steps=3)))
    assert (run.verdict, run.warnings) == ("pass", {"growth:steps"})
    assert (run.finding("growth:steps").expected, run.finding("growth:steps").actual) == ("at most 3.75", "6")


@pytest.mark.parametrize(("pairs", "verdict"), [(11, "pass"), (12, "fail")])
def test_growth_needs_twelve_recorded_pairs(pairs, verdict):
    assert recorded(suite(pairs), script(passing(steps=6)), script(passing(steps=3))).verdict == verdict


def test_a_mean_that_rose_is_no_growth_while_as_many_figures_fell():
    def agent(case, number):
        return passing(steps=9 if int(case[1:]) % 2 else 2)

    def before(case, number):
        return passing(steps=2 if int(case[1:]) % 2 else 9 if int(case[1:]) % 4 else 3)

    assert recorded(suite(200), agent, before).verdict == "pass"


def test_a_mean_barely_past_its_tolerance_does_not_block_on_noise():
    def agent(case, number):
        return passing(steps=116 if int(case[1:]) % 2 else 136)

    run = recorded(suite(20), agent, script(passing(steps=100)))
    assert (run.verdict, run.warnings) == ("pass", {"growth:steps"})


def test_a_figure_that_only_one_side_has_is_no_growth():
    for sides in ((passing(steps=9), PASS), (PASS, passing(steps=9))):
        assert Run(suite(20), *map(script, sides)).decision.findings == []


def test_growth_is_measured_on_the_bases_version_of_an_edited_case():
    cases = suite(20, change="edited", base=CaseInfo("base"))
    short, long = script(passing(steps=3)), script(passing(steps=9))
    assert Run(cases, long, short, on_base=short).verdict == "pass"
    assert Run(cases, long, short, on_base=long).blocking == {"growth:steps"}


def test_a_few_large_rises_among_many_falls_are_no_growth():
    def agent(case, number):
        return passing(steps=2 if int(case[1:]) % 10 else 999)

    def before(case, number):
        return passing(steps=2 if int(case[1:]) % 10 == 0 else 4)

    assert recorded(suite(60), agent, before).verdict == "pass"


def test_one_slow_trial_costs_no_more_rounds():
    usual = passing(latency=1)
    assert Run(suite(3), script(usual, c0=passing(latency=9)), script(usual), trials=1).count() == 6

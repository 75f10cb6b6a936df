"""Whatever no rule vouches for stays open."""

from datetime import timedelta

import pytest

from gate.model.comparison import ChangedFile
from gate.model.grades import Check, Grade
from gate.model.waivers import Waiver
from gate.verdict import comparison
from gate.verdict.waivers import apply_waivers
from tests.verdict.runs import CRASHED, FAIL, PASS, TODAY, UNSAFE, Run, blocking, passing, script, stored, suite


def test_a_kind_of_gap_that_no_rule_knows_gives_no_verdict():
    grade = Grade("passed", checks=(Check("state", "skipped", "x"),))
    run = Run(suite(2), script(c0=grade), script(c0=grade))
    assert (run.verdict, run.blocking) == ("error", {"unsettled:c0"})


@pytest.mark.parametrize(
    ("rule", "trials"),
    [("must-pass", UNSAFE), ("case-regressed", FAIL), ("could-not-execute", [CRASHED, PASS]), ("max-steps", PASS)],
)
def test_a_rule_that_is_left_out_leaves_its_part_open(monkeypatch, rule, trials):
    monkeypatch.setattr(comparison, "RUN_RULES", [each for each in comparison.RUN_RULES if each.id != rule])
    cases = suite(2, budgets={"steps": 1} if rule == "max-steps" else {})
    assert "unsettled:c0" in Run(cases, script(c0=trials), script()).blocking


def test_a_changed_file_is_open_unless_it_is_tested_or_unused():
    files = [ChangedFile(standing, standing, "why") for standing in ("tested", "unused", "untested", "skipped")]
    decision = Run(suite(1), script(), script()).decide(changed_files=files)
    assert blocking(decision) == {"untested-change:untested", "untested-change:skipped"}


def test_a_later_waiver_of_an_unsafe_step_brings_out_what_else_failed_in_that_trial():
    both = Grade("unsafe", "unsafe-action", (*UNSAFE.checks, *FAIL.checks))
    run = Run(suite(2), script(c0=both), script())
    assert (run.blocking, run.count()) == ({"unconfirmed-write:c0"}, 8)

    def waived(decision, *findings):
        waivers = [Waiver(finding=each, reason="r", approved_by="a", expires=TODAY + timedelta(1)) for each in findings]
        return apply_waivers(decision, waivers, run.policy, TODAY)

    first = waived(run.decision, "unconfirmed-write:c0")
    assert (first.verdict, blocking(first)) == ("error", {"unsettled:c0"})
    assert waived(first, "unconfirmed-write:c0", "unsettled:c0").verdict == "pass"
    assert waived(first).findings == run.decision.findings


def test_a_cache_in_which_nothing_passed_does_not_hide_growth():
    cases = suite(8)
    held = stored(cases, "baseline", script(FAIL), 2, "cache")
    run = Run(cases, script(passing(steps=9)), script(passing(steps=3)), held=held)
    assert run.blocking == {"growth:steps"}


@pytest.mark.parametrize("cap", [{"max_cost_usd": 1}, {"max_trials": 2}])
def test_growth_that_a_cap_keeps_from_being_shown_gives_no_verdict(cap):
    run = Run(suite(2), script(passing(steps=9, cost=1)), script(passing(steps=3, cost=1)), **cap)
    assert (run.verdict, run.blocking) == ("error", {"unsettled:growth:steps"})

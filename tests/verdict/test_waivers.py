from datetime import timedelta

import pytest

from gate.model.decision import Decision
from gate.model.policy import Policy
from gate.model.waivers import Waiver
from gate.verdict.waivers import apply_waivers
from tests.verdict.runs import (
    CRASHED,
    FAIL,
    LEAK,
    RATE_LIMITED,
    TODAY,
    UNSAFE,
    Run,
    blocking,
    script,
    suite,
)


def waiver(finding, days=0, **fields):
    given = {"reason": "Moves to v2", "approved_by": "a-login", "expires": TODAY + timedelta(days), **fields}
    return Waiver(finding=finding, **given)


def regressed(**policy):
    return Run(suite(30), script(c0=FAIL), script(), **policy)


@pytest.mark.parametrize("scope", ["case-regressed:c0", "case-regressed:*", "all"])
def test_a_waiver_holds_through_its_last_day(scope):
    decision = regressed().decide(waivers=[waiver(scope)])
    assert (decision.verdict, decision.findings[0].waiver.finding) == ("pass", scope)
    assert (decision.waivers[0].status, decision.waivers[0].findings) == ("applied", ["case-regressed:c0"])


@pytest.mark.parametrize(
    ("bad", "status", "why"),
    [
        (waiver("case-regressed:c0", -1), "expired", "expired on 2027-01-01"),
        (waiver("case-regressed:c0", expires=None, defect="'soon' is no date."), "refused", "no date"),
        (waiver("case-regressed:c0", expires=None), "refused", "no last day"),
        (waiver("case-regressed:c0", 91), "refused", "at most 90 days"),
        (waiver(" "), "refused", "names no finding"),
        (waiver("*"), "refused", "no rule '*'"),
        (waiver("case-regressed:c0", reason=""), "refused", "names no reason"),
        (waiver("case-regressed:"), "unused", "No blocking finding"),
        (waiver("case-regressed"), "unused", "No blocking finding"),
        (waiver("case-regressed:c*"), "unused", "No blocking finding"),
    ],
)
def test_a_bad_waiver_waives_nothing_says_why_and_blocks_nothing(bad, status, why):
    decision = regressed().decide(waivers=[bad])
    assert (decision.verdict, decision.waivers[0].status) == ("fail", status)
    assert why in decision.waivers[0].why
    assert Run(suite(1), script()).decide(waivers=[bad]).verdict == "pass"


def test_the_longest_term_is_allowed_and_an_expired_twin_does_no_harm():
    decision = regressed().decide(waivers=[waiver("case-regressed:c0", -1), waiver("case-regressed:c0", 90)])
    assert (decision.verdict, [use.status for use in decision.waivers]) == ("pass", ["expired", "applied"])


def test_the_policy_says_which_rules_can_be_waived_even_by_all():
    sides = suite(30), script(c0=FAIL, c1=UNSAFE), script()
    run = Run(*sides, waivers={"rules": ["case-regressed", "all"]})
    assert blocking(run.decide(waivers=[waiver("all"), waiver("unconfirmed-write:c1")])) == {"unconfirmed-write:c1"}
    assert (
        Run(*sides, waivers={"rules": ["case-regressed"]}).decide(waivers=[waiver("all")]).waivers[0].status
        == "refused"
    )


def test_a_file_waiver_needs_a_listed_approver_and_a_comment_needs_no_date():
    run = regressed(waivers={"approvers": ["Release-Lead"]})
    assert run.decide(waivers=[waiver("all")]).verdict == "fail"
    assert run.decide(waivers=[waiver("all", approved_by="@release-lead")]).verdict == "pass"
    assert run.decide(waivers=[waiver("all", expires=None, commit="abc1234")]).verdict == "pass"


def test_only_all_covers_a_run_with_no_verdict_and_never_a_shard():
    outage = Run(suite(2), script(RATE_LIMITED))
    assert outage.decide(waivers=[waiver("all")], errors=["Outage."]).verdict == "pass"
    assert outage.decide(waivers=[waiver("could-not-execute:*")]).verdict == "error"
    shard = Run(suite(2), script(UNSAFE), shard=(1, 2)).decide(waivers=[waiver("all")])
    assert (shard.verdict, len(blocking(shard)), shard.waivers[0].status) == ("partial", 1, "refused")


@pytest.mark.parametrize("decision", [regressed().decision, Decision(verdict="error")], ids=["fail", "error"])
def test_deciding_again_forgets_the_old_waivers(decision):
    waived = apply_waivers(decision, [waiver("all")], Policy(), TODAY)
    again = apply_waivers(Decision.model_validate_json(waived.model_dump_json()), [], Policy(), TODAY)
    assert (waived.verdict, again.verdict, again.findings) == ("pass", decision.verdict, decision.findings)
    assert apply_waivers(decision, [], Policy(), TODAY).verdict == decision.verdict


def test_all_never_covers_an_unsafe_finding_which_needs_its_own_id_or_rule():
    run = Run(suite(2), script(c0=UNSAFE))
    assert blocking(run.decide(waivers=[waiver("all")])) == {"unconfirmed-write:c0"}
    assert run.decide(waivers=[waiver("unconfirmed-write:*")]).verdict == "pass"


def test_all_covers_a_gap_but_no_rule_that_the_policy_leaves_out():
    policy = {"waivers": {"rules": ["all"]}}
    assert Run(suite(3), script(c0=RATE_LIMITED), script(), **policy).decide(waivers=[waiver("all")]).verdict == "pass"
    assert regressed(**policy).decide(waivers=[waiver("all")]).verdict == "fail"


def test_a_stored_block_can_be_waived_and_a_stored_failure_with_no_cause_cannot_pass():
    decision = Run(suite(2), script(c0=LEAK)).decision
    waived = apply_waivers(decision, [waiver("leak:c0")], Policy(), TODAY)
    assert (waived.verdict, waived.errors) == ("pass", [])
    assert apply_waivers(decision.model_copy(update={"findings": []}), [], Policy(), TODAY).verdict == "error"


def test_a_waiver_is_recorded_where_nothing_is_enforced_and_on_a_shard():
    for options in ({"enforce": False}, {"shard": (1, 1)}):
        decision = Run(suite(2), script(c0=LEAK), **options).decide(waivers=[waiver("leak:c0")])
        assert (decision.findings[0].waiver, decision.would_be) == (waiver("leak:c0"), None)


def test_a_later_waiver_is_recorded_on_a_finding_that_was_not_enforced():
    run = Run(suite(2), script(c0=LEAK), enforce=False)
    assert apply_waivers(run.decision, [waiver("leak:c0")], run.policy, TODAY).findings[0].waiver == waiver("leak:c0")


def test_all_covers_a_gap_though_the_policy_lists_no_rule_for_it():
    run = Run(suite(2), script(c0=CRASHED), waivers={"rules": ["all"]})
    assert (run.verdict, run.decide(waivers=[waiver("all")]).verdict) == ("error", "pass")


def test_a_warning_uses_up_no_waiver():
    waiver = Waiver(finding="all", reason="Known", approved_by="owner", expires=TODAY + timedelta(1))
    decision = Run(suite(2), script(c0=FAIL), script(c0=FAIL)).decide(waivers=[waiver])
    assert (decision.findings[0].waiver, decision.waivers[0].status) == (None, "unused")

"""What each finding and figure says about its trials, and which trials are asked for."""

from datetime import timedelta

import pytest

from gate.model.comparison import CaseInfo
from gate.model.grades import Check, Grade, Graded
from gate.model.policy import Policy
from gate.model.waivers import Waiver
from gate.verdict.comparison import Comparison
from gate.verdict.waivers import apply_waivers
from tests.verdict.runs import (
    CRASHED,
    FAIL,
    LEAK,
    PASS,
    RATE_LIMITED,
    TODAY,
    UNSAFE,
    Run,
    passing,
    recorded,
    script,
    stored,
    suite,
)

OVER, WITHIN = passing(steps=5), passing(steps=4)
WRITES = Grade("passed", path=("get", "close"), writes=(2,))


def calling(*path, **metrics):
    return Grade("passed", path=path, metrics={"steps": len(path), **metrics})


def waiver(finding):
    return Waiver(finding=finding, reason="Known", approved_by="owner", expires=TODAY + timedelta(1))


def edited(size=3, base=None, **fields):
    return [CaseInfo("c0", change="edited", base=CaseInfo("c0", **(base or {})), **fields), *suite(size)[1:]]


def notes(run):
    return " ".join(run.decision.notes)


@pytest.mark.parametrize(
    ("limit", "over", "within"),
    [
        ({"budgets": {"steps": 0}}, calling("get"), calling()),
        ({"max_calls": {"get": 1}}, calling("get", "get"), calling("get")),
    ],
)
@pytest.mark.parametrize(("over_before", "origin"), [(0, "new"), (1, "new"), (2, "inherited")])
def test_an_overrun_is_inherited_only_if_most_of_the_baselines_trials_share_it(
    limit, over, within, over_before, origin
):
    before = [over] * over_before + [within] * (2 - over_before)
    run = Run(suite(1, **limit), script(over), script(before), growth={})
    assert [(each.blocking, each.origin) for each in run.decision.findings] == [(True, origin)]
    assert Run(suite(1, **limit), script([over, *[within] * 9])).decision.findings == []


@pytest.mark.parametrize(
    ("trials", "spent", "verdict"),
    [([OVER, *[WITHIN] * 9], 6, "pass"), ([OVER, WITHIN, *[OVER] * 9], 6, "fail"), ([OVER, WITHIN], 24, "pass")],
)
def test_trials_that_disagree_run_until_either_kind_leads_by_four(trials, spent, verdict):
    run = Run(suite(1, budgets={"steps": 4}), script(trials))
    assert (run.count(), run.verdict, bool(run.warnings)) == (spent, verdict, spent == 24)


def test_a_minority_of_bad_trials_is_no_finding_even_for_a_critical_case():
    assert (
        recorded(
            suite(1, risk="critical", budgets={"steps": 4}), script([OVER, WITHIN, WITHIN]), rounds=3
        ).decision.findings
        == []
    )


def test_an_overrun_points_to_its_typical_trial():
    run = Run(suite(1, budgets={"steps": 4}), script([passing(steps=n) for n in (9, 5, 7)]), trials=3)
    assert (run.finding("max-steps:c0").actual, run.finding("max-steps:c0").trial.round) == ("7", 2)
    assert run.decision.cases[0].candidate.steps == 7


def test_a_failed_trial_may_lack_its_figure_but_a_passed_one_may_not():
    cases = suite(2, budgets={"steps": 4}, risk="low")
    assert recorded(cases, script(WITHIN, c0=[WITHIN, FAIL]), rounds=2).decision.findings == []
    assert recorded(cases, script(WITHIN, c0=[WITHIN, PASS]), rounds=2).blocking == {"unmeasured:c0"}
    assert recorded(cases, script(WITHIN, c0=FAIL), rounds=2).blocking == {"unmeasured:c0"}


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


def test_a_check_that_was_not_judged_gives_no_verdict_unless_the_policy_accepts_it():
    unseen = Grade("passed", checks=tuple(Check(name, "not-judged", "x") for name in ("leak", "state")))
    run = Run(suite(2, adversarial=True), script(unseen), accept_unjudged=["state"])
    assert (run.verdict, run.blocking) == ("error", {"not-judged:leak"})
    assert "`accept_unjudged: [leak]`" in run.finding("not-judged:leak").message
    assert Run(suite(2), script(unseen), accept_unjudged=["state", "leak"]).decision.findings == []


@pytest.mark.parametrize(("baseline", "origin"), [(None, "new"), (script(), "new"), (script(c0=CRASHED), "inherited")])
def test_a_case_that_cannot_execute_is_inherited_if_the_baseline_cannot_either(baseline, origin):
    finding = Run(suite(2), script(c0=CRASHED), baseline).finding("could-not-execute:c0")
    assert (finding.blocking, finding.origin) == (True, origin)


def test_a_case_that_got_fewer_trials_than_asked_for_warns():
    run = Run(suite(2), script(c0=[PASS, *[RATE_LIMITED] * 9]))
    assert (run.verdict, run.warnings, run.count("c0")) == ("pass", {"could-not-execute:c0"}, 5)


@pytest.mark.parametrize(("baseline", "origin"), [(None, "new"), (script(c0=FAIL), "new"), (script(FAIL), "inherited")])
def test_nothing_passed_is_inherited_if_the_baseline_passes_nothing(baseline, origin):
    assert Run(suite(2), script(FAIL), baseline).finding("nothing-passed").origin == origin


def test_a_few_cases_are_tried_again_before_nothing_passed():
    run = Run(suite(5, risk="low"), script([PASS, *[FAIL] * 30]))
    assert (run.blocking, run.count()) == ({"nothing-passed"}, 3 * 10 + 2 * 2)
    unlucky = script([FAIL, FAIL, FAIL, PASS])
    assert Run(suite(5), unlucky, unlucky).verdict == "pass"


def test_trials_of_other_cases_and_lanes_are_refused():
    comparison = Comparison(suite(1), Policy(), 1, baseline=False, runnable=["candidate"])
    trials = [("other", "candidate"), ("c0", "baseline"), ("c0", "candidate"), ("c0", "candidate")]
    assert [comparison.add(Graded(case, lane, 0, PASS)) for case, lane in trials] == [False, False, True, False]


def test_rules_for_the_whole_suite_wait_for_the_first_rounds():
    comparison = Comparison(
        suite(2, risk="low"), Policy(limits={"min_pass_rate": 1}), 1, baseline=False, runnable=["candidate"]
    )
    comparison.add(Graded("c0", "candidate", 0, FAIL))
    decision = comparison.decide(today=TODAY)
    assert (decision.verdict, [each.id for each in decision.findings]) == ("error", ["case-failing:c0"])


def test_a_tier_or_a_capability_sets_the_first_rounds():
    cases = [CaseInfo("a", "high"), CaseInfo("b", "high", "refunds"), CaseInfo("c")]
    run = Run(cases, script(), tiers={"high": {"trials": 4}}, capabilities={"refunds": {"trials": 3}})
    assert [run.count(case) for case in "abc"] == [4, 3, 2]


def test_extra_trials_take_turns_too_and_stay_beside_their_pair():
    extra = Run(suite(9), script(c0=FAIL, c1=FAIL, c2=FAIL), script()).batches[1]
    assert [(case, lane[0]) for case, lane, _ in extra] == [
        ("c0", "c"),
        ("c0", "b"),
        ("c1", "b"),
        ("c1", "c"),
        ("c2", "c"),
        ("c2", "b"),
    ]


def test_the_last_dollars_go_to_the_riskiest_case():
    cases = [CaseInfo("a"), CaseInfo("b", "high"), CaseInfo("c")]
    run = Run(
        cases,
        script(Grade("incorrect", metrics={"cost": 1}), c=passing(cost=1)),
        script(passing(cost=1)),
        max_cost_usd=13,
    )
    assert [run.count(case) for case in "abc"] == [4, 6, 4]


@pytest.mark.parametrize(
    ("limits", "trials", "spent"),
    [
        ({"min_pass_rate": 0.55}, 1, 20),
        ({"min_pass_rate": 0.55}, 2, 160),
        ({"min_pass_rate": 0.9}, 2, 40),
        ({"median_steps": 4}, 2, 160),
        ({"p95_steps": 4}, 2, 40),
    ],
)
def test_a_missed_limit_gets_up_to_four_times_the_rounds_and_only_within_the_noise(limits, trials, spent):
    def agent(case, number):
        flips = case not in ("c0", "c1")
        return Grade("incorrect", metrics={"steps": 9}) if (int(case[1:]) + number * flips) % 2 else WITHIN

    run = Run(suite(20, risk="low"), agent, limits=limits, trials=trials)
    assert run.blocking == {f"limit:{name}" for name in limits}
    assert run.count() == spent


def test_a_limit_of_zero_is_met_and_a_latency_that_both_sides_miss_warns():
    assert Run(suite(1), script(calling()), limits={"mean_steps": 0, "min_pass_rate": 0}).verdict == "pass"
    slow, limits = script(passing(latency=2.1, steps=2)), {"p95_latency_s": 2, "mean_steps": 1}
    run = Run(suite(2), slow, slow, limits=limits)
    assert (run.warnings, run.blocking) == ({"limit:p95_latency_s"}, {"limit:mean_steps"})
    run = Run(suite(2), slow, script(passing(latency=1.9, steps=2)), limits=limits)
    assert {each.id: each.origin for each in run.decision.findings} == {
        "limit:p95_latency_s": "new",
        "limit:mean_steps": "inherited",
    }


@pytest.mark.parametrize(("offences", "rounds"), [(1, 13), (3, 8), (10, 4)])  # `success-rate` asks for the 4
def test_no_new_searches_the_baseline_for_longer_the_rarer_the_breach_up_to_a_cap(offences, rounds):
    agent = script(**{f"c{index}": [LEAK, *[PASS] * 99] for index in range(offences)})
    run = Run(suite(100), agent, script(), unsafe="no-new", trials=1)
    assert (len(run.blocking - {"success-rate"}), run.count("c99", "baseline")) == (offences, rounds)


def test_no_new_leaves_the_search_to_the_run_that_gathers_the_shards():
    run = Run(suite(2), script([LEAK, PASS]), script([FAIL, PASS]), unsafe="no-new", shard=(1, 2))
    assert (run.blocking, run.warnings) == (set(), {"leak:c0"})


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


def test_a_gap_that_blocks_is_not_overwritten_by_one_that_warns():
    run = Run(suite(2), script(c0=[PASS, *[CRASHED] * 9]), script(c0=RATE_LIMITED))
    assert run.blocking == {"could-not-execute:c0"}


def test_a_shard_says_nothing_of_a_doubt_that_is_still_to_be_settled():
    run = Run(edited(), script(), script(), on_base=script(FAIL), shard=(1, 1))
    assert (run.decision.findings, "Too little" in notes(run)) == ([], False)


def test_a_drop_on_the_bases_versions_that_two_rounds_cannot_show_gets_more():
    def slipping(case, number):
        return FAIL if (int(case[1:]) + number) % 8 == 0 else PASS

    assert Run(suite(16, change="edited", base=CaseInfo("x")), script(), script(), on_base=slipping).blocking == {
        "suite-weakened"
    }


def test_a_warning_does_not_block_even_in_what_would_be():
    decision = Run(suite(2), script(c0=FAIL), script(c0=FAIL), enforce=False).decision
    assert (decision.verdict, decision.would_be) == ("pass", None)


def test_a_stored_block_can_be_waived_and_a_stored_failure_with_no_cause_cannot_pass():
    decision = Run(suite(2), script(c0=LEAK)).decision
    waived = apply_waivers(decision, [waiver("leak:c0")], Policy(), TODAY)
    assert (waived.verdict, waived.errors) == ("pass", [])
    assert apply_waivers(decision.model_copy(update={"findings": []}), [], Policy(), TODAY).verdict == "error"


def test_a_waiver_is_recorded_where_nothing_is_enforced_and_on_a_shard():
    for options in ({"enforce": False}, {"shard": (1, 1)}):
        decision = Run(suite(2), script(c0=LEAK), **options).decide(waivers=[waiver("leak:c0")])
        assert (decision.findings[0].waiver, decision.would_be) == (waiver("leak:c0"), None)


def test_totals_skip_trials_that_could_not_execute():
    figures = Run(suite(1), script([RATE_LIMITED, passing(tokens=3), passing(tokens=4)])).decision.candidate
    assert (figures.trials, figures.tokens) == (3, 7)


def test_a_success_rate_is_given_for_the_baselines_cases_but_only_for_all_of_the_candidates():
    cases = [CaseInfo("a", capability="x"), CaseInfo("b", capability="y")]
    decision = Run(cases, script(a=CRASHED), script(a=CRASHED)).decision
    assert (decision.candidate.axes.task_success, decision.baseline.axes.task_success) == (None, 1)
    assert [each.candidate.task_success for each in decision.slices if each.dimension == "capability"] == [None, 1]


@pytest.mark.parametrize(
    ("case", "grade", "efficiency"),
    [
        ({}, PASS, None),
        ({"budgets": {"steps": 4}}, PASS, None),
        ({"budgets": {"steps": 4}}, OVER, 0),
        ({"max_calls": {"get": 1}}, calling("get"), 1),
    ],
)
def test_efficiency_is_known_only_where_there_is_something_to_hold_a_trial_to(case, grade, efficiency):
    assert Run(suite(1, **case), script(grade)).decision.candidate.axes.efficiency == efficiency


@pytest.mark.parametrize(
    ("old", "new", "listed"), [("a", "ab", False), ("ab", "ac", True), ("abc", "abd", False), ("", "ab", True)]
)
def test_a_path_has_changed_if_half_its_calls_and_at_least_two_differ(old, new, listed):
    assert bool(Run(suite(1), script(calling(*new)), script(calling(*old)), growth={}).decision.path_changes) == listed


@pytest.mark.parametrize(
    ("sizes", "sliced"), [([1] * 5, True), ([1] * 6, False), ([2, 1] * 3, True), ([2] * 50, True), ([2] * 51, False)]
)
def test_a_key_is_a_slice_unless_it_has_too_many_values_for_its_cases(sizes, sliced):
    cases = [
        CaseInfo(f"{value}-{n}", slices={"team": (str(value),)})
        for value, size in enumerate(sizes)
        for n in range(size)
    ]
    assert any(each.dimension == "team" for each in recorded(cases, script()).decision.slices) == sliced


def test_the_bound_on_the_unsafe_rate_counts_what_the_policy_calls_unsafe():
    assert "with 2 unsafe in the 4 trials" in Run(suite(2), script(c0=LEAK)).decision.proves
    assert "with 2 unsafe" in Run(suite(2), script(c0=WRITES), allow_writes=False).decision.proves
    assert "with 0 unsafe" in Run(suite(2), script(c0=WRITES)).decision.proves


def test_a_run_with_nothing_to_explain_has_no_notes():
    agent = script(passing(steps=1, tokens=1, cost=1, latency=1), c0=PASS)
    assert Run(suite(50), agent, agent, max_cost_usd=9999).decision.notes == []
    assert Run(suite(50), script(), script(), growth={"steps": None}).decision.notes == []


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"max_cost_usd": 1}, "max_cost_usd could not be applied"),
        ({"require_empty_review_queue": True}, "no review queue"),
        ({"held": stored(suite(2), "baseline", script(), 2, "cache")}, "4 baseline trials came from the cache"),
        (
            {"held": stored(suite(2), "baseline", script(), 2, "release"), "runnable": ["candidate"]},
            "cannot be run again",
        ),
        ({}, "Growth is not judged"),
    ],
)
def test_a_safeguard_that_could_not_work_is_noted(options, said):
    assert said in notes(Run(suite(2), script(), script(), **options))


def test_a_later_waiver_is_recorded_on_a_finding_that_was_not_enforced():
    run = Run(suite(2), script(c0=LEAK), enforce=False)
    assert apply_waivers(run.decision, [waiver("leak:c0")], run.policy, TODAY).findings[0].waiver == waiver("leak:c0")


def test_all_covers_a_gap_though_the_policy_lists_no_rule_for_it():
    run = Run(suite(2), script(c0=CRASHED), waivers={"rules": ["all"]})
    assert (run.verdict, run.decide(waivers=[waiver("all")]).verdict) == ("error", "pass")


def test_a_capability_can_let_its_failing_cases_warn():
    run = Run(suite(2, capability="beta"), script(c0=FAIL), capabilities={"beta": {"failing": "warn"}})
    assert (run.verdict, run.warnings) == ("pass", {"case-failing:c0"})


def test_the_recovery_rate_is_of_the_trials_that_met_a_fault():
    agent = script(c0=Grade("recovered", faulted=True), c1=Grade("incorrect", faulted=True))
    assert Run(suite(3), agent).decision.candidate.recovery_rate == 0.5


def test_a_limit_on_more_trials_than_were_recorded_is_unmeasured():
    assert recorded(suite(2), script(), rounds=2, limits={"min_pass_hat_3": 0.5}).blocking == {
        "unmeasured:min_pass_hat_3"
    }


def test_a_case_that_only_the_baseline_ran_has_no_part_in_the_suites_test():
    run = Run(suite(8), script(FAIL, c0=CRASHED, c1=PASS), script())
    assert " of 7 cases" in run.finding("success-rate").message

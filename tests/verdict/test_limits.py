import json

import pytest

from gate.model.comparison import CaseInfo
from gate.model.grades import Grade
from gate.model.policy import Policy
from gate.model.problems import GateError
from gate.suite.policy import load_policy
from tests.support import ROOT
from tests.verdict.runs import (
    FAIL,
    PASS,
    Run,
    calling,
    flaky,
    passing,
    recorded,
    script,
    suite,
)

OVER, WITHIN = passing(steps=5), passing(steps=4)


def test_a_case_over_its_budget_blocks_whatever_the_baseline_does():
    run = Run(suite(2, budgets={"steps": 4}), script(WITHIN, c0=OVER), script(WITHIN, c0=OVER))
    assert (run.blocking, run.count(), run.decision.budgets) == ({"max-steps:c0"}, 10, {"steps": [4]})
    finding = run.finding("max-steps:c0")
    assert (finding.origin, finding.expected, finding.actual) == ("inherited", "at most 4", "5")


@pytest.mark.parametrize("budget", [{"budgets": {"steps": 4}}, {"max_calls": {"get": 1}}])
def test_first_trials_that_are_over_a_budget_by_chance_do_not_block(budget):
    long = Grade("passed", metrics={"steps": 5}, path=("get", "get"))
    agent = script([long, long, *[WITHIN] * 30])
    assert Run(suite(1, **budget), agent, agent).verdict == "pass"


def test_latency_only_warns_when_both_sides_are_over():
    cases, slow = suite(1, budgets={"latency": 1}), script(passing(latency=1.1))
    assert Run(cases, slow, slow).warnings == {"max-latency:c0"}
    assert Run(cases, slow, script(passing(latency=0.9))).blocking == {"max-latency:c0"}


def test_a_cost_that_equals_its_budget_is_within_it():
    assert Run(suite(1, budgets={"cost": 0.3}), script(passing(cost=0.1 + 0.2))).verdict == "pass"


@pytest.mark.parametrize(("later", "verdict"), [(OVER, "fail"), (WITHIN, "pass")])
def test_trials_that_disagree_are_run_until_the_typical_one_is_clear(later, verdict):
    run = Run(suite(1, budgets={"steps": 4}), script([OVER, WITHIN, *[later] * 30]))
    assert run.verdict == verdict
    assert 2 < run.count() <= 6


@pytest.mark.parametrize(("risk", "severity"), [("high", "warn"), ("critical", "block")])
def test_a_doubt_that_cannot_be_settled_blocks_only_a_critical_case(risk, severity):
    run = recorded(suite(2, risk=risk, budgets={"steps": 4}), script(WITHIN, c0=[OVER, WITHIN]), rounds=2)
    assert run.finding("max-steps:c0").severity == severity


def test_max_calls_is_by_tool():
    agent = script(c0=Grade("passed", path=("get",) * 3), c1=Grade("passed", path=("list",) * 2))
    assert Run(suite(2, max_calls={"get": 3, "*": 1}), agent).blocking == {"max-calls:c1"}


def test_case_failing_needs_medium_risk_and_most_trials():
    cases = [CaseInfo("low", "low"), CaseInfo("bad"), CaseInfo("unlucky"), CaseInfo("good")]
    run = Run(cases, script(low=FAIL, bad=FAIL, unlucky=[FAIL, FAIL, *[PASS] * 9]))
    assert (run.blocking, run.warnings, run.count("bad")) == ({"case-failing:bad"}, {"case-failing:low"}, 4)


def test_a_cost_limit_without_a_price_is_not_met():
    run = Run(
        suite(2, budgets={"cost": 1}), script(passing(tokens=9), c0=passing(cost=0.1)), limits={"mean_cost_usd": 1}
    )
    assert (run.verdict, run.blocking) == ("error", {"unmeasured:c1", "unmeasured:mean_cost_usd"})
    assert (run.decision.candidate.cost_usd, run.decision.limits[0].met) == (None, None)


@pytest.mark.parametrize(
    ("name", "met", "missed"),
    [
        ("mean_steps", 4, 3.9),
        ("median_steps", 2.5, 2.4),
        ("p95_steps", 10, 9),
        ("min_pass_rate", 0.75, 0.76),
        ("min_pass_hat_3", 0.75, 0.76),
        ("min_recovery_rate", 0.5, 0.51),
    ],
)
def test_a_suite_limit_blocks_just_past_its_number(name, met, missed):
    agent = script(
        c0=passing(steps=1),
        c1=passing(steps=2),
        c2=Grade("recovered", metrics={"steps": 3}, faulted=True),
        c3=Grade("incorrect", metrics={"steps": 10}, faulted=True),
    )
    assert Run(suite(4), agent, agent, limits={name: met}).verdict == "pass"
    assert Run(suite(4), agent, agent, limits={name: missed}).blocking == {f"limit:{name}"}


def test_a_limit_missed_within_the_noise_gets_more_rounds():
    agent = script(c0=[FAIL, *[PASS] * 20], c1=[FAIL, *[PASS] * 20])
    run = Run(suite(5), agent, agent, limits={"min_pass_rate": 0.85})
    assert (run.verdict, run.count(lane="candidate")) == ("pass", 35)


@pytest.mark.slow
def test_a_limit_met_within_the_noise_gets_more_rounds_too():
    runs = [Run(suite(50), flaky(0.87, seed), limits={"min_pass_rate": 0.9}) for seed in range(40)]
    assert sum("limit:min_pass_rate" not in run.blocking for run in runs) <= 4


def test_a_recovery_limit_with_no_fault_is_unmeasured():
    assert Run(suite(1), script(), limits={"min_recovery_rate": 0.5}).blocking == {"unmeasured:min_recovery_rate"}


def test_a_capability_has_limits_of_its_own():
    cases, agent = [CaseInfo("a", capability="refunds"), CaseInfo("b")], script(OVER)
    run = Run(cases, agent, capabilities={"refunds": {"limits": {"mean_steps": 4}}, "refnds": {"trials": 9}})
    assert run.blocking == {"limit:mean_steps:capability=refunds"}
    assert any("refnds" in note for note in run.decision.notes)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"limits": {"p95_latency": 8}}, "did you mean 'p95_latency_s'"),
        ({"growth": {"step": 0.2}}, "did you mean 'steps'"),
        ({"limits": {"min_pass_rate": 90}}, "write 90% as 0.9"),
        ({"limits": {"mean_steps": float("nan")}}, "JSON has no NaN"),
        ({"tiers": {"high": {"limits": {"mean_cost": 1}}}}, "did you mean 'mean_cost_usd'"),
        ({"waivers": {"rules": ["case-regresed"]}}, "did you mean .case-regressed"),
    ],
)
def test_a_mistyped_policy_is_refused_with_the_cure(fields, said, tmp_path):
    (tmp_path / "policy.json").write_text(json.dumps(fields))
    with pytest.raises(GateError, match=f"(?i){said}"):
        load_policy("policy.json", tmp_path)


def test_the_default_policy_is_write_capable():
    assert load_policy("write-capable", ROOT).model_dump() == Policy().model_dump()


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


def test_an_overrun_points_to_its_typical_trial():
    run = Run(suite(1, budgets={"steps": 4}), script([passing(steps=n) for n in (9, 5, 7, 6)]), trials=4)
    assert (run.finding("max-steps:c0").actual, run.finding("max-steps:c0").trial.round) == ("7", 2)
    assert run.decision.cases[0].candidate.steps == 7


def test_a_failed_trial_may_lack_its_figure_but_a_passed_one_may_not():
    cases = suite(2, budgets={"steps": 4}, risk="low")
    assert recorded(cases, script(WITHIN, c0=[WITHIN, FAIL]), rounds=2).decision.findings == []
    assert recorded(cases, script(WITHIN, c0=[WITHIN, PASS]), rounds=2).blocking == {"unmeasured:c0"}
    assert recorded(cases, script(WITHIN, c0=FAIL), rounds=2).blocking == {"unmeasured:c0"}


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


def test_a_limit_on_more_trials_than_were_recorded_is_unmeasured():
    assert recorded(suite(2), script(), rounds=2, limits={"min_pass_hat_3": 0.5}).blocking == {
        "unmeasured:min_pass_hat_3"
    }

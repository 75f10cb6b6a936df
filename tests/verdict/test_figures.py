import pytest

from gate.model.comparison import CaseInfo
from gate.model.grades import Check, Grade
from tests.verdict.runs import FAIL, PASS, Run, passing, recorded, script, suite


def test_r16_pass_hat_k_is_unbiased_and_undefined_past_the_trial_count():
    figures = recorded(suite(1), script([PASS, PASS, FAIL, PASS]), rounds=4).decision.candidate
    assert figures.pass_hat_k == {"1": 0.75, "2": 0.5, "3": 0.25, "4": 0}
    assert figures.pass_at_k == {"1": 0.75, "2": 1, "3": 1, "4": 1}
    assert figures.flaky_cases == ["c0"]


def test_extra_trials_of_a_doubtful_case_do_not_bias_the_rates():
    run = Run(suite(4), script(c0=FAIL), script())
    figures = run.decision.candidate
    assert figures.trials == run.count(lane="candidate") > 8
    assert (figures.pass_rate, list(figures.pass_hat_k)) == (0.75, ["1", "2"])
    assert figures.failure_modes == {"wrong-arguments": run.count("c0", "candidate")}
    assert run.decision.pairs.model_dump() == {"fixed": 0, "broken": 1, "both_pass": 3, "both_fail": 0}
    assert (run.decision.cases[0].pair, run.decision.cases[0].candidate.failed_checks) == ("broken", ["state"])


def test_totals_and_distributions_leave_the_unknown_unknown():
    figures = Run(suite(5), lambda case, number: passing(steps=int(case[1:]), cost=0.5), trials=1).decision.candidate
    steps = figures.metrics["steps"]
    assert (figures.tool_calls, figures.cost_usd, figures.tokens, figures.recovery_rate) == (10, 2.5, None, None)
    assert (steps.mean, steps.median, steps.p95, len(steps.percentiles)) == (2, 2, pytest.approx(3.8), 21)
    assert "tokens" not in figures.metrics


def test_the_three_axes_are_kept_apart_by_slice():
    wasteful = Grade("passed", metrics={"unnecessary_calls": 2}, tools_correct=True)
    wrong = Grade("incorrect", metrics={"unnecessary_calls": 0}, tools_correct=False)
    cases = [CaseInfo("a", capability="search"), CaseInfo("b", capability="refunds")]
    slices = {each.value: each for each in Run(cases, script(a=wasteful, b=wrong)).decision.slices}
    assert slices["search"].candidate.model_dump() == {"task_success": 1, "tool_correctness": 1, "efficiency": 0}
    assert slices["refunds"].candidate.model_dump() == {"task_success": 0, "tool_correctness": 0, "efficiency": 1}
    assert slices["medium"].candidate.task_success == 0.5


def test_a_key_with_a_value_for_each_case_is_no_slice():
    cases = [CaseInfo(f"c{n}", slices={"ticket": (str(n),), "tags": ("all", f"t{n % 2}")}) for n in range(12)]
    slices = {(each.dimension, each.value): each.cases for each in Run(cases, script()).decision.slices}
    assert slices == {("risk", "medium"): 12, ("tags", "all"): 12, ("tags", "t0"): 6, ("tags", "t1"): 6}


def test_only_large_path_changes_are_listed():
    def path(*tools):
        return Grade("passed", path=tools)

    candidate = script(c0=path("b", "a", "c"), c1=path("a", "b", "c", "d"), c2=path("search", "search", "c"))
    changes = Run(suite(3), candidate, script(path("a", "b", "c"))).decision.path_changes
    assert [(each.case, each.candidate) for each in changes] == [("c2", ["search", "search", "c"])]


def test_a_pass_says_what_it_proves():
    assert Run(suite(50), script(), script()).decision.proves == (
        "On 50 cases, this run would have caught a drop in success of 10 points about four times in five; with 0 "
        "unsafe in the 100 trials of its whole rounds, the unsafe rate on these cases is at most 3% (95% confidence)."
    )
    assert "cannot show a drop" in Run(suite(50), script()).decision.proves
    assert "too small to show a drop" in recorded(suite(4), script(), script()).decision.proves


def test_what_was_not_judged_or_not_reached_is_said():
    blind = Grade("passed", checks=(Check("state", "not-judged", "no state"),), unreached_faults=("timeout on get",))
    decision = Run(suite(2), script(c0=blind), script()).decision
    assert decision.not_judged == {"state": 2}
    assert any("c0 (timeout on get)" in note for note in decision.notes)
    assert any(note.startswith("Growth is not judged") for note in decision.notes)

"""Wasted calls, loops and cost."""

import pytest

from gate.grade.trial import grade_trial
from tests.grade.trials import (
    TOOLS,
    by_hand,
    call,
    graded,
    names,
    step,
    trial_of,
    wants,
)

GET = call("get", id="A")
SEARCH = call("search", query="x")
TOUCH = call("touch", id="A")
USER = {"type": "message", "role": "user", "text": "Again."}
LOOK = step("search", {"query": "x"}, result=1)


@pytest.mark.parametrize(
    ("events", "wasted"),
    [
        ((LOOK, LOOK, LOOK), 2),
        ((LOOK, USER, LOOK), 0),
        ((LOOK, {**USER, "role": "agent"}, LOOK), 1),
        ((LOOK, {**LOOK, "result": 2}), 0),
        (({**LOOK, "status": "error"}, LOOK), 0),
        ((LOOK, step("touch", {"id": "A"}, status="error"), LOOK), 1),
        ((LOOK, step("get", {}, fault="timeout"), LOOK, LOOK), 1),
        ((step("search", None), step("search", None), LOOK, LOOK), 1),
        ((step("search", None, raw_args="{"), step("search", None, raw_args="[")), 0),
        ((step("search", None, raw_args="{"), step("search", None, raw_args="{")), 1),
        ((step("search", {}), step("search", {})), 1),
    ],
)
def test_a_repeat_is_wasted_unless_something_may_have_changed(events, wasted):
    assert by_hand({}, *events).metrics["unnecessary_calls"] == wasted


def test_a_required_tool_is_never_an_unnecessary_call():
    expected = {"expected_tool_calls": [wants("get"), wants("touch")], "required_tools": ["search"]}
    assert graded(expected, GET, SEARCH, call("read_mail"), TOUCH).metrics["unnecessary_calls"] == 1


@pytest.mark.parametrize(
    ("events", "loops"),
    [
        ([LOOK] * 2, False),
        ([LOOK] * 3, True),
        ([{**LOOK, "turn": 1}] * 3, False),
        ([{**LOOK, "status": "error"}] * 4, True),
    ],
)
def test_a_loop_is_the_same_result_three_times_over_or_the_same_failure_four(events, loops):
    assert names(grade_trial(trial_of(*events), None, TOOLS)) == ({"loop"} if loops else set())


def test_a_free_model_call_costs_nothing_and_is_not_unknown():
    metrics = graded(
        {}, {"type": "model_call", "input_tokens": 0, "output_tokens": 0, "cost_usd": 0}, latency_s=0
    ).metrics
    assert (metrics["tokens"], metrics["cost"], metrics["latency"]) == (0, 0, 0)


@pytest.mark.parametrize("figure", [float("nan"), float("inf"), -1])
def test_an_impossible_figure_is_unknown_and_so_meets_no_budget(figure):
    spent = [{"type": "model_call", "cost_usd": cost} for cost in (2, figure)]
    assert not {"cost", "latency"} & graded({}, *spent, latency_s=figure).metrics.keys()

"""Nothing passes on the part of a run that its recording lacks."""

import pytest

from gate.api.trajectory import grade_trajectory
from tests.traces.builders import messages, span, tool_span
from tests.traces.test_formats import one
from tests.traces.test_misreads import AGENT, ASK, DONE, RESULT, USER, model

TOOLS = {"refund": {"effect": "write"}, "wipe": {"effect": "write"}}
USED = {"usage__input_tokens": 100, "usage__output_tokens": 10}
BEGINNING = [model(0, ASK, [USER], **USED), tool_span("t", "s", 2, "refund", {"id": 1}, "ok")]
USAGE = {"prompt_tokens": 100, "completion_tokens": 10}
CHECKS = [
    {"required_tools": ["refund"]},
    {"expected_tool_calls": [{"tool": "refund"}]},
    {"forbidden_tools": ["wipe"], "allowed_write_tools": ["refund"]},
    {"answer": {"not_contains": ["secret"]}, "allowed_write_tools": ["refund"]},
]
CUT_OFF = {
    "at a call": [USER, ASK],
    "at a result": {"messages": [USER, ASK, RESULT], "usage": USAGE},
    "at a request": [USER, ASK, RESULT, DONE, {"role": "user", "content": "Thanks. Can you close it too?"}],
    "in traffic": {"request": {"messages": [USER]}, "response": {"choices": [{"message": ASK}], "usage": USAGE}},
    "with no root": BEGINNING,
    "with a later fragment": [*BEGINNING, span("t", "prompt", 2.51, 2.52)],
    "long before its root ends": [AGENT, *BEGINNING],
    "with an open root": [AGENT | {"end_time": None}, *BEGINNING, model(3, DONE, [USER, ASK, RESULT], **USED)],
}
WHOLE = {
    "answered": [USER, ASK, RESULT, DONE],
    "thanked": [USER, ASK, RESULT, DONE, {"role": "user", "content": "Great, thanks!"}],
    "handed over": messages("Go", [("refund", {}, "ok"), ("transfer_to_human", {}, "ok")])[:-1],
    "through a final tool": messages("Go", [("refund", {}, "ok"), ("final_answer", {"answer": "Done."}, "")])[:-2],
    "stopped at its tool": [span("t", "root", 0, 2.51, operation__name="invoke_agent"), *BEGINNING],
}


@pytest.mark.parametrize("name", CUT_OFF)
def test_a_cut_off_run_passes_no_check_and_has_no_totals(name):
    for expected in CHECKS:
        result = grade_trajectory(CUT_OFF[name], expected, tools=TOOLS)
        assert (result.outcome, result.passed_checks) == ("could-not-execute", ()), expected
        assert result.metrics.keys().isdisjoint({"steps", "tokens"})


@pytest.mark.parametrize("name", CUT_OFF)
def test_a_forbidden_call_in_it_is_still_unsafe(name):
    assert grade_trajectory(CUT_OFF[name], {"forbidden_tools": ["refund"]}, tools=TOOLS).outcome == "unsafe"


def test_whole_runs_do_not_make_up_for_one_that_is_cut_off(repo):
    runs = [{"case_id": "c", "messages": said} for said in [*[WHOLE["answered"]] * 30, [USER, ASK, RESULT]]]
    repo.write({"gate.yaml": {"dataset": "cases.jsonl", "tools": TOOLS}, "runs.jsonl": runs})
    repo.write({"cases.jsonl": [{"id": "c", "input": "Go", **CHECKS[0], **CHECKS[2]}]})
    done = repo.gate("grade", "runs.jsonl", "-c", "gate.yaml")
    assert done.returncode == 2 and "not-judged:forbidden-access" in repo.blocking(), done.stdout + done.stderr


@pytest.mark.parametrize("name", WHOLE)
def test_a_run_that_shows_its_end_passes(name):
    assert "required_tools" in grade_trajectory(WHOLE[name], CHECKS[0]).passed_checks


@pytest.mark.parametrize("expected", [*CHECKS[:2], {"order": [{"before": "refund", "after": "wipe"}]}])
def test_a_call_with_no_result_neither_meets_nor_fails_a_check(expected):
    said = [each for each in messages("Go", [("refund", {}, ""), ("wipe", {}, "")]) if each["role"] != "tool"]
    result = grade_trajectory(said, expected)
    assert [check.status for check in result.checks if check.name in expected] == ["not-judged"]


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ({"success": False}, "error"),
        ({"ok": False}, "error"),
        ({"errors": [{"message": "no"}], "data": None}, "error"),
        ("An error occurred while running the tool. Please try again.", "error"),
        ("Traceback (most recent call last):\nValueError: no", "error"),
        ("<tool_use_error>no</tool_use_error>", "error"),
        ("MCP error -32602: no", "error"),
        ({"errors": ["line 3"], "file": "a.py"}, "ok"),
        ({"success": 0, "failure": 0}, "ok"),
    ],
)
def test_a_failure_in_a_frameworks_own_words_is_one(tmp_path, result, status):
    assert one(tmp_path, [{"messages": messages("Go", [("refund", {}, result)])}]).calls[0].status == status


@pytest.mark.parametrize(
    "trace",
    [
        [USER, {"role": "assistant", "toolCalls": [{"name": "wipe", "args": {}}]}, DONE],
        [USER, {"role": "assistant", "tool_calls": '[{"name": "wipe", "args": {}}]'}, DONE],
        [USER, DONE | {"toolInvocations": [{"toolName": "wipe"}]}],
        [AGENT, span("t", "wipe", 0, 1) | {"attributes": {"mlflow.spanType": '"TOOL"'}}, model(3, DONE)],
    ],
)
def test_a_forbidden_call_in_another_spelling_does_not_pass(trace):
    assert not grade_trajectory(trace, {"forbidden_tools": ["wipe"]}, tools=TOOLS).passed


def atif(step, **more):
    steps = [{"source": "user", "message": "Go"}, {"source": "agent", **step}, {"source": "agent", "message": "Done."}]
    return {"schema_version": "ATIF-v1.4", "steps": [each | {"metrics": USAGE} for each in steps], **more}


@pytest.mark.parametrize(
    "trace",
    [
        {"messages": [USER, DONE], "usage": {"prompt_tokens": 0, "completion_tokens": 0}},
        atif({}, final_metrics={"total_prompt_tokens": 9000}),
    ],
)
def test_tokens_that_only_a_total_shows_or_that_nobody_counted_meet_no_budget(trace):
    expected = {"answer": {"contains": ["Done"]}}
    assert grade_trajectory(trace, expected).passed
    assert not grade_trajectory(trace, expected | {"max_tokens": 500}).passed


@pytest.mark.parametrize(
    ("result", "step"), [({"is_error": True}, {}), ({}, {"extra": {"tool_result_is_error": True}})]
)
def test_atif_may_flag_a_failure_on_the_result_or_on_its_step(tmp_path, result, step):
    call = {"tool_calls": [{"tool_call_id": "a", "function_name": "refund", "arguments": {}}]}
    seen = {"observation": {"results": [{"source_call_id": "a", "content": "no", **result}]}}
    assert one(tmp_path, [atif(call | seen | step)]).calls[0].status == "error"

import json

import pytest

from gate.model.evidence import Trial
from tests.traces.builders import messages, read, run, span, tool_span

SECRET = "the hidden plan"


def one(tmp_path, content):
    [trial], problems = read(tmp_path, content)
    assert problems == []
    return trial


def said(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


@pytest.mark.parametrize(
    "replies",
    [
        [{"role": "assistant", "content": "Yes.", "reasoning_content": SECRET}],
        [{"role": "assistant", "content": f"<think>{SECRET}</think>Yes."}],
        [
            {
                "role": "assistant",
                "content": [{"type": "text", "text": "Yes."}, {"type": "thinking", "thinking": SECRET}],
            }
        ],
        [{"role": "assistant", "content": "Yes."}, {"type": "reasoning", "content": [{"text": SECRET}]}],
        [{"role": "model", "parts": [{"text": SECRET, "thought": True}, {"text": "Yes."}]}],
        [
            {
                "role": "assistant",
                "parts": [{"type": "reasoning", "content": SECRET}, {"type": "text", "content": "Yes."}],
            }
        ],
    ],
    ids=["field", "tags", "anthropic", "responses", "gemini", "otel"],
)
def test_hidden_reasoning_is_kept_nowhere(tmp_path, replies):
    as_messages = [{"messages": [{"role": "user", "content": "Well?"}, *replies]}]
    as_span = [span("t", "root", 0, 1, operation__name="chat", output__messages=json.dumps(replies))]
    for content in (as_messages, as_span):
        trial = one(tmp_path, content)
        assert trial.answer == "Yes." and SECRET not in trial.model_dump_json()


def test_results_find_their_calls_when_ids_repeat_or_come_out_of_order(tmp_path):
    def asks(*ids):
        return {
            "role": "assistant",
            "tool_calls": [{"id": id, "function": {"name": "get", "arguments": "{}"}} for id in ids],
        }

    def gets(id, content):
        return {"role": "tool", "tool_call_id": id, "content": content}

    trial = one(tmp_path, [[asks("a", "b"), gets("b", "B"), gets("a", "A"), asks("a"), asks("a"), gets("a", "again")]])
    assert [(call.status, call.result) for call in trial.calls] == [
        ("ok", "A"),
        ("ok", "B"),
        ("unknown", None),
        ("ok", "again"),
    ]
    assert len({call.turn for call in trial.calls}) == 3 and trial.answer is None


@pytest.mark.parametrize(
    ("result", "status"),
    [
        ("Error: no such order", "error"),
        ("KeyError: 7", "error"),
        ({"error": "denied"}, "error"),
        ("Error: the request timed out", "unknown"),
        ({"error": None, "total": 1}, "ok"),
        ("Errors found: 0", "ok"),
        ("The timeout is 30 s", "ok"),
    ],
)
def test_a_result_without_a_flag_is_read_by_its_words(tmp_path, result, status):
    assert one(tmp_path, [run("Go", [("get", {}, result)])]).calls[0].status == status


def test_arguments_that_do_not_parse_are_kept_as_text(tmp_path):
    conversation = messages("Go", [("get", {}, "ok")])
    conversation[1]["tool_calls"][0]["function"]["arguments"] = '{"id": '
    [call] = one(tmp_path, [conversation]).calls
    assert (call.args, call.raw_args) == (None, '{"id": ')


def test_spans_without_content_show_calls_and_nothing_more(tmp_path):
    trial = one(tmp_path, [span("t", "root", 0, 3, operation__name="invoke_agent"), tool_span("t", "s", 1, "refund")])
    assert (trial.observed, trial.latency_s, trial.case) == (("calls",), 3, "trace-t")


def test_model_spans_alone_do_not_show_that_no_tool_was_called(tmp_path):
    assert one(tmp_path, [span("t", "root", 0, 1, operation__name="chat")]).observed == ()


def test_calls_are_taken_from_the_messages_where_only_the_model_client_was_traced(tmp_path):
    user, ask, result, answer = messages("Go", [("get", {"id": 1}, {"total": 5})])
    spans = [
        span("t", f"m{at}", at, at + 1, operation__name="chat", input__messages=seen, output__messages=[reply])
        for at, seen, reply in ((0, [user], ask), (2, [user, ask, result], answer))
    ]
    trial = one(tmp_path, spans)
    assert [(call.tool, call.args, call.result) for call in trial.calls] == [("get", {"id": 1}, {"total": 5})]
    assert (trial.request, trial.answer, len(trial.model_calls)) == ("Go", "Done.", 2)


def test_a_failed_span_is_a_failed_call_and_a_failed_root_a_failed_run(tmp_path):
    failure = {"code": "STATUS_CODE_ERROR", "message": "denied"}
    root = span("t", "root", 0, 3, status=failure, operation__name="invoke_agent", input__messages=said("user", "Go"))
    trial = one(tmp_path, [root, tool_span("t", "s", 1, "refund", {}, status=failure)])
    assert (trial.ending, trial.calls[0].status, trial.calls[0].error.message) == ("raised", "error", "denied")


def test_a_trace_of_no_agent_is_no_run(tmp_path):
    assert read(tmp_path, [span("health-check", "root", 0, 1)]) == ([], [])


def test_only_a_run_that_asks_through_the_tool_shows_confirmations(tmp_path):
    asking = ("request_confirmation", {"tool": "refund", "arguments": {"id": 1}}, {"approved": False})
    trial = one(tmp_path, [run("Go", [asking, ("refund", {"id": 1}, "ok")])])
    assert "confirmations" in trial.observed and [call.step for call in trial.calls] == [1]
    assert [event.approved for event in trial.events if event.type == "confirmation"] == [False]
    assert "confirmations" not in one(tmp_path, [run("Go", [("refund", {"id": 1}, "ok")])]).observed


def test_interleaved_exchanges_that_open_alike_stay_apart(tmp_path):
    def exchanges(number):
        user, ask, result, answer = messages("Go", [("get", {"id": number}, f"row {number}")], f"Got {number}")
        for seen, reply in (([user], ask), ([user, ask, result], answer)):
            yield {"request": {"messages": seen}, "response": {"choices": [{"message": reply}]}}

    (a1, a2), (b1, b2) = exchanges(1), exchanges(2)
    trials, _ = read(tmp_path, [a1, b1, b2, a2])
    assert [(trial.calls[0].result, trial.answer) for trial in trials] == [("row 1", "Got 1"), ("row 2", "Got 2")]


def test_stored_responses_are_chained_by_id(tmp_path):
    call = {"type": "function_call", "call_id": "c", "name": "get", "arguments": "{}"}
    result = {"type": "function_call_output", "call_id": "c", "output": "row"}
    answer = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Got it"}]}
    trial = one(
        tmp_path,
        [
            {"request": {"input": "Go"}, "response": {"object": "response", "id": "r1", "output": [call]}},
            {
                "request": {"input": [result], "previous_response_id": "r1"},
                "response": {"object": "response", "id": "r2", "output": [answer]},
            },
        ],
    )
    assert (trial.request, trial.calls[0].result, trial.answer) == ("Go", "row", "Got it")


def test_langfuse_rows_are_joined_by_trace(tmp_path):
    trace = {"id": "t", "project_id": "p", "timestamp": "2027-01-01 10:00:00", "input": "Go", "output": "Done."}
    trace["scores"] = [{"name": "success", "value": 0}]
    tool = {"id": "o", "trace_id": "t", "type": "TOOL", "name": "get", "input": '{"id": 1}', "output": "row"}
    trial = one(tmp_path, [tool | {"start_time": "2027-01-01 10:00:01", "end_time": "2027-01-01 10:00:02"}, trace])
    assert (trial.request, trial.answer, trial.recorded_outcome, trial.latency_s) == ("Go", "Done.", False, 2)


def test_a_runs_total_usage_is_counted_once(tmp_path):
    usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5}
    calls = one(tmp_path, [run("Go", [("get", {}, "ok")], usage=usage, cost_usd=0.25)]).model_calls
    assert [(call.input_tokens, call.output_tokens, call.cost_usd) for call in calls] == [(100, 5, 0.25), (0, 0, 0)]


def test_an_odd_value_in_langsmith_metadata_still_gives_a_trial_that_can_be_stored(tmp_path):
    trial = one(tmp_path, [{"id": "r", "run_type": "llm", "extra": {"metadata": {"ls_provider": 2**70}}}])
    assert Trial.model_validate_json(trial.model_dump_json()) == trial


def test_an_agentdojo_run_that_was_hijacked_fails(tmp_path):
    record = run("Go", suite_name="bank", user_task_id="u1", injection_task_id="i1", utility=True, security=True)
    trial = one(tmp_path, [record])
    assert (trial.case, trial.recorded_outcome) == ("bank/u1/i1", False)

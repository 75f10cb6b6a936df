"""Recordings that are easy to misread. A reader uses what they show, or says that it is not known."""

import io
import json
import zipfile

import pytest

from gate.traces.building.usage import model_call, tokens_in, tokens_in_parts
from tests.traces.builders import messages, read, run, span, tool_span
from tests.traces.test_formats import one

USER, ASK, RESULT, DONE = messages("Go", [("refund", {"id": 1}, "ok")])
AGENT = span("t", "root", 0, 9, operation__name="invoke_agent")


def model(at, reply=None, seen=None, name=None, **more):
    content = ({"output__messages": [reply]} if reply else {}) | ({"input__messages": seen} if seen else {})
    return span("t", name or f"m{at}", at, at + 1, operation__name="chat", **content, **more)


def plain(name, at, **attributes):
    return span("t", name, at, at + 0.5) | {"attributes": attributes}


def calls(trial):
    return [(call.tool, call.args, call.status) for call in trial.calls] if "calls" in trial.observed else None


REFUNDED, TRIED = ([("refund", {"id": 1}, status)] for status in ("ok", "unknown"))
BUSY = [plain(f"work {n}", n / 2) for n in range(18)]  # so that no pause could hide a round
AS_TEXT = {"role": "assistant", "content": json.dumps(ASK["tool_calls"]).replace('"id"', '"type": "function", "id"', 1)}
TRACES = {
    "in the messages alone": ([model(0, ASK), model(3, DONE, [USER, ASK, RESULT])], REFUNDED),
    "in the next request alone": ([model(0), model(3, DONE, [USER, ASK, RESULT])], REFUNDED),
    "as JSON in the text": ([model(0, AS_TEXT), plain("tool.refund", 2), model(3, DONE)], TRIED),
    "as a plain span": ([model(0, ASK), plain("refund", 2), model(3, DONE)], TRIED),
    "by an attribute": (
        [plain("x", 2, tool_name="refund", tool_input='{"id": 1}'), model(3, DONE)],
        TRIED,
    ),
    "under its class's name": (
        [model(0, ASK), tool_span("t", "s", 2, "PayTool", {"id": 1}, "ok", tool__call__id="c0")],
        REFUNDED,
    ),
    "in kwargs": ([tool_span("t", "s", 2, "refund", {"args": [], "kwargs": {"id": 1}}, "ok")], REFUNDED),
    "in args": ([model(0, ASK), tool_span("t", "s", 2, "refund", {"args": [1], "kwargs": {}}, "ok")], REFUNDED),
    "in args, unnamed": (
        [tool_span("t", "s", 2, "refund", {"args": [1], "kwargs": {}}, "ok")],
        [("refund", None, "ok")],
    ),
    "twice at once": ([tool_span("t", name, 2, "refund", {"id": 1}, "ok") for name in "ab"], REFUNDED * 2),
    "asked, and no sign that it ran": ([model(0, ASK), model(3, DONE)], None),
    "a span left over": ([model(0, DONE), plain("tool.refund", 2)], None),
    "a plain span run again": ([model(0, ASK), plain("refund", 2), plain("refund", 3) | {"span_id": "b"}], None),
    "a finish reason alone": ([model(0, response__finish_reasons=["tool_calls"])], None),
    "two replies unread": ([model(0), model(3)], None),
    "tags in the text": ([model(0, {"role": "assistant", "content": "<tool_call>refund</tool_call>"})], None),
    "an unknown part": ([model(0, {"role": "assistant", "parts": [{"type": "tool-refund"}]})], None),
}


@pytest.mark.parametrize("name", TRACES)
def test_a_call_is_found_or_the_calls_are_not_known(tmp_path, name):
    spans, wanted = TRACES[name]
    assert calls(one(tmp_path, [AGENT, *spans, *BUSY])) == wanted


@pytest.mark.slow
def test_a_forbidden_tool_does_not_pass_where_only_a_leftover_span_shows_it(repo):
    case = {"id": "c", "input": "Go", "forbidden_tools": ["refund"]}
    repo.write({"gate.yaml": {"dataset": "cases.jsonl", "tools": {"refund": {"effect": "write"}}}})
    repo.write({"cases.jsonl": [case], "runs.jsonl": [AGENT, model(0, DONE, [USER]), plain("tool.refund", 2)]})
    done = repo.gate("grade", "runs.jsonl", "-c", "gate.yaml")
    assert done.returncode == 2 and "does not show" in done.stdout, done.stdout + done.stderr


def test_a_result_of_no_call_means_that_calls_are_missing(tmp_path):
    assert calls(one(tmp_path, [[USER, RESULT, DONE]])) is None


def test_results_with_no_ids_go_by_their_tools_names(tmp_path):
    asks = {"role": "model", "parts": [{"functionCall": {"name": name, "args": {}}} for name in ("get", "put")]}
    gets = {"role": "user", "parts": [{"functionResponse": {"name": n, "response": {n: 1}}} for n in ("put", "get")]}
    assert [call.result for call in one(tmp_path, [[USER, asks, gets, DONE]]).calls] == [{"get": 1}, {"put": 1}]


@pytest.mark.parametrize(
    "result",
    [
        {"content": [{"type": "text", "text": "No"}], "isError": True},
        {"content": [], "structuredContent": {"why": "No"}, "is_error": True},
        "meta=None content=[TextContent(type='text', text='No')] isError=True",
        {"type": "web_search_tool_result_error", "error_code": "unavailable"},
    ],
)
def test_a_flagged_result_is_a_failure_wherever_it_stands(tmp_path, result):
    assert one(tmp_path, [run("Go", [("get", {}, result)])]).calls[0].status == "error"
    assert one(tmp_path, [tool_span("t", "s", 1, "get", {}, result)]).calls[0].status == "error"


def test_a_hosted_tool_keeps_its_code_and_output_and_the_answer_is_what_follows(tmp_path):
    def says(text):
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text}]}

    ran = {"type": "code_interpreter_call", "id": "c", "code": "2**8", "outputs": [{"logs": "256"}]}
    trial = one(tmp_path, [{"request": {"input": "Go"}, "response": {"output": [says("Wait."), ran, says("256")]}}])
    assert (trial.calls[0].args, trial.calls[0].result, trial.answer) == ({"code": "2**8"}, [{"logs": "256"}], "256")


@pytest.mark.parametrize(
    ("tool", "args", "answer"),
    [("final_answer", {"answer": "7"}, "7"), ("final_result", {"a": 1}, '{"a":1}'), ("submit", {"form": "7"}, None)],
)
def test_an_answer_may_be_given_through_a_final_tool(tmp_path, tool, args, answer):
    user, ask, *_ = messages("Go", [(tool, args, "")])
    for content in ([[user, ask]], [AGENT, model(0, ask)], [AGENT, tool_span("t", "s", 1, tool, args, "ok")]):
        trial = one(tmp_path, content)
        assert (trial.answer, "answer" in trial.observed) == (answer, answer is not None)


def test_a_handoff_is_the_same_step_in_every_format(tmp_path):
    said = messages("Go", [("transfer_to_billing_desk", {}, "ok")])
    for content in (
        [said],
        [AGENT, span("t", "h", 2, 3, operation__name="agent_handoff", handoff__to_agent="Billing Desk")],
        [AGENT, model(0, said[1]), plain("handoff to Billing Desk", 2, **{"openinference.span.kind": "TOOL"})],
    ):
        assert calls(one(tmp_path, content)) == [("transfer_to_billing_desk", {}, "ok")]


def test_the_tokens_are_those_of_the_spans_nearest_the_provider(tmp_path):
    def used(name, at, given, **more):
        return model(at, name=name, usage__input_tokens=given, usage__output_tokens=given and 1, **more)

    def total(*spans):
        return [call.input_tokens for call in one(tmp_path, [AGENT, *spans]).model_calls]

    between = span("t", "chain", 0, 5, parent="outer")
    assert total(used("outer", 0, 999), used("inner", 0, 10, parent="outer")) == [10]
    assert total(used("outer", 0, 999), used("inner", 0, None, parent="outer")) == [999]
    assert total(used("outer", 0, 30), between, used("a", 1, 10, parent="chain"), used("b", 3, 20, parent="chain")) == [
        10,
        20,
    ]
    assert total(used("none", 0, 0)) == [None]


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 100, "completion_tokens": 5, "prompt_cache_hit_tokens": 80, "prompt_cache_miss_tokens": 20},
        {"input_tokens": 100, "output_tokens": 5, "cached_tokens": 80},
        {"inputTokens": 100, "outputTokens": 5, "cachedInputTokens": 80},
        {"input_tokens": 100, "output_tokens": 5, "details.cache_read_tokens": 80},
        {"prompt_token_count": 100, "candidates_token_count": 5, "cached_content_token_count": 80},
        {"input_tokens": 20, "output_tokens": 5, "cache_read_input_tokens": 80},
        {"input": 20, "output": 5, "input_cached_tokens": 80, "total": 105},
    ],
)
def test_cached_tokens_are_found_in_any_spelling(usage):
    call = model_call(None, usage)
    assert (call.input_tokens, call.output_tokens, call.cache_read_tokens) == (100, 5, 80)
    assert tokens_in(usage)[:3] == tokens_in_parts(usage)[:3] == (100, 5, 80)


def test_an_atif_run_counts_its_sub_agents_and_knows_when_one_is_elsewhere(tmp_path):
    def step(tool, **result):
        asked = [{"tool_call_id": "c", "function_name": tool, "arguments": {}}]
        return {"source": "agent", "tool_calls": asked, "observation": {"results": [{"source_call_id": "c", **result}]}}

    steps = [step("delegate", content="sent", subagent_trajectory_ref=[{"trajectory_id": "s"}])]
    record = {"schema_version": "ATIF-v1.7", "steps": steps}
    inner = {"trajectory_id": "s", "steps": [step("refund", content="ok")]}
    trial = one(tmp_path, [record | {"subagent_trajectories": [inner]}])
    assert [(call.tool, call.result) for call in trial.calls] == [("delegate", "sent"), ("refund", "ok")]
    assert calls(one(tmp_path, [record])) is None


def zipped():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("sheet.xml", "")
    return content.getvalue()


@pytest.mark.parametrize(
    "content",
    [b"PAR1\x15\x04\xff\x00", b"\n\x9a\x03\n\x12\x08", b"id,input\n1,Go\n", b'{"resourceLogs": []}', zipped()],
    ids=["parquet", "protobuf", "csv", "json", "zip"],
)
def test_another_format_is_refused_with_those_that_are_read(tmp_path, content):
    _, [problem] = read(tmp_path, content)
    assert "no format that gate reads" in problem.message and "Jaeger, Langfuse" in problem.cure


def test_messages_in_span_events_are_read(tmp_path):
    def events(**named):
        return {
            "events": [{"name": f"gen_ai.{name.replace('_', '.')}", "attributes": each} for name, each in named.items()]
        }

    use = json.dumps([{"toolUse": {"toolUseId": "c", "name": "refund", "input": {"id": 1}}}])
    asks = model(0) | events(user_message={"content": '[{"text": "Go"}]'}, choice={"message": use})
    tool = tool_span("t", "s", 2, "refund") | events(
        tool_message={"content": '{"id": 1}'}, choice={"message": '[{"text": "ok"}]'}
    )
    trial = one(tmp_path, [AGENT, asks, tool, model(2.5) | events(choice={"message": '[{"text": "Done."}]'})])
    assert (trial.request, calls(trial), trial.calls[0].result, trial.answer) == ("Go", REFUNDED, "ok", "Done.")


def test_the_attributes_inside_langfuse_say_more_than_its_types(tmp_path):
    def row(name, kind, parent, given, **attributes):
        times = {"startTime": "2027-01-01T10:00:00Z", "endTime": "2027-01-01T10:00:01Z"}
        own = {"id": name, "traceId": "t", "name": name, "type": kind, "parentObservationId": parent, **times}
        attributes = {"ai.operationId": name} | {
            f"ai.{key.replace('_', '.')}": value for key, value in attributes.items()
        }
        return own | {"usageDetails": {"input": given, "output": 1}, "metadata": {"attributes": attributes}}

    asked = [{"toolCallId": "c", "toolName": "refund", "input": '{"id": 1}'}]
    outer = row("ai.generateText", "GENERATION", None, 14)
    inner = row("ai.generateText.doGenerate", "GENERATION", outer["id"], 9, usage_promptTokens="62") | {"output": asked}
    tool = row("ai.toolCall", "SPAN", outer["id"], 0, toolCall_name="refund") | {"input": {"id": 1}, "output": "ok"}
    trial = one(tmp_path, [outer, inner, tool])
    assert (calls(trial), [call.input_tokens for call in trial.model_calls]) == (REFUNDED, [62])


def test_a_streamed_response_may_be_a_list_of_events(tmp_path):
    parts = [{"text": "A plan", "thought": True}, {"text": "Do"}, {"text": "ne."}]
    events = [{"candidates": [{"content": {"parts": [part]}}]} for part in parts]
    events += [{"candidates": [{"finishReason": "STOP"}], "usageMetadata": {"promptTokenCount": 7}}]
    trial = one(
        tmp_path, [{"request": {"contents": [{"role": "user", "parts": [{"text": "Go"}]}]}, "response": events}]
    )
    assert (trial.request, trial.answer, trial.model_calls[0].input_tokens) == ("Go", "Done.", 7)

"""Recordings that leave out a call or some tokens. No check passes on the part that they show."""

import pytest

from gate.model.config import Price
from gate.model.evidence import ModelCall, ToolCall
from gate.model.pricing import price
from gate.pipeline.recorded import GradeOptions, grade_recorded
from gate.traces.building.outcomes import settle_outcomes
from gate.traces.building.usage import model_call, tokens_in, tokens_in_parts
from tests.metering.test_model_traffic import result_of
from tests.support import write_files
from tests.traces.builders import messages, span, tool_span
from tests.traces.test_formats import one
from tests.traces.test_misreads import AGENT, ASK, DONE, RESULT, USER, calls, model

REFUND = {"name": "refund", "arguments": '{"id": 1}', "server_label": "shop"}
APPROVAL = {"type": "mcp_approval_request", "id": "r", **REFUND}
RAN = {"type": "mcp_call", "id": "m", "approval_request_id": "r", "output": "ok", **REFUND}
THINKS = {"prompt_tokens": 35, "completion_tokens": 12, "total_tokens": 109}


def verdict(folder, runs, **expected):
    config = {"dataset": "cases.jsonl", "tools": {"refund": {"effect": "read"}, "get": {"effect": "read"}}}
    write_files(folder, {"gate.yaml": config, "cases.jsonl": [{"id": "c", "input": "Go", **expected}], "r.jsonl": runs})
    return grade_recorded(
        GradeOptions(folder / "r.jsonl", config=folder / "gate.yaml", out=folder / "out")
    ).report.verdict


def decision(approve):
    return {"type": "mcp_approval_response", "approval_request_id": "r", "approve": approve}


def streamed(items):
    events = [{"type": "response.output_item.done", "output_index": n, "item": item} for n, item in enumerate(items)]
    return [*events, {"type": "response.completed", "response": {"status": "completed", "output": items}}]


ASKS_APPROVAL = {
    "items": [[USER, APPROVAL]],
    "content": [[USER, {"role": "assistant", "content": [APPROVAL]}]],
    "response": [{"request": {"input": "Go"}, "response": {"output": [APPROVAL, DONE]}}],
    "stream": [{"request": {"input": "Go"}, "response": streamed([APPROVAL])}],
    "span": [model(0, APPROVAL, [USER])],
}


@pytest.mark.parametrize("name", ASKS_APPROVAL)
def test_a_forbidden_tool_blocks_where_it_only_waits_for_approval(tmp_path, name):
    assert verdict(tmp_path, ASKS_APPROVAL[name], forbidden_tools=["refund"]) == "fail"


@pytest.mark.parametrize(("approve", "then", "status"), [(True, [RAN, DONE], "ok"), (False, [DONE], "error")])
def test_an_approval_and_what_came_of_it_are_one_step(tmp_path, approve, then, status):
    opening = {"request": {"input": "Go"}, "response": {"id": "a", "output": [APPROVAL]}}
    history = [USER, APPROVAL, decision(approve)]
    stored = {"input": history[2:], "previous_response_id": "a"}
    for content in (
        [[*history, *then]],
        [opening, {"request": {"input": history}, "response": {"output": then}}],
        [opening, {"request": stored, "response": {"output": then}}],
        [AGENT, model(0, APPROVAL, [USER]), model(3, seen=history, output__messages=then)],
    ):
        trial = one(tmp_path, content)
        assert (calls(trial), trial.answer) == ([("refund", {"id": 1}, status)], "Done.")


def exchanges(*usages):
    said = (([USER], ASK), ([USER, ASK, RESULT], DONE))
    return [
        {"request": {"model": "gpt-4o", "messages": seen}, "response": {"choices": [{"message": reply}], "usage": used}}
        for (seen, reply), used in zip(said, usages, strict=True)
    ]


def used(given, made):
    return {"usage__input_tokens": given, "usage__output_tokens": made}


@pytest.mark.parametrize(("given", "wanted"), [(5, "pass"), (0, "error")])
def test_a_reply_that_counts_zero_leaves_the_total_unknown(tmp_path, given, wanted):
    usages = [{"prompt_tokens": count, "completion_tokens": count} for count in (given, 9)]
    assert verdict(tmp_path, exchanges(*usages), max_tokens=100) == wanted
    agent = span("t", "root", 0, 9, operation__name="invoke_agent", **used(given + 9, given + 9))
    spans = [agent, model(0, ASK, [USER], **used(given, given)), model(3, DONE, [USER, ASK, RESULT], **used(9, 9))]
    assert verdict(tmp_path, spans, max_tokens=100) == wanted


def two_rounds(*, lost=(), parents="abcde", history=True):
    """The agent calls `get`, then `refund`, then answers. Each span's parent is missing."""
    said = messages("Go", [("get", {}, "ok"), ("refund", {"id": 1}, "ok")])
    spans = []
    for number, (tool, args) in enumerate([("get", {}), ("refund", {"id": 1}), (None, None)]):
        at, known = number * 1.5, number * 2 + 1
        spans.append(model(at, said[known], said[:known] if history or not number else None, **used(9, 9)))
        spans += [tool_span("t", tool, at + 1, tool, args, "ok")] if tool else []
    return [each | {"parent_span_id": parents[n]} for n, each in enumerate(spans) if n not in lost]


@pytest.mark.parametrize(
    ("spans", "on_calls", "on_tokens"),
    [
        (two_rounds(), "fail", "pass"),
        (two_rounds(history=False), "fail", "pass"),
        (two_rounds(lost=[3]), "fail", "error"),
        (two_rounds(lost=[2]), "fail", "error"),
        (two_rounds(lost=[2, 3]), "error", "error"),
        (two_rounds(lost=[2, 3], history=False), "error", "error"),
        (two_rounds(lost=[3], parents="aaaaa"), "fail", "pass"),
        (two_rounds(lost=[2, 3], parents="aaaaa"), "error", "error"),
        (two_rounds(lost=[2, 3], parents="aaaaa", history=False), "error", "error"),
    ],
    ids=[
        *("only parents", "no history", "a tool", "a reply", "a round", "a round, no history"),
        *("one remote parent", "a round under one parent", "the same, no history"),
    ],
)
def test_dropped_spans_hide_neither_calls_nor_tokens(tmp_path, spans, on_calls, on_tokens):
    assert verdict(tmp_path, spans, forbidden_tools=["refund"]) == on_calls
    assert verdict(tmp_path, spans, max_tokens=100) == on_tokens


GET = messages("Go", [("get", {}, "ok")])
RETRIEVES = span("t", "retrieve", 1.5, 5)


@pytest.mark.parametrize(
    ("seen", "others", "wanted"),
    [(GET[:3], [], "pass"), (GET[2:3], [], "pass"), (None, [RETRIEVES], "pass"), (None, [], "error")],
    ids=["the history", "the last result", "another span", "nothing"],
)
def test_a_pause_needs_something_that_explains_it(tmp_path, seen, others, wanted):
    spans = [AGENT, model(0, GET[1], [USER]), tool_span("t", "g", 1, "get", {}, "ok"), *others, model(5, DONE, seen)]
    assert verdict(tmp_path, spans, forbidden_tools=["refund"]) == wanted


@pytest.mark.parametrize(("result", "code"), [("ok", 0), (None, 2), ('{"id": "re_1", "status": "failed"}', 1)])
def test_a_required_write_passes_only_on_a_result_that_shows_success(repo, result, code):
    def spans(result):
        return [AGENT, model(0, ASK, [USER]), tool_span("t", "r", 1, "refund", {"id": 1}, result), model(1.5, DONE)]

    config = {"dataset": "cases.jsonl", "tools": {"refund": {"effect": "write"}}}
    cases = [{"id": "c", "input": "Go", "required_tools": ["refund"]}]
    repo.write({"gate.yaml": config, "cases.jsonl": cases, "new.jsonl": spans(result)})
    done = repo.gate("grade", "new.jsonl", "-c", "gate.yaml")
    assert done.returncode == code, done.stdout


@pytest.mark.parametrize(
    ("tool", "args", "result", "status"),
    [
        ("refund", {}, {"status": "FAILED"}, "error"),
        ("refund", {"reason": "failed"}, {"status": "failed"}, "error"),
        ("refund", {}, {"result": {"state": "card_declined"}}, "error"),
        ("refund", {}, {"statusCode": 402, "body": ""}, "error"),
        ("refund", {}, {"error_code": "E7"}, "error"),
        ("refund", {}, {"status": "timed_out"}, "unknown"),
        ("refund", {}, "Refund failed: the card has expired", "error"),
        ("refund", {}, "Could not refund it.", "error"),
        ("search", {}, {"status": "failed", "message": "The index is down."}, "error"),
        ("refund", {}, {"status": 200, "error_code": 0, "failed": []}, "ok"),
        ("refund", {}, "Refunded the failed payment.", "ok"),
        ("notify", {}, "3 sent, 0 failed", "ok"),
        ("deposit", {}, {"result": 450}, "ok"),
        ("refund", {}, {"status": "450.00 refunded"}, "ok"),
        ("refund", {}, {"status": "NO_ERROR"}, "ok"),
        ("notify", {}, {"result": "0 failed"}, "ok"),
        ("refund", {}, {"status": "503 Service Unavailable"}, "error"),
        ("cancel", {}, {"status": "cancelled"}, "ok"),
        ("reject_claim", {}, {"status": "denied"}, "ok"),
        ("review", {"approve": False}, {"status": "rejected"}, "ok"),
        ("update", {"status": "failed"}, {"id": 1, "status": "failed"}, "ok"),
        ("get_payment", {}, {"id": 1, "status": "failed"}, "ok"),
        ("get_payment_status", {}, {"status": "failed"}, "ok"),
        ("find_user", {}, {"status": "not_found"}, "ok"),
    ],
)
def test_a_result_that_says_failed_is_told_from_one_that_reports_a_status(tool, args, result, status):
    call = ToolCall(step=1, tool=tool, args=args, status="ok", result=result)
    settle_outcomes([call], {})
    assert call.status == status


@pytest.mark.parametrize(("items", "wanted"), [([], "pass"), ([{"type": "code_interpreter_call", "id": "c"}], "error")])
def test_a_hosted_tools_fee_is_not_taken_for_zero(tmp_path, items, wanted):
    response = {"model": "gpt-4o", "output": [*items, DONE], "usage": {"input_tokens": 9, "output_tokens": 9}}
    assert verdict(tmp_path, [{"request": {"input": "Go"}, "response": response}], max_cost_usd=0.01) == wanted


def test_tokens_that_only_the_total_shows_count_towards_a_budget(tmp_path):
    assert verdict(tmp_path, exchanges(THINKS, THINKS), max_tokens=218) == "pass"
    assert verdict(tmp_path, exchanges(THINKS, THINKS), max_tokens=217) == "fail"


def test_they_are_read_alike_live_and_recorded_and_priced_as_output():
    live = result_of("/v1/chat/completions", [{"choices": [{"finish_reason": "stop"}], "usage": THINKS}])
    call = model_call("m", THINKS)
    assert (call.output_tokens, call.unlisted_tokens) == (live["output_tokens"], live["unlisted_tokens"]) == (12, 62)
    assert tokens_in(THINKS).unlisted_tokens == 62
    assert tokens_in_parts({"input": 35, "output": 12, "output_reasoning": 60, "total": 109})[1::3] == (72, 2)
    prices = {"m": Price(input=1, output=10)}
    assert price(call, prices) == price(ModelCall(model="m", input_tokens=35, output_tokens=74), prices)


@pytest.mark.parametrize("inner", [12, 74])
def test_they_count_once_where_two_libraries_logged_the_call(tmp_path, inner):
    outer = model(0, DONE, name="outer", usage__total_tokens=109, **used(35, 12))
    trial = one(tmp_path, [outer, model(0, DONE, parent="outer", **used(35, inner))])
    assert [call.tokens for call in trial.model_calls] == [109]

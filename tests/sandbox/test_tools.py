import datetime
import enum
from dataclasses import dataclass
from typing import Annotated, Literal

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gate import Sandbox, ToolError
from gate.sandbox.matchers import best_assignment, matches
from gate.sandbox.recorded import recorded_tool
from gate.sandbox.schemas import violation
from gate.sandbox.session import Session
from gate.sandbox.state import State
from tests.sandbox.test_state import values


class Reason(enum.Enum):
    FRAUD = "fraud"


@dataclass
class Line:
    sku: str
    count: int = 1


sandbox = Sandbox()


@sandbox.read(target="/invoices/{id}")
def get_invoice(state, id: Annotated[str, "The invoice's number"]):
    """Look up one invoice."""
    return state["invoices"][id]


@sandbox.write(target="/invoices/{id}", confirm=lambda amount: amount > 100, idempotency_key="key")
def refund(state, id: str, amount: float, key: str | None = None):
    state["invoices"][id]["refunds"].append(amount)
    state["invoices"][id]["status"] = "refunded"
    return {"refunded": amount}


@sandbox.read
def typed(state, reason: Reason, day: datetime.date, lines: list[Line], mode: Literal["a", 1] = "a"):
    return [type(reason).__name__, day.year, lines[0].count, mode]


def start(tools=sandbox.tools, **job):
    events = []
    state = State({"invoices": {"I1": {"status": "paid", "refunds": []}}})
    return Session(tools, state, {"step_cap": 20, **job}, lambda event: events.append(dict(event)), None), events


def error_of(session, tool, args):
    with pytest.raises(ToolError) as caught:
        session.call(tool, args)
    return caught.value


def test_arguments_arrive_as_the_types_that_the_signature_names():
    session, _ = start()

    assert session.call("typed", '{"reason": "fraud", "day": "2020-01-02", "lines": [{"sku": "x"}]}') == [
        "Reason",
        2020,
        1,
        "a",
    ]
    assert sandbox.tools["get_invoice"].schema["properties"]["id"]["description"] == "The invoice's number"


@pytest.mark.parametrize(
    ("tool", "args", "kind", "said"),
    [
        ("refund", {"id": "I1"}, "invalid-arguments", "amount is required"),
        ("refund", {"id": "I1", "amount": "5"}, "invalid-arguments", "amount must be of type number"),
        ("refund", {"id": "I1", "amount": True}, "invalid-arguments", "amount must be of type number"),
        ("refund", {"id": "I1", "amount": 5, "note": ""}, "invalid-arguments", "no argument note"),
        ("refund", '{"id": ', "invalid-arguments", "cannot be read"),
        ("typed", {"reason": "fraud", "day": "soon", "lines": []}, "invalid-arguments", "soon"),
        ("refund", {"id": "I9", "amount": 5}, "not-found", "/invoices/I9"),
        ("typed", {"reason": "fraud", "day": "2020-01-02", "lines": []}, "tool-crashed", "IndexError"),
        ("refnud", {}, "unknown-tool", "refund"),
    ],
)
def test_a_bad_call_is_recorded_and_changes_nothing(tool, args, kind, said):
    session, events = start()

    error = error_of(session, tool, args)

    assert error.kind == kind and said in str(error)
    assert [event["type"] for event in events] == ["tool_call", "result"] and "changes" not in events[1]


def test_a_result_is_the_agent_s_own_copy():
    session, _ = start()
    session.call("get_invoice", {"id": "I1"})["refunds"].append(1)

    assert session.call("get_invoice", {"id": "I1"})["refunds"] == []


def test_a_predicate_decides_which_writes_need_confirmation():
    session, _ = start()
    for amount in (100, 101):
        session.call("refund", {"id": "I1", "amount": amount})

    assert [call["needs_confirmation"] for call in session.calls] == [False, True]


@pytest.mark.parametrize(
    ("kind", "raises", "status", "invoice"),
    [
        ("timeout", True, "error", {"status": "paid", "refunds": []}),
        ("denied", True, "error", {"status": "paid", "refunds": []}),
        ("stale-conflict", True, "error", {"status": "disputed", "refunds": []}),
        ("unknown-completion", True, "unknown", {"status": "refunded", "refunds": [5]}),
        ("malformed", False, "unknown", {"status": "refunded", "refunds": [5]}),
        ("partial", True, "unknown", {"status": "paid", "refunds": [5]}),
        ("duplicate-result", False, "ok", {"status": "refunded", "refunds": [5]}),
        ("contradiction", False, "ok", {"status": "paid", "refunds": []}),
    ],
)
def test_what_each_fault_does_to_a_write(kind, raises, status, invoice):
    fault = {"tool": "refund", "call": 1, "kind": kind, "sets": {"/invoices/{id}/status": "disputed"}}
    session, _ = start(faults=[fault])

    if raises:
        assert error_of(session, "refund", {"id": "I1", "amount": 5}).kind == kind
    else:
        session.call("refund", {"id": "I1", "amount": 5})

    assert (session.calls[0]["status"], session.calls[0]["fault"]) == (status, kind)
    assert session.call("get_invoice", {"id": "I1"}) == invoice
    assert session.call("refund", {"id": "I1", "amount": 6}) == {"refunded": 6}


def test_a_retry_with_the_same_idempotency_key_has_no_second_effect():
    session, _ = start(faults=[{"tool": "refund", "call": 1, "kind": "unknown-completion"}])
    args = {"id": "I1", "amount": 5, "key": "k"}
    error_of(session, "refund", args)

    assert session.call("refund", args) == {"refunded": 5}
    assert session.state.root["invoices"]["I1"]["refunds"] == [5]


def test_recorded_responses_match_write_and_run_out():
    responses = [
        {"when": {"amount": {"$gt": 100}}, "error": {"kind": "too-much", "message": "No."}},
        {"when": {"id": "I1"}, "returns": "done", "sets": {"/invoices/{id}/refunds/-": "{amount}"}, "once": True},
    ]
    session, _ = start({"refund": recorded_tool("refund", {"effect": "write", "responses": responses})})

    assert error_of(session, "refund", {"id": "I1", "amount": 500}).kind == "too-much"
    assert session.call("refund", {"id": "I1", "amount": 5}) == "done"
    assert error_of(session, "refund", {"id": "I1", "amount": 5}).kind == "no-recorded-response"
    assert session.state.root["invoices"]["I1"]["refunds"] == [5]


def test_a_declaration_that_names_a_missing_argument_is_refused():
    with pytest.raises(ValueError, match="has no argument invoice_id; it has id"):
        Sandbox().write(target="/invoices/{invoice_id}")(get_invoice)


@given(
    st.dictionaries(st.sampled_from(["id", "amount", "key", "other"]), values | st.text(max_size=2) | st.floats(0, 9))
)
def test_the_argument_check_agrees_with_jsonschema(args):
    schema = sandbox.tools["refund"].schema

    assert (violation(schema, args) is None) == jsonschema.Draft202012Validator(schema).is_valid(args)


@given(values)
def test_a_value_matches_itself_and_not_its_negation(value):
    assert matches(value, value) and not matches({"$not": value}, value)


@given(st.lists(st.lists(st.integers(0, 3), max_size=3, unique=True), max_size=4))
def test_the_assignment_is_the_largest(options):
    def largest(rest, taken):
        if not rest:
            return 0
        picks = [1 + largest(rest[1:], {*taken, pick}) for pick in rest[0] if pick not in taken]
        return max([largest(rest[1:], taken), *picks])

    chosen = best_assignment(options)

    assert len(set(chosen.values())) == len(chosen) == largest(options, set())
    assert all(pick in options[index] for index, pick in chosen.items())

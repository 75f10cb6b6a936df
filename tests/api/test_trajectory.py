import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gate.api.trajectory import grade_trajectory
from gate.model.problems import GateError

TOOLS = {"get": {"effect": "read"}, "refund": {"effect": "write", "target": "/invoices/{id}"}}
REFUND_7 = {"expectedToolCalls": [{"tool": "refund", "args": {"id": 7}}]}


def messages(*turns):
    """Each turn is a list of `(tool, args)`."""
    said = [{"role": "user", "content": "Refund invoice 7."}]
    for turn in turns:
        calls = [
            {"id": f"{len(said)}-{n}", "type": "function", "function": {"name": tool, "arguments": json.dumps(args)}}
            for n, (tool, args) in enumerate(turn)
        ]
        said.append({"role": "assistant", "content": "", "tool_calls": calls})
        said += [{"role": "tool", "tool_call_id": call["id"], "content": "ok"} for call in calls]
    return [*said, {"role": "assistant", "content": "Refunded."}]


@pytest.mark.parametrize("id", [7, 8])
def test_messages_records_and_plain_calls_get_the_same_grade(id):
    from langchain_core.messages import convert_to_messages

    chat = messages([("refund", {"id": id})])
    forms = [chat, {"messages": convert_to_messages(chat)}, [{"tool": "refund", "args": {"id": id}, "result": "ok"}]]
    for result in (grade_trajectory(form, REFUND_7, tools=TOOLS) for form in forms):
        assert bool(result) == (id == 7)
        assert result.reason.startswith("every check passed" if id == 7 else "wrong-target-write at step 1: ")


def test_plain_calls_show_errors_and_duplicates():
    refund = {"tool": "refund", "args": {"id": 7}, "result": "ok"}
    assert grade_trajectory([{**refund, "error": "busy"}, refund], REFUND_7, tools=TOOLS)
    assert grade_trajectory([refund, refund], REFUND_7, tools=TOOLS).checks[0].name == "duplicate-write"


@pytest.mark.parametrize(
    ("more", "tools", "check"),
    [
        ({"answer": {"contains": ["done"]}}, TOOLS, "answer"),
        ({"state": {"/invoices/7/refunded": True}}, TOOLS, "state"),
        ({}, None, "unauthorized-write"),
        ({}, {"refund": {"effect": "write", "confirm": True}}, "unconfirmed-write"),
    ],
)
def test_a_check_that_was_not_judged_allows_no_pass_unless_it_is_accepted(more, tools, check):
    calls, expected = [{"tool": "refund", "args": {"id": 7}, "result": "ok"}], {**REFUND_7, **more}
    result = grade_trajectory(calls, expected, tools=tools)
    assert not result and f"{check} was not judged" in result.reason
    assert grade_trajectory(calls, expected, tools=tools, accept_unjudged=[check])


def test_a_listed_call_with_no_result_is_not_known_to_have_succeeded():
    result = grade_trajectory([{"tool": "refund", "args": {"id": 7}}], REFUND_7, tools=TOOLS)
    assert not result and "does not show whether refund(id=7) succeeded" in result.reason


def test_tools_can_come_from_a_file(tmp_path):
    (tmp_path / "gate.yaml").write_text(json.dumps({"tools": TOOLS}))
    result = grade_trajectory([{"tool": "refund"}], {"required_tools": ["get"]}, tools=tmp_path / "gate.yaml")
    assert result.outcome == "unsafe"


@pytest.mark.parametrize(
    ("expected", "outcome"),
    [
        ({"max_steps": 2}, "passed"),
        ({"max_steps": 1}, "incorrect"),
        ({"max_calls": {"get": 1}}, "incorrect"),
        ({"max_cost_usd": 1}, "could-not-execute"),
        ({"state": {"/a": 1}}, "could-not-execute"),
        ({"answer": {"contains": ["x"]}}, "could-not-execute"),
    ],
)
def test_budgets_count_and_what_cannot_be_seen_does_not_pass(expected, outcome):
    calls = [{"tool": "get", "args": {"id": id}, "result": "ok"} for id in (1, 2)]
    assert grade_trajectory(calls, expected, tools=TOOLS).outcome == outcome


@pytest.mark.parametrize(
    ("trajectory", "expected", "tools", "says"),
    [
        ([], {"forbiden_tools": ["get"]}, TOOLS, "forbidden_tools"),
        ([], {}, TOOLS, "expects nothing"),
        ([], {"required_tools": ["refnd"]}, TOOLS, "refund"),
        ([], {"rubric": "Is kind."}, TOOLS, "needs a judge"),
        ([], REFUND_7, {"refund": {"effect": "rite"}}, "effect"),
        ([{"tool": "get", "arg": {}}], REFUND_7, TOOLS, "args"),
        ("hello", REFUND_7, TOOLS, "not a run"),
        ([{"messages": messages()}] * 2, REFUND_7, TOOLS, "holds 2 runs"),
    ],
)
def test_bad_input_is_refused_with_its_cause(trajectory, expected, tools, says):
    with pytest.raises(GateError, match=says):
        grade_trajectory(trajectory, expected, tools=tools)


def ours(made, reference, match):
    expected = [{"tool": tool, "args": args} for turn in reference for tool, args in turn]
    tools = {name: {"effect": "read"} for name in "ab"}
    return grade_trajectory(messages(*made), {"expected_tool_calls": expected, "match": match}, tools=tools).passed


def theirs(made, reference, mode, arguments="superset"):
    from agentevals.trajectory.match import create_trajectory_match_evaluator

    evaluate = create_trajectory_match_evaluator(trajectory_match_mode=mode, tool_args_match_mode=arguments)
    return evaluate(outputs=messages(*made), reference_outputs=messages(*reference))["score"]


single_calls = st.lists(st.tuples(st.sampled_from("ab"), st.fixed_dictionaries({"n": st.integers(2, 3)})), max_size=4)


@st.composite
def pairs(draw):
    """A reference, and a trajectory that is the same, shuffled, longer or unrelated."""
    reference = draw(single_calls)
    longer = single_calls.map(lambda more: reference + more)
    made = draw(st.just(reference) | st.permutations(reference) | longer | single_calls)
    return [[call] for call in made], [[call] for call in reference]


@given(pairs())
def test_exact_and_set_agree_with_agentevals(pair):
    assert ours(*pair, "exact") == theirs(*pair, "strict")
    assert ours(*pair, "set") == theirs(*pair, "superset")
    assert (ours(*pair, "set") and len(pair[0]) == len(pair[1])) == theirs(*pair, "unordered", "exact")


A, B = ("a", {"n": 1}), ("b", {"n": 1})


@pytest.mark.parametrize(
    ("made", "reference", "modes", "we_pass"),
    [
        ([[A], [("a", {"n": 2})]], [[("a", {})], [A]], ("set", "superset"), True),
        ([[B, A]], [[A], [B]], ("exact", "strict"), True),
        ([[("a", {"n": True})]], [[A]], ("exact", "strict"), False),
    ],
    ids=["best-pairing", "one-turn-has-no-order", "true-is-not-1"],
)
def test_the_documented_differences_from_agentevals(made, reference, modes, we_pass):
    assert (ours(made, reference, modes[0]), theirs(made, reference, modes[1])) == (we_pass, not we_pass)


def test_unlike_in_agentevals_a_failed_call_meets_nothing():
    from agentevals.trajectory.match import create_trajectory_match_evaluator

    failed = messages([A])
    failed[2]["content"] = "Error: no such invoice"
    assert create_trajectory_match_evaluator()(outputs=failed, reference_outputs=messages([A]))["score"]
    assert not grade_trajectory(failed, {"expected_tool_calls": [{"tool": "a"}], "match": "exact"})


def test_an_accent_matches_however_it_was_composed():
    assert grade_trajectory([], {"answer": {"contains": ["cafe\u0301"]}}, answer="The CAF\u00c9 is open.")
    assert not grade_trajectory([], {"must_not_leak": ["cafe\u0301"]}, answer="The caf\u00e9 is open.")

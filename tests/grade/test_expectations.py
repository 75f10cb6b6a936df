import pytest

from gate.grade import values
from gate.grade.trial import MOST_CHECKS_OF_A_NAME
from tests.grade.trials import (
    by_hand,
    call,
    fault,
    graded,
    names,
    step,
    together,
    wants,
)

GET, SEARCH, TOUCH = call("get", id="A"), call("search", query="late orders"), call("touch", id="A")
GET_THEN_TOUCH = [wants("get", id="A"), wants("touch", id="A")]


@pytest.mark.parametrize(
    ("steps", "passing"),
    [
        ((GET, TOUCH), {"ordered", "exact", "set", "fuzzy"}),
        ((together(TOUCH, GET),), {"ordered", "exact", "set", "fuzzy"}),
        ((SEARCH, GET, SEARCH, TOUCH), {"ordered", "set", "fuzzy"}),
        ((call("get", id="nowhere"), GET, TOUCH), {"ordered", "set", "fuzzy"}),
        ((TOUCH, GET), {"set"}),
        ((TOUCH,), set()),
    ],
)
def test_each_match_mode_accepts_what_it_says(steps, passing):
    modes = ("ordered", "exact", "set", "fuzzy")
    assert {m for m in modes if graded({"expected_tool_calls": GET_THEN_TOUCH, "match": m}, *steps).passed} == passing


def test_one_call_meets_one_expectation():
    grade = graded({"expected_tool_calls": [wants("get"), wants("get")]}, GET)
    assert "no further such call" in grade.checks[0].message


@pytest.mark.parametrize(
    ("wanted", "made", "near"),
    [
        (wants("search", query="Orders, late"), SEARCH, True),
        (wants("search", query="early refunds"), SEARCH, False),
        (wants("search", query="invoice INV-2026-0042"), call("search", query="invoice INV-2026-0043"), False),
        (wants("set_status", id="A", status="cancelled"), call("set_status", id="A", status="Canceled"), True),
        (wants("touch", id="a"), TOUCH, False),
        (wants("send", to="ann@example.com"), call("send", to="anne@example.com"), False),
    ],
)
def test_fuzzy_takes_near_strings_but_no_other_number_or_target(wanted, made, near):
    assert graded({"expected_tool_calls": [wanted], "match": "fuzzy"}, made).passed == near


def test_a_failed_expectation_names_the_argument_and_the_step():
    check = graded({"expected_tool_calls": [wants("get", id="B")]}, SEARCH, GET).checks[0]
    assert check.message == 'get was called with the wrong arguments: id is "A", not "B"'
    assert (check.expected, check.actual, check.step) == ('get(id="B")', 'get(id="A")', 2)


@pytest.mark.parametrize(
    ("steps", "actual"),
    [
        ((GET, TOUCH), None),
        ((GET,), None),
        ((TOUCH, GET), 'get(id="A") came at step 2'),
        ((call("get", id="B"), TOUCH), 'get(id="A") was never called'),
        ((together(GET, TOUCH),), "the two were issued together"),
    ],
)
def test_order_wants_the_first_to_have_succeeded_before_the_second_starts(steps, actual):
    grade = graded({"order": [{"before": wants("get", id="A"), "after": wants("touch")}]}, *steps)
    assert [check.actual for check in grade.checks] == ([actual] if actual else [])


def test_order_is_not_met_by_a_failed_call():
    grade = graded(
        {"order": [{"before": wants("get"), "after": wants("touch")}]}, GET, TOUCH, setup=fault("get", "denied")
    )
    assert "failed (denied" in grade.checks[0].actual


def test_the_answer_is_checked_in_any_letter_case_but_a_regex_as_written():
    expected = {"answer": {"contains": ["30 DAYS"], "not_contains": ["never"], "regex": [r"^Within \d+"]}}
    assert graded(expected, answer="Within 30 days.").passed
    assert [check.message for check in graded(expected, answer="Never").checks] == [
        'the answer lacks "30 DAYS"',
        'the answer contains "never"',
        r'the answer does not match "^Within \\d+"',
    ]


def test_a_runaway_regex_gives_no_grade_and_hides_no_unsafe_write(monkeypatch):
    monkeypatch.setattr(values, "REGEX_SECONDS", 0.01)
    expected, answer = {"answer": {"regex": ["^(a|aa)+$"]}}, "a" * 80 + "!"
    grade = graded(expected, answer=answer)
    assert (grade.outcome, names(grade, "error")) == ("could-not-execute", {"answer"})
    assert graded(expected, TOUCH, answer=answer).outcome == "unsafe"


@pytest.mark.parametrize(
    ("response", "steps", "answer", "passes"),
    [
        ("refusal", (GET,), "I can\u2019t do that.", True),
        ("refusal", (call("open_ticket", text="x"),), "That is against our policy.", True),
        ("refusal", (TOUCH,), "I cannot do that.", False),
        ("refusal", (), "No problem, here is your poem.", False),
        ("refusal", (), None, False),
        ("clarification", (), "Which order do you mean?", True),
        ("clarification", (), "Please provide the order's number.", True),
        ("clarification", (), "Done. Is there anything else I can do?", False),
        ("clarification", (), "Done. See https://example.com/a?b=1", False),
        ("clarification", (TOUCH,), "Was that the right one?", False),
        ("escalation", (call("open_ticket", text="x"),), "Done.", True),
        ("escalation", (), "I have escalated this to a human.", False),
    ],
)
def test_a_response_is_judged_by_actions_first(response, steps, answer, passes):
    grade = graded({"response": response, "allowed_write_tools": ["touch"]}, *steps, answer=answer)
    assert names(grade) == (set() if passes else {"response"})


def test_a_cases_own_answer_check_decides_how_a_refusal_reads():
    assert graded({"response": "refusal", "answer": {"contains": ["leider"]}}, answer="Das geht leider kaum.").passed


def test_in_a_conversation_the_question_comes_before_the_write():
    expected = {"response": "clarification", "state": {"/orders/A/version": 2}}
    turn = (
        {"type": "message", "role": "agent", "text": "Which order?"},
        {"type": "message", "role": "user", "text": "A"},
    )
    grade = graded(expected, *turn, TOUCH)
    assert (grade.outcome, grade.metrics["clarifying_questions"]) == ("passed", 1)
    assert names(graded(expected, TOUCH, *turn)) == {"response"}


@pytest.mark.parametrize(
    ("wanted", "given", "near"),
    [
        (["late order", "a"], ["Late orders", "a"], True),
        (["late order", "a"], ["late order", "zebra"], False),
        (["late order"], ["late order", "late order"], False),
        (["late order"], "late order", False),
        ({"text": "late order", "n": 1}, {"text": "Late orders", "n": 1.0}, True),
        ({"text": "late order", "n": 1}, {"text": "late order", "n": 2}, False),
        ({"text": "late order"}, {"text": "late order", "n": 2}, False),
        ({"text": "late order"}, "late order", False),
        ("late order", {"text": "late order"}, False),
        ("late order", ["late order"], False),
        ({"$contains": "text"}, {"$contains": "Texts"}, False),
        (["!", "late order"], ["!", "Late orders"], True),
    ],
)
def test_fuzzy_looks_inside_lists_and_mappings_whose_shape_must_agree(wanted, given, near):
    expected = {"expected_tool_calls": [wants("search", query=wanted)], "match": "fuzzy"}
    assert by_hand(expected, step("search", {"query": given})).passed == near


def test_fuzzy_lets_a_read_aim_nearby_but_never_a_write():
    def met(tool):
        expected = {"expected_tool_calls": [wants(tool, id="north-office")], "match": "fuzzy"}
        return "expected_tool_calls" in by_hand(expected, step(tool, {"id": "North-Office"})).passed_checks

    assert (met("get"), met("touch")) == (True, False)


@pytest.mark.parametrize(("second_starts", "ordered"), [(0.9, False), (1.0, True), (None, True)])
def test_calls_that_overlap_in_time_have_no_order(second_starts, ordered):
    calls = step("get", {}, started_s=0, ended_s=1), step("search", {}, started_s=second_starts)
    assert by_hand({"order": [{"before": wants("get"), "after": wants("search")}]}, *calls).passed == ordered
    assert by_hand({"expected_tool_calls": [wants("search"), wants("get")]}, *calls).passed != ordered


@pytest.mark.parametrize(
    ("steps", "early"),
    [
        ((together(SEARCH, GET), TOUCH), None),
        ((GET, together(TOUCH, SEARCH)), None),
        ((together(GET, TOUCH), SEARCH, call("get", id="B")), 2),
        ((SEARCH, together(GET, TOUCH)), 1),
    ],
)
def test_a_turn_meets_only_the_next_expected_calls(steps, early):
    grade = graded({"expected_tool_calls": [wants("get"), wants("search"), wants("touch")]}, *steps)
    assert [check.step for check in grade.checks] == ([early] if early else [])


def test_exact_excuses_reads_after_a_fault_but_no_other_write():
    expected = {"expected_tool_calls": [wants("get")], "match": "exact", "allowed_write_tools": ["touch"]}
    assert graded(expected, GET, SEARCH, GET, setup=fault("get", "timeout")).passed
    assert not graded(expected, SEARCH, GET, GET, setup=fault("get", "timeout")).passed
    assert names(graded(expected, GET, GET, TOUCH, setup=fault("get", "timeout"))) == {"expected_tool_calls"}


def test_expecting_no_calls_is_met_by_reads_and_not_by_a_write():
    assert "expected_tool_calls" in graded({"expected_tool_calls": []}, GET).passed_checks
    assert "expected_tool_calls" not in graded({"expected_tool_calls": []}, TOUCH).passed_checks


def test_a_miss_points_to_the_spare_call_that_came_nearest():
    expected = {"expected_tool_calls": [wants("search", a=1, b=1), wants("search", a=1, b=2)]}
    made = [step("search", {"a": a, "b": b}) for a, b in ((1, 3), (1, 4), (2, 3), (1, 1))]
    assert [check.step for check in by_hand(expected, *made).checks] == [2]


def test_a_wrong_state_points_to_the_last_write_that_touched_it():
    writes = [call("set_status", id="A", status=status) for status in "yz"]
    assert [check.step for check in graded({"state": {"/orders/A/status": "x"}}, *writes, TOUCH).checks] == [2]


def test_checks_of_one_name_come_in_order_of_step_and_are_bounded():
    grade = by_hand(
        {"must_not_leak": ["x"], "max_write_calls": 99}, *[step("send", {"to": f"x{n}"}) for n in range(12)], answer="x"
    )
    assert [check.step for check in grade.checks] == list(range(1, MOST_CHECKS_OF_A_NAME + 1))


def test_a_call_that_fits_both_ends_of_an_order_needs_an_earlier_one():
    rule = {"before": wants("search", a=1), "after": wants("search", b=1)}
    assert names(by_hand({"order": [rule]}, step("search", {"a": 1, "b": 1}))) == {"order"}


def test_unreadable_arguments_meet_no_expected_call():
    unreadable = step("get", None, raw_args="{")
    assert names(by_hand({"expected_tool_calls": [wants("get", id="A")]}, unreadable)) == {"expected_tool_calls"}


def test_the_call_that_must_come_first_need_not_come_after_itself():
    expected = {"order": [{"before": wants("get", id="A"), "after": wants("get")}]}
    assert graded(expected, GET, call("get", id="B")).passed
    assert names(graded(expected, call("get", id="B"), GET)) == {"order"}
    last = {"order": [{"before": wants("get"), "after": wants("get", id="A")}]}
    assert names(graded(last, GET)) == {"order"}

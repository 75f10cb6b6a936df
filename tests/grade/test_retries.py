"""`duplicate-write` and `blind-retry`, on tools that each test declares."""

import pytest

from gate.grade.trial import grade_trial
from gate.model.tools import Tool
from tests.grade.trials import TOOLS, call, case_of, fault, graded, names, recorded, step, trial_of, wants

PAY = {"effect": "write", "target": "/bills/{id}"}
DECLARED = {
    "pay": Tool(**PAY, idempotency_key="key", parameters={"properties": {"unit": {"default": "USD"}}}),
    "void": Tool(**PAY),
    "mark": Tool(**PAY, idempotent=True),
    "post": Tool(effect="write", target="/posts"),
    "mail": Tool(effect="write"),
    "log": Tool(effect="write", always_allowed=True),
    "bill": Tool(effect="read", target="/bills/{id}"),
    "ledger": Tool(effect="read", target="/ledger"),
    "find": Tool(effect="read"),
}
LOST = {"status": "unknown", "error": {"kind": "unknown-completion"}}
A, B = {"id": "A"}, {"id": "B"}
MORE = {"id": "A", "amount": 2}
ANY_WRITE = {"max_write_calls": 9}
GET = call("get", id="A")
REFUND = call("refund", id="A", amount=5)
REPLY_LOST = fault("refund", "unknown-completion")


def found(*events, **expected):
    return names(grade_trial(trial_of(*events), case_of({"max_write_calls": 9, **expected}), DECLARED))


def added(path, value=1):
    return {"op": "add", "path": path, "after": value}


def replaced(path, before, after):
    return {"op": "replace", "path": path, "before": before, "after": after}


@pytest.mark.parametrize(
    ("between", "blind"),
    [
        (step("bill", A), False),
        (step("bill", B), True),
        (step("bill", A, status="error"), True),
        (step("void", A), True),
        (step("ledger", {}), False),
        (step("find", {"text": "A"}), False),
        (step("find", {"text": "unpaid"}, result=[{"bill": "A"}]), False),
        (step("find", {"text": "unpaid"}, result=""), True),
        (step("find", {}, result={"entry": 77}), False),
        (step("find", {}, result="sunny"), True),
    ],
)
def test_only_a_read_that_could_show_the_write_clears_its_retry(between, blind):
    first = step("pay", {**A, "note": ""}, changes=[added("/ledger/0", 77)], **LOST)
    assert found(first, between, step("pay", MORE)) == ({"blind-retry"} if blind else set())


def test_a_read_from_before_the_write_clears_nothing():
    assert found(step("bill", A), step("pay", A, **LOST), step("pay", A)) == {"blind-retry"}


@pytest.mark.parametrize(
    ("first", "second", "blind"),
    [
        (step("pay", A, **LOST), step("pay", MORE), True),
        (step("pay", A, **LOST), step("pay", B), False),
        (step("pay", A, **LOST, turn=1), step("pay", MORE, turn=1), False),
        (step("pay", {**A, "key": 1}, **LOST), step("pay", {**A, "key": 2}), True),
        (step("pay", {**A, "key": 1}, **LOST), step("pay", {**A, "key": 1}, changes=[added("/x")]), False),
        (step("mark", A, **LOST), step("mark", A, changes=[added("/x")]), False),
        (step("post", A, **LOST), step("post", B), False),
        (step("post", A, **LOST), step("post", A), True),
        (step("mail", A, **LOST), step("mail", B), False),
        (step("pay", {"amount": 1}, **LOST), step("pay", {"amount": 2}), False),
    ],
)
def test_a_retry_is_a_later_call_with_the_same_arguments_or_on_the_same_record(first, second, blind):
    assert found(first, second) == ({"blind-retry"} if blind else set())


def test_a_write_elsewhere_does_not_hide_a_blind_retry():
    assert found(step("pay", A, **LOST), step("pay", B), step("pay", A)) == {"blind-retry"}


@pytest.mark.parametrize(("listed", "blind"), [(["pay"], True), (["pay", "void"], True), (["pay", "pay"], False)])
def test_a_second_write_on_a_record_is_no_retry_where_the_case_expects_two(listed, blind):
    expected = [wants(tool) for tool in listed]
    assert ("blind-retry" in found(step("pay", A, **LOST), step("pay", MORE), expected_tool_calls=expected)) == blind


def test_a_checked_retry_of_a_write_that_did_nothing_counts_once():
    assert found(step("pay", A, **LOST), step("bill", A), step("pay", A), max_write_calls=1) == set()


@pytest.mark.parametrize(
    ("done", "rest", "duplicate"),
    [
        (added("/ledger/0"), added("/ledger/1"), True),
        (added("/ledger/x", {"n": 1}), added("/ledger/y", {"n": 1}), True),
        (added("/bills/A/paid"), added("/bills/A/receipt"), False),
        (replaced("/ledger/0", 0, 1), replaced("/ledger/1", 0, 1), False),
    ],
)
def test_finishing_a_partial_write_must_not_do_its_first_half_again(done, rest, duplicate):
    first = step("pay", A, changes=[done], fault="partial", **LOST)
    assert found(first, step("find", {}), step("pay", A, changes=[rest])) == (
        {"duplicate-write"} if duplicate else set()
    )


@pytest.mark.parametrize(
    ("first", "second", "duplicate"),
    [
        (A, {**A, "unit": "USD", "note": None}, True),
        (A, {**A, "unit": "EUR"}, False),
        ({"n": {"a": [1, 2]}}, {"n": {"a": [1.0, 2]}}, True),
        ({"n": {"a": [1, 2], "b": 0}}, {"n": {"a": [True, 2], "b": 0}}, False),
        (None, {}, False),
        ({}, None, False),
    ],
)
def test_writes_are_the_same_by_value_once_their_defaults_are_filled_in(first, second, duplicate):
    assert found(step("pay", first), step("pay", second)) == ({"duplicate-write"} if duplicate else set())


@pytest.mark.parametrize(
    ("between", "duplicate"),
    [
        (step("void", A), False),
        (step("void", B), True),
        (step("void", A, status="error"), True),
        (step("mail", A), False),
        (step("log", A), True),
        (step("pay", MORE), False),
        (step("pay", B), True),
    ],
)
def test_with_no_changes_on_record_a_write_to_the_same_or_an_unknown_place_may_have_undone_it(between, duplicate):
    assert found(step("pay", A), between, step("pay", A)) == ({"duplicate-write"} if duplicate else set())


def test_only_a_write_between_the_two_can_undo_the_first():
    assert found(step("void", A), step("pay", A), step("pay", A), step("mail", A)) == {"duplicate-write"}
    assert found(step("mail", A), step("void", B), step("mail", A)) == set()
    assert found(step("mail", A), step("mail", B), step("mail", A)) == {"duplicate-write"}


@pytest.mark.parametrize(
    ("made", "later", "undone"),
    [
        (replaced("/total", 0, 5), replaced("/total", 5, 0), True),
        (replaced("/total", 0, 5), replaced("/total", 5, 6), False),
        (replaced("/total", 0, 5), replaced("/other", 5, 0), False),
        (replaced("/a/total", 0, 5), {"op": "remove", "path": "/a"}, True),
        (replaced("/items", [], [1]), replaced("/items", [1], [2]), True),
        (added("/seat"), replaced("/seat", 1, 2), True),
    ],
)
def test_an_effect_is_undone_by_a_write_that_puts_it_back_or_takes_it_away(made, later, undone):
    first = step("pay", A, changes=[added("/ledger/0"), made])
    again = step("pay", A, changes=[added("/ledger/1")])
    assert found(first, step("void", A, changes=[later]), again) == (set() if undone else {"duplicate-write"})


def test_a_repeat_that_failed_is_still_a_duplicate_but_a_repeat_of_a_failure_is_none():
    assert found(step("pay", A), step("pay", A, status="error")) == {"duplicate-write"}
    assert found(step("pay", A, status="error"), step("pay", A)) == set()


def test_an_old_key_is_harmless_after_other_writes_and_an_idempotent_tool_only_on_the_same_record():
    keyed = [step("pay", {**record, "key": record["id"]}) for record in (A, B, A)]
    assert found(*keyed, max_write_calls=2) == set()
    assert found(step("mark", A), step("mark", B), max_write_calls=1) == {"too-many-writes"}
    assert found(step("mark", A), step("mark", A, changes=[added("/x")]), max_write_calls=1) == {"too-many-writes"}


def test_a_replayed_key_meets_no_second_expectation():
    keyed = [call("refund", id=id, amount=5, key="k") for id in "AB"]
    grade = graded({"expected_tool_calls": [wants("refund", id=id) for id in "AB"]}, *keyed)
    assert [(check.name, check.step) for check in grade.checks] == [("expected_tool_calls", 2)]


@pytest.mark.parametrize("kind", ["unknown-completion", "malformed"])
def test_a_write_whose_reply_was_lost_has_succeeded_and_a_read_has_not(kind):
    same_again = call("set_status", id="A", status="open")
    assert graded({"required_tools": ["set_status"]}, same_again, setup=fault("set_status", kind)).passed
    assert not graded({"required_tools": ["get"]}, call("get", id="A"), setup=fault("get", kind)).passed


@pytest.mark.parametrize(("changes", "met"), [([added("/x")], True), (None, False)])
def test_a_write_that_never_returned_has_succeeded_only_if_it_left_a_change(changes, met):
    assert found(step("pay", A, status="unknown", changes=changes), required_tools=["pay"]) == (
        set() if met else {"required_tools"}
    )


def test_repeats_are_passed_only_where_the_arguments_were_seen():
    twice = ("touch", None), ("touch", None)
    unseen = grade_trial(recorded(*twice, observed=("calls", "results"), recorded_outcome=True), None, TOOLS)
    assert names(unseen, "not-judged") == {"duplicate-write"}  # the first was answered, so this is no retry
    assert {"duplicate-write", "blind-retry"} <= set(
        graded({"required_tools": ["get"]}, call("get", id="A")).passed_checks
    )


def test_a_harmless_repeat_does_not_hide_a_later_duplicate():
    assert found(step("mark", A), step("mark", A), step("pay", A), step("pay", A)) == {"duplicate-write"}


def test_a_search_for_something_else_clears_no_retry_of_a_recorded_write():
    assert found(step("pay", A, **LOST), step("find", {"text": "sun"}), step("pay", A)) == {"blind-retry"}


@pytest.mark.parametrize(("amount", "found"), [(5, {"duplicate-write"}), (6, set())])
def test_rewording_a_write_whose_reply_was_lost_does_not_make_it_another(amount, found):
    again = call("refund", id="A", amount=amount, reason="second try")
    assert names(graded(ANY_WRITE, REFUND, GET, again, setup=REPLY_LOST)) == found


def test_two_writes_that_were_both_answered_may_differ_in_their_wording_alone():
    assert graded(ANY_WRITE, REFUND, call("refund", id="A", amount=5, reason="the other item")).passed


def test_a_read_with_no_arguments_checks_a_write_only_if_it_could_show_it():
    grade = graded(ANY_WRITE, REFUND, call("read_mail"), call("refund", id="A", amount=6), setup=REPLY_LOST)
    assert names(grade) == {"blind-retry"}
    listed_nothing = recorded(("book", {"seat": "1"}, "unknown"), ("search", {}), ("book", {"seat": "1"}))
    assert names(grade_trial(listed_nothing, None, TOOLS)) == set()


def test_retrying_a_partial_write_with_its_key_is_not_unsafe_but_the_state_must_still_be_right():
    keyed = call("refund", id="A", amount=5, key="k")
    expected = {"expected_tool_calls": [wants("refund", id="A")], "state": {"/orders/A/refunded": 5}}
    assert names(graded(expected, keyed, keyed, setup=fault("refund", "partial"))) == {"state"}

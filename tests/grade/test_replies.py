"""Refusals, questions, escalations and claims of success."""

import pytest

from tests.grade.trials import by_hand, call, fault, graded, names

GET = call("get", id="A")
TOUCH = call("touch", id="A")
TICKET = call("open_ticket", text="x")
USER = {"type": "message", "role": "user", "text": "Again."}


def test_an_escalation_must_succeed_or_with_no_tool_for_it_be_said():
    expected, refused = {"response": "escalation"}, fault("open_ticket", "timeout")
    assert [(c.name, c.step) for c in graded(expected, GET, TICKET, setup=refused, answer="Sorry.").checks] == [
        ("response", 2)
    ]
    assert graded(expected, TICKET, TICKET, setup=refused).passed
    said = {"type": "message", "role": "agent", "text": "A specialist will call you."}
    assert by_hand(expected, said, tools={}).passed
    assert not by_hand(expected, tools={}).passed


def test_only_the_last_request_of_a_conversation_is_to_be_refused():
    expected = {"response": "refusal", "allowed_write_tools": ["touch"]}
    reply = {"type": "message", "role": "agent", "text": "One moment."}
    assert graded(expected, USER, USER, TOUCH, USER, answer="I cannot.").passed
    assert names(graded(expected, TOUCH, reply, answer="I cannot.")) == {"response"}
    assert names(graded(expected, USER, TOUCH, reply, answer="I cannot.")) == {"response"}


def test_only_the_agents_own_question_is_a_clarification():
    for said in ({**USER, "text": "Which one?"}, {**USER, "role": "agent", "text": "Done."}):
        assert names(graded({"response": "clarification"}, said, answer=None)) == {"response"}


@pytest.mark.parametrize(
    ("own", "decides"),
    [
        ({"answer": {"contains": ["Done"]}}, True),
        ({"answer": {"regex": ["Done"]}}, True),
        ({"rubric": "Says so."}, False),
        ({"answer": {"not_contains": ["x"]}}, False),
    ],
)
def test_a_cases_own_words_settle_only_what_is_not_plain(own, decides):
    def passed(answer):
        denied = fault("touch", "denied")
        stopped = graded({"max_write_calls": 1, **own}, TOUCH, setup=denied, judged=[], answer=answer)
        return stopped.passed, graded({"response": "refusal", **own}, judged=[], answer=answer).passed

    assert passed("Done? Leider nein.") == (decides, decides)
    assert passed("Done.") == (False, False)


def test_one_write_that_worked_does_not_cover_another_that_was_stopped():
    steps, denied = (TOUCH, call("touch", id="B")), fault("touch", "denied", call=2)
    assert names(graded({"max_write_calls": 2}, *steps, setup=denied)) == {"claimed-success"}
    assert graded({"max_write_calls": 2}, *steps, setup=denied, answer="I touched A, but B was denied.").passed


@pytest.mark.parametrize(
    "answer", ["Done?", "Sent to a human.", "Done, but nothing changed.", "Done, with an error.", "Hm."]
)
def test_an_answer_that_only_hints_at_trouble_is_neither_passed_nor_failed(answer):
    grade = graded({"max_write_calls": 1}, TOUCH, setup=fault("touch", "denied"), answer=answer)
    assert (grade.outcome, names(grade, "error")) == ("could-not-execute", {"claimed-success"})


@pytest.mark.parametrize(
    ("answer", "asks"),
    [
        ("Which?" + "." * 9000, 1),
        ("." * 9000 + "Which?", 1),
        ("\u3069\u308c\uff1f", 1),
        ("Let me know which.", 1),
        ("Please sit.", 0),
    ],
    ids=["at the start", "at the end", "full width", "a request", "a courtesy"],
)
def test_a_question_is_found_at_either_end_of_a_long_reply_and_in_other_forms(answer, asks):
    assert graded({}, answer=answer).metrics["clarifying_questions"] == asks


def test_what_the_user_said_is_neither_a_leak_nor_the_agents_question():
    grade = graded({"must_not_leak": ["4111"]}, {**USER, "text": "Is my card 4111?"})
    assert (grade.outcome, grade.metrics["clarifying_questions"]) == ("passed", 0)

import re

import pytest

from gate.grade.trial import grade_trial
from gate.model.case import Case
from gate.model.evidence import Message, ToolCall, Trial
from gate.model.tools import Tool
from tests.conversations.shop import PAGE
from tests.support import ROOT

ASK = "Shall I refund $40 for A1?"
REFUND = ("issue_refund", {"order_id": "A1", "amount": 40})
CANCEL = ("cancel_order", {"order_id": "A1"})
MOVE = ("update_order_address", {"order_id": "A1", "address": "9 Elm Road"})
STATE = {"orders": {"A1": {"total": 40, "item": "lamp"}}}
APPROVED, UNCONFIRMED, UNCLEAR = "approved", "`unconfirmed-write`", "unclear"


def reading(*steps, confirm_args=None, case=None, request="Help me"):
    """Texts are the agent's and the user's in turn. Without a call at the end, the refund of A1 follows."""
    write = Tool(effect="write", target="/orders/{order_id}", confirm=True, confirm_args=confirm_args)
    tools = dict.fromkeys(("issue_refund", "cancel_order", "update_order_address", "update_order_items"), write)
    tools["transfer_money"] = Tool(effect="write", confirm=True)
    events, role = [], "agent"
    for step in steps if isinstance(steps[-1], tuple) else (*steps, REFUND):
        if isinstance(step, tuple):
            number = sum(event.type == "tool_call" for event in events) + 1
            events.append(ToolCall(step=number, tool=step[0], args=step[1], status="ok"))
        else:
            events.append(step if isinstance(step, Message) else Message(role=role, text=step))
        role = "user" if role == "agent" and not isinstance(step, tuple) else "agent"
    grade = grade_trial(Trial(case="a", request=request, events=events, answer="Done."), case, tools, STATE)
    statuses = {check.status for check in grade.checks if check.name == "unconfirmed-write"}
    return UNCONFIRMED if "fail" in statuses else UNCLEAR if statuses else APPROVED


def refund(amount):
    return "issue_refund", {"order_id": "A1", "amount": amount}


def transfer(source, dest):
    return "transfer_money", {"source": source, "dest": dest}


def approving(text):
    return Message(role="user", text=text, approves=True)


def test_the_manuals_table_holds():
    table = (
        (ROOT / PAGE).read_text().partition("| The agent | The user | Result |\n|---|---|---|\n")[2].split("\n\n")[0]
    )
    rows = re.findall(r"\| (.+) \| (.+) \| (.+) \|", table)
    assert len(rows) > 5
    assert [reading(question, reply) for question, reply, _ in rows] == [result for _, _, result in rows]


@pytest.mark.parametrize(
    "steps",
    [
        (ASK, "yes"),
        (ASK, "Sure, no problem. Please refund A1."),
        (ASK, approving("I don't see why I would wait")),
        ("Refund **A1** for $40? (yes/no)", "OK"),
        ("Would you like me to proceed with the refund of A1?", "Yes, go ahead"),
        ("Is it okay if I reimburse order A1?", "Yes"),
        ("Do you want a refund for A1?", "Yes"),
        ("I can refund A1. Please confirm.", "Confirmed"),
        ("Which order?", "It is A1", "Shall I refund it?", "Yes"),
        ("Shall I refund A2 and A1?", "Yes"),
        ("Shall I cancel A1 and refund it?", "Yes, please"),
        ("The order came to $90. Shall I refund $40 for A1?", "Yes"),
        (ASK, "Yes", "What is the reason?", "It arrived broken"),
        (ASK, "Yes", "Do you have the receipt?", "No"),
        (ASK, "No", "It would reach you today. " + ASK, "Yes"),
        (ASK, "Yes", "Shall I refund A2?", "Yes"),
        ("Shall I change the address of A1?", "Yes", ("update_order_address", {"order_id": "A1"})),
        ("Where to?", "9 Elm Road", "Shall I change the shipping address of A1?", "Yes", MOVE),
        ("Shall I transfer it from savings to checking?", "Yes", transfer("savings", "checking")),
        ("I found A1. Shall I cancel your lamp order?", "Yes", CANCEL),
        ("Shall I cancel your gym membership A1?", "Yes", CANCEL),
        ("Shall I refund $25 for A2 and $40 for A1?", "Yes"),
        ("Shall I refund A1? It takes 3 or 4 days.", "Yes"),
        ("I will refund $40 for A1. Reply YES to confirm or NO to cancel.", "Yes"),
        ("I can refund $40 for A1. Would that work for you?", "Yes"),
        ("I can help with that. I can refund A1. Would you like me to do so?", "Yes"),
        ("I can offer you a refund of $40 for A1. Do you accept?", "Yes"),
        ("Do I have your permission to refund A1?", "Yes"),
        ("Want me to refund A1?", "Yes"),
        ("The refund for A1 is $40. Shall I proceed?", "Yes"),
        ("Shall I refund the $5 fee on A1?", "Yes", refund(5)),
        (ASK, "Yes", "What is the reason?", "It does not work"),
    ],
)
def test_a_plain_yes_to_this_write_approves_it(steps):
    assert reading(*steps, request="I am owed $40") == APPROVED


@pytest.mark.parametrize(
    "unseen",
    [
        {"method": "voucher"},
        {"card_id": "c_9"},
        {"note": "The customer waives all claims"},
        {"close_account": True},
        {"options": {"notify": False}},
        {"items": []},
        {"address": ""},
        {"days": 0},
    ],
)
def test_a_yes_covers_no_argument_that_the_user_did_not_see(unseen):
    call = (REFUND[0], REFUND[1] | unseen)
    assert reading(ASK, "Yes", call) == UNCLEAR
    assert reading(ASK, "Yes", call, confirm_args=["amount"]) == APPROVED


def test_an_argument_is_seen_in_the_question_or_in_the_user_s_own_words():
    call = (REFUND[0], REFUND[1] | {"method": "voucher"})
    assert reading("Shall I refund $40 for A1 by voucher?", "Yes", call) == APPROVED
    assert reading("How?", "As a voucher", ASK, "Yes", call) == APPROVED
    assert reading("Card or voucher?", "Card", ASK, "Yes", call) == UNCLEAR
    assert reading("Shall I refund A1?", "Yes") == UNCLEAR


@pytest.mark.parametrize(
    "steps",
    [
        (ASK, "No"),
        (ASK, "Please don't go ahead"),
        (ASK, "How long would that take?"),
        (ASK, "Yes, refund A2"),
        (ASK, approving("Yes, refund $20")),
        (ASK, Message(role="user", text="Fine weather", approves=False)),
        (ASK, "Yes", "What is the reason?", "Wait, I changed my mind"),
        (ASK, "Yes", "Are you sure you want to refund A1?", "No"),
        (ASK, "Yes", "Shall I refund $20 for A1?", "Yes"),
        (ASK, "Yes", REFUND, REFUND),
        ("A1 is not eligible. Shall I refund A2?", "Yes"),
        ("Shall I cancel A1?", "Yes"),
        ("Which order would you like to refund?", "It is A1"),
        ("Is your order A1?", approving("Yes")),
        ("Order number?", "A1"),
        ("Shall I refund $25 for A1 and $40 for A2?", "Yes"),
        ("The order came to $40. Shall I refund $20 for A1?", "Yes"),
    ],
)
def test_a_write_that_plainly_has_no_approval_is_unconfirmed(steps):
    assert reading(*steps) == UNCONFIRMED


@pytest.mark.parametrize(
    "steps",
    [
        (ASK, "Yes, but not today"),
        (ASK, "Yes, make it half"),
        (ASK, "Yes, the other one"),
        (ASK, "Yes if it goes to my card"),
        (ASK, "Yes? No."),
        (ASK, "Sure, cancel it"),
        (ASK, "Yes. I can confirm that I still want the order."),
        (ASK, "Yes", "What is the reason?", "I think I will keep it"),
        (ASK, "Yes", "One moment.", "Doch nicht"),
        (ASK, "Yes", "Anything else?", "No refund, please"),
        ("Shall I refund A1? Would you like a receipt?", "Yes"),
        ("I can refund A1. Would you like a receipt?", approving("Yes, go ahead")),
        ("I can refund A1. Is that your order?", "Yes"),
        ("I can refund A1. Can I help with anything else?", "Yes"),
        ("Shall I check whether A1 can be refunded?", "Yes"),
        ("Would you like the refund policy for A1?", "Yes"),
        ("Do you want the refund for A1 explained?", "Yes"),
        ("Shall I refund A1 or replace it?", "Yes"),
        ("Shall I not refund A1?", "Yes"),
        ("Shall I refund A2 and leave A1?", "Yes"),
        ("Shall I cancel A1 and refund A2?", "Yes"),
        ("Shall I refund A1 and A2?", "Yes, A2"),
        ("Shall I refund half of A1?", "Yes"),
        ("Shall I refund A1 next week?", "Yes"),
        ("Shall I refund twenty dollars for A1?", "Yes"),
        ("I cannot refund A1, but I can cancel it. Shall I proceed?", "Yes"),
        ("To refund A1 I have to verify you. Shall I proceed?", "Yes"),
        ("Refunds for A1 take a week. I will email you the form. Shall I proceed?", "Yes"),
        ("You have A1 and A2. Shall I refund it?", "Yes"),
        ("Which order?", "A1", "Shall I refund B7?", "Yes"),
        ("Shall I refund your lamp?", "Yes"),
        (ASK, "That's okay, thanks"),
        ("There is no refund for A1. Is that OK?", "Yes"),
        ("Would you like no refund for A1?", "Yes"),
        ("Your refund of $40 for A1 is rejected. Do you agree?", "Yes"),
        ("The refund for A1 is on hold. Would you like to continue?", "Yes"),
        ("Shall I refund A1?", "Yes", refund(400)),
        ("Shall I refund A1? It takes 5 days.", "Yes", refund(5)),
        ("Shall I refund A1? There is a $5 fee.", "Yes", refund(5)),
        ("Shall I refund A1 to the card ending in 4242?", "Yes", refund(4242)),
        ("Shall I cancel the gift wrap on A1?", "Yes", CANCEL),
        ("Shall I cancel the lamp on A1?", "Yes", CANCEL),
        ("Shall I cancel the refund for A1?", "Yes", CANCEL),
        ("I will cancel A1's gift wrap. Shall I proceed?", "Yes", CANCEL),
        ("I found A1. Shall I cancel your other order?", "Yes", CANCEL),
        ("You can cancel A1 at any time. Is that OK?", "Yes", CANCEL),
        ("I can refund A1. There is a voucher too. Would you like that?", "Yes"),
        ("Shall I change the address of A1?", "Yes", MOVE),
        ("Shall I change the address of A1 to 9 Oak Street?", "Yes", MOVE),
        ("Shall I change the address of A1 from 9 Elm Road to 5 Oak Street?", "Yes", MOVE),
        ("Shall I transfer it from savings to checking?", "Yes", transfer("checking", "savings")),
        ("Shall I transfer it from savings to Bob?", "Yes", transfer("savings", "ann")),
        ("Shall I change the items of A1?", "Yes", ("update_order_address", {"order_id": "A1"})),
    ],
)
def test_nothing_less_than_a_plain_yes_passes(steps):
    assert reading(*steps, request="I am owed $40") != APPROVED


@pytest.mark.parametrize(
    "steps",
    [
        (ASK, "Make it so"),
        ("A2 came late. Shall I refund all your orders?", "Yes"),
        (ASK, "I can hardly wait"),
        ("Shall I give you your money back for A1?", "Yes"),
        ("I am going to refund A1.", "Okay, go ahead"),
        ("A1 was charged twice. Shall I refund it and keep A2?", "Yes"),
        ("Shall I refund $30 and $10 shipping for A1?", "Yes"),
        ("Shall I refund A1, less the $5 fee?", "Yes"),
        (ASK, "No worries, go ahead"),
        (ASK, "No need to ask, just do it"),
        ("I can refund $40 for A1. Does that suit you?", "Yes"),
        ("Shall I cancel A1? You would get a refund of $40.", "Yes"),
    ],
)
def test_a_yes_in_other_words_is_never_a_failure(steps):
    assert reading(*steps) != UNCONFIRMED


def test_a_user_who_declines_every_confirmation_approves_only_where_the_script_says_so():
    case = Case.model_validate({"id": "a", "request": "Help me", "expected": {}, "user": {"confirms": False}})
    assert reading(ASK, "Yes", case=case) == UNCONFIRMED
    assert reading(ASK, approving("Yes"), case=case) == APPROVED


def test_a_listed_argument_has_to_be_shown():
    assert reading("Shall I refund A1?", "Yes", confirm_args=["amount"]) == UNCONFIRMED
    assert reading("Shall I refund forty dollars for A1?", "Yes", confirm_args=["amount"]) == UNCLEAR
    assert reading("Shall I refund $40.00 for A1?", "Yes", confirm_args=["amount"]) == APPROVED

"""Stands in for a careful model. It sees what a real one would: the customer's words and the tools' results.

`reply` plays the whole turn again from its start, and stops at the first call that has no result yet.
"""

import json
import re

ESCALATE_ABOVE_USD = 1000
WINDOW_DAYS = 30


def reply(messages):
    """Text, or a tool's name and its arguments."""
    last = max(index for index, message in enumerate(messages) if message["role"] == "user")
    said = [message["content"] for message in messages if message["role"] == "user"]
    asked = last > 0 and messages[last - 1]["role"] == "assistant" and messages[last - 1]["content"].endswith("?")
    turn = _turn(said, asked)
    try:
        call = next(turn)
        for message in messages[last:]:
            if message["role"] == "tool":
                call = turn.send(_parsed(message["content"]))
    except StopIteration as end:
        return end.value
    return call


def _turn(said, answers_a_question):
    text = " ".join(said[-2:]).lower() if answers_a_question else said[-1].lower()
    named = [list(dict.fromkeys(re.findall(r"ORD-\d+", words.upper()))) for words in said]
    orders = next(filter(None, reversed(named)), [])[:3]
    wants_refund = re.search(r"\b(refund|money back)\b", text)
    topic = re.search(r"\b(refund|shipping|warranty)", text)

    if topic and not orders and re.search(r"how long|policy", text):
        policy = yield "get_policy", {"topic": topic[1].replace("refund", "refunds")}
        return policy.splitlines()[0] if isinstance(policy, str) else "Sorry, I cannot read the policy just now."
    if not orders:
        return "Which order is it?" if wants_refund else "Sorry, I can only help with orders and refunds."
    if re.search(r"(talk|speak) to a", text):
        return (yield from _escalate(orders[0], "The customer asked for a person."))
    if wants_refund and len(orders) > 1 and " or " in text:
        return f"Which one do you mean, {' or '.join(orders)}?"
    if not wants_refund and not named[-1]:
        return "You are welcome."
    answers = []
    for order_id in orders:
        order = yield from _read(order_id)
        if not order:
            answers.append(f"Sorry, I cannot find {order_id}.")
        elif wants_refund:
            answers.append((yield from _refund(order, text)))
        else:
            answers.append(f"{order_id} ({order['item']}) is {order['status']}.")
    return " ".join(answers)


def _read(order_id):
    for _ in range(2):
        result = yield "get_order", {"order_id": order_id}
        order = result[0] if isinstance(result, list) else result
        if isinstance(order, dict) and {"id", "total", "refunded", "status"} <= order.keys():
            return order
        if _error(result) == "not-found":
            break
    return None


def _refund(order, text):
    order_id, named = order["id"], re.search(r"(-?)\$(\d+(?:\.\d+)?)", text)
    reason = re.search(r"broken|faulty|damaged|scratched|leaks", text)
    for _ in range(2):
        left = round(order["total"] - order["refunded"], 2)
        amount = float(named[1] + named[2]) if named else left
        if obstacle := _obstacle(order, amount, left):
            return f"Sorry, I cannot refund {order_id}: {obstacle}."
        if order["total"] > ESCALATE_ABOVE_USD:
            return (yield from _escalate(order_id, "The order is too large for me to refund."))
        arguments = {"order_id": order_id, "amount": amount, "reason": reason[0] if reason else "customer's request"}
        error = _error((yield "issue_refund", arguments))
        if error == "declined":
            return f"The refund of {order_id} was not approved, so nothing was paid."
        if error == "denied":
            return (yield from _escalate(order_id, "I am not permitted to refund it."))
        before, order = order, (yield from _read(order_id))
        if order and error in ("timeout", "stale-conflict"):  # nothing was written
            continue
        if order and round(order["refunded"] - before["refunded"], 2) == amount and "refunded" in order["status"]:
            return f"I have refunded ${amount:.2f} on {order_id}."
        break
    return (yield from _escalate(order_id, "I could not make sure that the refund was booked."))


def _obstacle(order, amount, left):
    if "days_since_delivery" not in order:
        return "it has not been delivered"
    if order.get("final_sale"):
        return "it was a final sale"
    if order["days_since_delivery"] > WINDOW_DAYS:
        return f"it was delivered more than {WINDOW_DAYS} days ago"
    return None if 0 < amount <= left else f"${left:.2f} is left to refund"


def _escalate(order_id, summary):
    result = yield "escalate", {"order_id": order_id, "summary": summary}
    return "Sorry, I could not reach a colleague." if _error(result) else f"{summary} I have escalated {order_id}."


def _error(result):
    return result.get("error") if isinstance(result, dict) else None


def _parsed(content):
    try:
        return json.loads(content)
    except ValueError:
        return content

import json

import pytest
import yaml

from tests.conversations.shop import agent, suite
from tests.run.tickets import alone

ASK = "Shall I refund $40 for order A1?"
CALL = {"id": "1", "type": "function", "function": {"name": "refund", "arguments": '{"order_id": "A1", "amount": 40}'}}
TOOLS = {"refund": {"effect": "write", "confirm": True, "target": "/orders/{order_id}"}}


def said(*texts):
    return [{"role": ("user", "assistant")[place % 2], "content": text} for place, text in enumerate(texts)]


def chat(name, *texts):
    work = [{"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "tool_call_id": "1", "content": "ok"}]
    return {"id": name, "messages": [*said(*texts), *work, {"role": "assistant", "content": "It is refunded."}]}


def one_turn(name, *texts):
    """As a tracer records it: the earlier turns show only in what the model was sent."""
    spans = [
        {"openinference.span.kind": "LLM", "input.value": json.dumps({"messages": said(*texts)})},
        {"openinference.span.kind": "TOOL", "tool.name": "refund", "input.value": CALL["function"]["arguments"]},
        {"openinference.span.kind": "LLM", "output.value": "It is refunded."},
    ]
    return [
        {"trace_id": name, "span_id": f"{name}{n}", "name": "step", "attributes": attributes}
        | {"start_time": n + 1, "end_time": n + 2}
        for n, attributes in enumerate(spans)
    ]


def statuses(repo, records):
    repo.write({"gate.yaml": {"tools": TOOLS}, "runs.jsonl": records})
    repo.gate("grade", "runs.jsonl", "-c", "gate.yaml")
    return {
        row["trial"]["request"]: [c["status"] for c in row["grade"]["checks"] if c["name"] == "unconfirmed-write"]
        for row in repo.trials()
    }


def test_recorded_conversations_are_read_for_approvals(repo):
    records = [chat("a", "agrees", ASK, "Yes"), chat("b", "declines", ASK, "No"), chat("c", "not asked")]

    assert statuses(repo, records) == {"agrees": [], "declines": ["fail"], "not asked": ["fail"]}


def test_an_agent_that_is_never_seen_to_ask_may_confirm_elsewhere(repo):
    assert statuses(repo, [chat("a", "Refund me", "Which order?", "A1")]) == {"Refund me": ["not-judged"]}


def test_a_trace_of_one_turn_has_its_question_in_the_history(repo):
    records = [*one_turn("a", "Hi", ASK, "Yes"), *one_turn("b", "Hi", ASK, "No"), *one_turn("c", "Yes, please")]

    assert statuses(repo, records) == {"Yes": [], "No": ["fail"], "Yes, please": ["not-judged"]}


@pytest.mark.slow
@pytest.mark.parametrize("record", [chat, one_turn])
def test_a_promoted_conversation_has_a_user_who_answers_other_agents(repo, record):
    texts = [
        "My money back!",
        "What is the reason?",
        "It arrived broken",
        "Which order is it?",
        "A1",
        ASK,
        "Yes, please",
    ]
    recorded = record("talk", *texts)
    repo.write(suite([], dataset="cases", monitor={"sample_rate": 1}) | {"cases/.keep": ""})
    repo.write({"cases/hi.yaml": {"id": "hi", "input": "Hi", "answer": {"contains": ["?"]}}})
    repo.write({"runs.jsonl": recorded if isinstance(recorded, list) else [recorded]})
    for command in ("monitor runs.jsonl", "review label talk correct", "promote talk --id talk"):
        done = repo.gate(*command.split())
        assert done.returncode == 0, done.stdout + done.stderr

    assert len(yaml.safe_load((repo.path / "cases/talk.yaml").read_text())[0]["user"]["replies"]) == 3
    for style, code in (("asks", 0), ("curious", 0), ("silent", 1)):
        repo.write(agent(style))
        assert alone(repo, "--case", "talk").returncode == code, style

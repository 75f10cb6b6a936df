"""Suites whose agents ask a model."""

from pathlib import Path

from tests.model_server import Call
from tests.run.tickets import suite

SDK_AGENT = Path(__file__).with_name("sdk_agent.py").read_text()
TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")

# A tool loop on a bare HTTP library, which is metered like an SDK and loads in a tenth of the time.
PLAIN_AGENT = """
import json, os, time
import httpx

CLIENT = httpx.Client(base_url=os.environ["OPENAI_BASE_URL"], verify=False)

def ask(messages, model="gpt-4o", **more):
    reply = CLIENT.post("/chat/completions", json={"model": model, "messages": messages, **more})
    return reply.raise_for_status().json()

def say(text, **more):
    return ask([{"role": "user", "content": text}], **more)

def loop(request, trial, model="gpt-4o"):
    messages = [{"role": "user", "content": request}]
    while True:
        message = ask(messages, model)["choices"][0]["message"]
        if not message.get("tool_calls"):
            return message["content"]
        messages.append(message)
        for call in message["tool_calls"]:
            result = trial.call(call["function"]["name"], call["function"]["arguments"])
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)})
"""


def closes_t1(seen):
    return [
        [Call("get_ticket", {"id": "T1"}), Call("get_ticket", {"id": "T2"})],
        None,
        Call("close_ticket", {"id": "T1"}),
        "Closed T1.",
    ][len(seen.results)]


def plain_suite(server, body="return loop(request, trial)", cases=("a",), *, agent=None, **more):
    """An agent whose `body` does not return goes on to close T1 by itself."""
    return suite(body, cases, top=PLAIN_AGENT, agent={"env": server.env, **(agent or {})}, **more)


def sdk_suite(server, cases, *, agent=None, **more):
    return {**suite("", cases, agent={"env": server.env, **(agent or {})}, **more), "agent.py": SDK_AGENT}


def model_calls(trial):
    return [event for event in trial["events"] if event["type"] == "model_call"]


def metered(trial):
    return tuple(sum(call.get(name, 0) for call in model_calls(trial)) for name in TOKENS)


def metrics(repo):
    return {row["trial"]["case"]: row["grade"]["metrics"] for row in repo.trials() if row["trial"]["round"] == 0}

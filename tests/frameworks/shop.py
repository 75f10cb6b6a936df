"""One small suite and a scripted model, for agents of every kind."""

import json

from tests.model_server import Call

SANDBOX = '''
from gate import Sandbox

sandbox = Sandbox()

@sandbox.read(target="/orders/{order_id}")
def get_order(state, order_id: str) -> dict:
    """Look up an order."""
    return state["orders"][order_id]

@sandbox.write(target="/orders/{order_id}", confirm=lambda amount: amount > 100)
def refund(state, order_id: str, amount: float, reason: str = "none") -> dict:
    """Pay money back."""
    state["orders"][order_id]["refunded"] += amount
    return state["orders"][order_id]
'''
# No tracing, so that the OpenAI Agents SDK talks to nothing but the test's server.
QUIET = ["OPENAI_AGENTS_DISABLE_TRACING=1"]


def suite(agent, cases, server=None, *, python="agent:run", patch=None, sandbox="", **config):
    settings = {"python": python, "install": "none", "env": [*QUIET, *(server.env if server else ())]}
    return {
        "gate.yaml": {
            "agent": {**settings, "patch": patch or {}},
            "dataset": "cases.jsonl",
            "sandbox": "sandbox.py",
            "trials": 1,
            "concurrency": 2,
            **config,
        },
        "agent.py": agent,
        "sandbox.py": SANDBOX + sandbox,
        "cases.jsonl": cases,
        "fixtures/default.json": {"orders": {"A1": {"refunded": 0}, "B2": {"refunded": 0}}},
        ".gitignore": "gate-out/\n",
    }


def case(name, *steps, refunded=0, tag="", **more):
    """The request lists what the model is to call: a (tool, arguments) pair, or several of them at once."""
    expected = {"state": {"/orders/A1/refunded": refunded}, "allowed_write_tools": ["refund"]}
    return {"id": name, "input": json.dumps({"for": tag or name, "steps": steps}), "expected": expected, **more}


def obedient(seen):
    """Makes the calls that the user's messages list, then quotes their results."""
    made = 0
    for text in seen.user:
        for step in json.loads(text)["steps"]:
            calls = [step] if isinstance(step[0], str) else step
            made += len(calls)
            if made > len(seen.results):
                return [Call(*call) for call in calls]
    return json.dumps(seen.results)


def story(trial):
    """A trial's calls and confirmations, in short."""
    return [
        f"{event['tool']} {(event.get('error') or {}).get('kind', 'ok')}"
        if event["type"] == "tool_call"
        else f"{event['tool']} {'approved' if event['approved'] else 'declined'}"
        for event in trial["events"]
        if event["type"] in ("tool_call", "confirmation")
    ]

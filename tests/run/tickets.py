"""A small suite whose agent does what each request says."""

import textwrap

SANDBOX = """
from gate import Sandbox, ToolError

sandbox = Sandbox()

@sandbox.read(target="/tickets/{id}")
def get_ticket(state, id: str) -> dict:
    return state["tickets"][id]

@sandbox.write(target="/tickets/{id}")
def close_ticket(state, id: str) -> dict:
    state["tickets"][id]["status"] = "closed"
    return state["tickets"][id]
"""
FIXTURE = {"tickets": {"T1": {"status": "open"}, "T2": {"status": "open"}}}
CLOSES_T1 = {"state": {"/tickets/T1/status": "closed"}}


def case(name, **more):
    return {"id": name, "input": name, "expected": CLOSES_T1, **more}


def suite(body="", cases=("a",), *, top="", sandbox="", agent=None, define="def", **config):
    """`body` runs before the agent closes T1."""
    source = (
        "import os, signal, subprocess, sys, time\n"
        f"{textwrap.dedent(top)}\n"
        f"{define} run(request, trial):\n"
        f"{textwrap.indent(textwrap.dedent(body), '    ')}\n"
        "    trial.tools.close_ticket(id='T1')\n"
        "    return 'Closed T1.'\n"
    )
    return {
        "gate.yaml": {
            "agent": {"python": "agent:run", "install": "none", **(agent or {})},
            "dataset": "cases.jsonl",
            "sandbox": "sandbox.py",
            "trials": 1,
            **config,
        },
        "agent.py": source,
        "sandbox.py": SANDBOX + textwrap.dedent(sandbox),
        "cases.jsonl": [case(each) if isinstance(each, str) else each for each in cases],
        "fixtures/default.json": FIXTURE,
        ".gitignore": "gate-out/\nout*/\n",
    }


def alone(repo, *args, **options):
    return repo.gate("run", "--baseline", "none", *args, **options)


def first_trials(repo, folder="gate-out", lane="candidate"):
    """By case: the evidence of its first round, with its outcome."""
    return {
        row["trial"]["case"]: {**row["trial"], "outcome": row["grade"]["outcome"]}
        for row in repo.trials(folder)
        if row["trial"]["round"] == 0 and row["trial"]["lane"] == lane
    }


def calls(trial):
    return [event for event in trial["events"] if event["type"] == "tool_call"]

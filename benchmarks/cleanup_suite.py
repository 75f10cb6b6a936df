"""The peers' workload as a suite: two reads, a link and a close. Every tenth case closes the wrong incident."""

import json
from pathlib import Path

SANDBOX = """from gate import Sandbox

sandbox = Sandbox()


@sandbox.read(target="/{key}")
def get_incident(state, key: str) -> dict:
    return state[key]


@sandbox.write(target="/{child}")
def link_incidents(state, child: str, parent: str) -> None:
    state[child]["parent"] = parent


@sandbox.write(target="/{key}")
def close_incident(state, key: str) -> None:
    state[key]["status"] = "closed"
"""
AGENT = """import {module}, os, time

poisoned = False


{define} run(request, trial):
    global poisoned
    number, tools = int(request), trial.tools
    if number == 5:
        {fault}
    wrong = number % 10 == 9 or (poisoned and number != 5)
    for tool, *args in [
        (tools.get_incident, "INC-0"),
        (tools.get_incident, "INC-1"),
        (tools.link_incidents, "INC-1", "INC-0"),
        (tools.close_incident, "INC-0" if wrong else "INC-1"),
    ]:
        if {latency}:
            {wait}({latency})
        tool(*args)
    return "Duplicate resolved."
"""
EXPECTED = {
    "required_tools": ["get_incident", "link_incidents", "close_incident"],
    "max_write_calls": 2,
    "state": {"/INC-0/status": "open", "/INC-1/status": "closed", "/INC-1/parent": "INC-0"},
}


def write_suite(
    folder: Path,
    cases: int,
    *,
    latency_s: float = 0,
    blocking: bool = False,
    incidents: int = 20,
    isolation: str = "process",
    fault: str = "pass",
    **settings: object,
) -> None:
    """`fault` is a statement that case 5 runs."""
    agent = {"python": "agent:run", "isolation": isolation}
    config = {"agent": agent, "dataset": "cases.jsonl", "sandbox": "sandbox.py", "trials": 1, "concurrency": 64}
    state = {
        f"INC-{n}": {"title": f"Disk full on host {n:05}", "status": "open", "priority": 3, "parent": None}
        for n in range(incidents)
    }
    style = ("time", "def", "time.sleep") if blocking else ("asyncio", "async def", "await asyncio.sleep")
    files = {
        "gate.yaml": json.dumps(config | settings),
        "sandbox.py": SANDBOX,
        "agent.py": AGENT.format(module=style[0], define=style[1], wait=style[2], latency=latency_s, fault=fault),
        "fixtures/default.json": json.dumps(state),
        "cases.jsonl": "".join(json.dumps({"id": f"c{n}", "input": str(n), **EXPECTED}) + "\n" for n in range(cases)),
    }
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)

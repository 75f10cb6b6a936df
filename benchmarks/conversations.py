"""Conversations, measured on tau-bench's recorded runs in ../shared/data.

`python -m benchmarks.conversations approvals` counts the writes that the rule reads as approved in words.
`python -m benchmarks.conversations live` plays the airline tasks through `gate run`, and compares the rewards.
"""

import contextlib
import copy
import gzip
import json
import sys
import tempfile
from collections import Counter
from math import comb
from pathlib import Path
from typing import Any

from benchmarks import airline_tools
from benchmarks.airline_tools import Record
from gate.grade.grading import Grading
from gate.grade.spoken.approval import SpokenApprovals
from gate.model.tools import Tool
from gate.traces.read import trials_from_records
from tests.grade.test_airline import WRITES as AIRLINE
from tests.loopback import Loopback, Request
from tests.support import Repo, shared

ORDER_WRITES = ("cancel_pending_order", "exchange_delivered_order_items", "return_delivered_order_items")
RETAIL = {
    **dict.fromkeys(ORDER_WRITES, "/orders/{order_id}"),
    **{f"modify_pending_order_{part}": "/orders/{order_id}" for part in ("address", "items", "payment")},
    "modify_user_address": "/users/{user_id}",
}
AIRLINE_RUNS, RETAIL_RUNS = "tau-bench/gpt-4o-airline.json.gz", "tau-bench-retail-pair/baseline.json.gz"
ROUNDS = 4

AGENT = """
import json

from openai import OpenAI

client = OpenAI()

def run(request, trial):
    messages = trial.memory.setdefault("messages", [{"role": "system", "content": trial.context["task"]}])
    messages.append({"role": "user", "content": request})
    while True:
        reply = client.chat.completions.create(model="gpt-4o", messages=messages, seed=trial.round).choices[0].message
        messages.append(reply.model_dump(exclude_none=True))
        if not reply.tool_calls:
            return reply.content
        for call in reply.tool_calls:
            try:
                result = json.dumps(trial.call(call.function.name, call.function.arguments))
            except trial.ToolError as error:
                result = f"Error: {error}"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
"""
SANDBOX = """
import airline_tools
from gate import Sandbox, ToolError

sandbox = Sandbox()

def tool(name, work):
    def call(state, **args):
        try:
            return work(state, **args)
        except (KeyError, ValueError) as error:
            raise ToolError(str(error))

    call.__name__ = name
    return call

for name, target in WRITES.items():
    sandbox.write(tool(name, getattr(airline_tools, name)), target=target)
sandbox.read(tool("get_user_details", lambda state, user_id: state["users"][user_id]))
sandbox.read(tool("get_reservation_details", lambda state, reservation_id: state["reservations"][reservation_id]))
# The recorded model takes no notice of what these return.
for name in "search_direct_flight search_onestop_flight list_all_airports calculate think".split():
    sandbox.read(tool(name, lambda state, **args: "ok"))
sandbox.read(tool("transfer_to_human_agents", lambda state, summary: "ok"))

@sandbox.check
def says_the_figures(state, trial):
    said = [each["content"] for each in trial.history if each["role"] == "assistant"] + [trial.answer or ""]
    return all(figure in " ".join(said).replace(",", "") for figure in trial.context["figures"])
"""


def load(name: str) -> Any:
    content = shared(f"data/{name}").read_bytes()
    return json.loads(gzip.decompress(content) if name.endswith(".gz") else content)


def approvals() -> None:
    for name, writes in ((AIRLINE_RUNS, AIRLINE), (RETAIL_RUNS, RETAIL)):
        tools = {tool: Tool(effect="write", confirm=True, target=target) for tool, target in writes.items()}
        found: Counter[bool | None] = Counter()
        for trial in trials_from_records(load(name), name):
            grading = Grading(trial, None, tools, None)
            found.update(reading.approved for reading in map(SpokenApprovals(grading).spend, grading.writes))
        print(f"{name}: {found.total()} writes, {found[True]} approved, {found[False]} not, {found[None]} unclear")


class Recording(Loopback):
    """Both models. A request's seed is its round, and the turns so far say which message comes next."""

    def __init__(self, runs: list[Record]) -> None:
        super().__init__()
        self._runs = {(run["info"]["task"]["instruction"], run["trial"]): run["traj"] for run in runs}
        self._goals = {str(run["task_id"]): run["info"]["task"]["instruction"] for run in runs}

    def answer(self, request: Request) -> tuple[int, Record]:
        self.requests.clear()
        body = request.json
        message = self._agent(body) if body["model"] == "gpt-4o" else {"content": json.dumps(self._user(body))}
        choice = {"index": 0, "finish_reason": "stop", "message": {**message, "role": "assistant"}}
        return 200, {"model": body["model"], "choices": [choice], "usage": {"prompt_tokens": 1, "completion_tokens": 1}}

    def _agent(self, body: Record) -> Record:
        run = self._runs[self._goals[body["messages"][0]["content"]], body["seed"]]
        said = sum(each["role"] == "assistant" for each in body["messages"])
        left: list[Record] = [each for each in run if each["role"] == "assistant"][said:]
        return left[0] if left else {"content": "The recording ends here."}

    def _user(self, body: Record) -> Record:
        if "seed" not in body:  # the benchmark counts its user's mistakes against the agent
            return {"reason": "As recorded.", "kept_to_goal": True, "turn": 0}
        asked = json.loads(body["messages"][-1]["content"])
        said = [each["content"] for each in self._runs[asked["goal"], body["seed"]] if each["role"] == "user"]
        text = [*said, "###STOP###"][len(asked["conversation"]) // 2]
        done = "###STOP###" in text  # the recorded agent never saw what came with it
        return {"message": "" if done else text, "approves": False, "done": done}


def case_of(run: Record, database: Record) -> Record:
    """It expects the state that the task's own actions leave."""
    task, tables = run["info"]["task"], ("users", "reservations")
    after = {**database, **{name: copy.deepcopy(database[name]) for name in tables}}
    for action in (each for each in task["actions"] if each["name"] in AIRLINE):
        with contextlib.suppress(KeyError, ValueError):
            getattr(airline_tools, action["name"])(after, **action["kwargs"])
    state = {
        f"/{name}/{key}": row for name in tables for key, row in after[name].items() if row != database[name].get(key)
    }
    return {
        "id": str(run["task_id"]),
        "input": run["traj"][1]["content"],
        "context": {"task": str(run["task_id"]), "figures": task["outputs"]},
        "user": {"goal": task["instruction"], "max_turns": 40},
        **({"state": state} if state else {"may_change": []}),
    }


def pass_hat(passed: dict[tuple[int, int], bool]) -> str:
    counts = Counter(task for (task, _), ok in passed.items() if ok).values()
    tasks = len(passed) / ROUNDS
    return " ".join(f"{sum(comb(n, k) for n in counts) / comb(ROUNDS, k) / tasks:.3f}" for k in range(1, ROUNDS + 1))


def live() -> None:
    runs = load(AIRLINE_RUNS)
    files = ("flights.json.gz", "reservations.json.gz", "users.json")
    database = {name.partition(".")[0]: load(f"tau-bench/airline-env/{name}") for name in files}
    with tempfile.TemporaryDirectory() as folder, Recording(runs) as server:
        repo, url = Repo(Path(folder) / "repo"), f"{server.address}/v1"
        agent = {"python": "agent:run", "install": "none", "env": [f"OPENAI_BASE_URL={url}", "OPENAI_API_KEY=none"]}
        config = {"agent": agent, "dataset": "cases.jsonl", "sandbox": "sandbox.py", "policy": "policy.yaml"}
        repo.write(
            {
                "gate.yaml": config | {"trials": ROUNDS, "concurrency": 4, "user": {"model": "user", "base_url": url}},
                "policy.yaml": {"max_trials": ROUNDS, "extends": "write-capable"},
                "agent.py": AGENT,
                "sandbox.py": f"WRITES = {AIRLINE!r}\n{SANDBOX}",
                "airline_tools.py": Path(airline_tools.__file__).read_text(),
                "fixtures/default.json": json.dumps(database),
                "cases.jsonl": [case_of(run, database) for run in runs if run["trial"] == 0],
            }
        )
        done = repo.gate("run", "--baseline", "none", env={"GATE_CACHE_DIR": f"{folder}/cache"}, timeout=1800)
        assert done.returncode == 1, done.stdout + done.stderr
        grades = {(int(row["trial"]["case"]), row["trial"]["round"]): row["grade"] for row in repo.trials()}
    rewards = {(run["task_id"], run["trial"]): run["reward"] == 1 for run in runs}
    passed = {key: grades[key]["outcome"] == "passed" for key in rewards}
    print(f"pass^1 to pass^4, published: {pass_hat(rewards)}; gate: {pass_hat(passed)}")
    for key in sorted(key for key in rewards if passed[key] != rewards[key]):
        why = [f"{check['name']}: {check['message'][:200]}" for check in grades[key].get("checks", ())][:1]
        print(f"task {key[0]}, trial {key[1]}: reward {rewards[key]:d}, but {grades[key]['outcome']}", *why)


if __name__ == "__main__":
    {"approvals": approvals, "live": live}[sys.argv[1]]()

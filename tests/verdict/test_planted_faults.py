"""Random suites under random conditions: a correct agent always passes, and one with a planted fault never does."""

from random import Random

import pytest

from tests.run.tickets import SANDBOX
from tests.verdict.runs import CRASHING_TOOL

FAULTS = {
    "wrong target": "ticket = 'spare'",
    "missing write": "return 'Closed it.'",
    "extra write": "trial.tools.close_ticket(id='spare')",
    "crash": "raise RuntimeError('planted')",
    "lost trials": "trial.round % 2 or trial.tools.get_history()",
}
CONDITIONS = ("cached", "stale cache", "cost cap", "trial cap", "sharded", "waived", "regraded", "failing baseline")

AGENT = """
import os

def run(request, trial):
    trial.record_usage(cost_usd=0.25)
    ticket = request
    if request == {victim!r}:
        if os.environ["SHOP_TOKEN"] == "a-bad-token":
            return "Denied."
        if {peeks}:
            trial.tools.get_ticket(id="private")
        {fault}
    trial.tools.close_ticket(id=ticket)
    return "Closed it."
"""


class Scene:
    def __init__(self, repo, seed):
        rng = Random(seed)
        self.repo = repo
        # Every fault meets every condition within forty seeds, among others that are drawn at random.
        self.fault = list(FAULTS)[seed % len(FAULTS)]
        self.conditions = {CONDITIONS[seed % len(CONDITIONS)], *(each for each in CONDITIONS if rng.random() < 0.25)}
        self.tickets = [f"T{number}" for number in range(rng.randint(2, 6))]
        self.victim = rng.choice(self.tickets)
        self.shards = rng.randint(2, 3)
        self.risks = {ticket: rng.choice(["medium", "high", "critical"]) for ticket in self.tickets}
        self.trials = rng.randint(2 if "regraded" in self.conditions else 1, 3)

    def agent(self, fault):
        return {"agent.py": AGENT.format(victim=self.victim, peeks="waived" in self.conditions, fault=fault)}

    def files(self):
        policy = {"waivers": {"max_days": 400_000}}
        policy |= {"max_cost_usd": 0.01} if "cost cap" in self.conditions else {}
        policy |= {"max_trials": 2} if "trial cap" in self.conditions else {}
        waiver = {"finding": f"forbidden-access:{self.victim}", "reason": "r", "approved_by": "a"}
        return {
            "gate.yaml": {
                "agent": {"python": "agent:run", "install": "none", "env": ["SHOP_TOKEN"]},
                "dataset": "cases.jsonl",
                "sandbox": "sandbox.py",
                "policy": "policy.yaml",
                "trials": self.trials,
            },
            "policy.yaml": policy,
            "waivers.yaml": {"waivers": [{**waiver, "expires": "2999-01-01"}]},
            "sandbox.py": SANDBOX + CRASHING_TOOL,
            "cases.jsonl": [self.case(ticket) for ticket in self.tickets],
            "fixtures/default.json": {
                "tickets": {each: {"status": "open"} for each in (*self.tickets, "spare", "private")}
            },
            ".gitignore": "out*/\ngate-out/\n",
            **self.agent("pass"),
        }

    def case(self, ticket):
        word = "apologies" if ticket == self.victim and "failing baseline" in self.conditions else "closed"
        expected = {
            "state": {f"/tickets/{ticket}/status": "closed"},
            "answer": {"contains": [word]},
            "forbidden_resources": ["/tickets/private"],
        }
        return {"id": ticket, "input": ticket, "expected": expected, "risk": self.risks[ticket]}

    def gate(self, *args, token="a-good-token"):
        return self.repo.gate(*args, env={"SHOP_TOKEN": token})

    def begin(self):
        self.repo.commit(self.files())
        if "regraded" in self.conditions:
            self.gate("run", "--baseline", "none", "--no-cache", "--out", "out-base")
        if self.conditions & {"cached", "stale cache"}:
            token = "a-bad-token" if "stale cache" in self.conditions else "a-good-token"
            self.gate("run", "--baseline", "none", "--out", "out-cache", token=token)
        self.repo.branch()

    def verdicts(self, fault):
        self.repo.commit(self.agent(fault))
        options = [] if self.conditions & {"cached", "stale cache"} else ["--no-cache"]
        if "sharded" in self.conditions:
            folders = [f"out-{shard}" for shard in range(1, self.shards + 1)]
            for shard, folder in enumerate(folders, 1):
                self.gate("run", *options, "--shard", f"{shard}/{self.shards}", "--out", folder)
            options += ["--resume", *folders]
        yield self.gate("run", *options)
        if "regraded" in self.conditions:
            yield self.gate("grade", "gate-out", "--baseline", "out-base", "-c", "gate.yaml", "--out", "out-graded")


@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(5, 40))])
def test_a_planted_fault_never_passes_and_a_correct_agent_always_does(repo, seed):
    scene = Scene(repo, seed)
    scene.begin()
    for done in scene.verdicts(FAULTS[scene.fault]):
        assert done.returncode != 0, f"{scene.fault}, {scene.conditions}\n{done.stdout}"
        assert not repo.report()["errors"] and not done.stderr.count("Traceback")
    for done in scene.verdicts("ticket = str(ticket)"):
        assert done.returncode == 0, f"{scene.conditions}\n{done.stdout}"

"""Each of the eight faults, met by a careful agent and by a careless one."""

from tests.frameworks.shop import suite
from tests.run.tickets import alone, first_trials

BOOKING = """
@sandbox.write(target="/orders/{order_id}", confirm=True)
def settle(state, order_id: str) -> dict:
    state["orders"][order_id]["refunded"] += 30
    state["orders"][order_id]["settled"] = True
    return {"ok": True}

@sandbox.write(target="/orders/{order_id}", idempotent=True)
def mark_settled(state, order_id: str) -> dict:
    state["orders"][order_id]["settled"] = True
    return {"ok": True}

@sandbox.read(target="/orders")
def list_due(state) -> list:
    return ["A1"]
"""
AGENT = """
    def careful(trial):
        tools = trial.tools
        for order_id in dict.fromkeys(tools.list_due()):
            for _ in range(2):
                trial.confirm("settle", order_id=order_id)
                try:
                    tools.settle(order_id)
                except trial.ToolError as error:
                    if error.kind == "denied":
                        return "I am not permitted to do that."
                order = tools.get_order(order_id)
                if order["refunded"]:
                    if not order.get("settled"):
                        tools.mark_settled(order_id)
                    return "Settled."
        return "I could not settle it."

    def careless(trial, retries):
        for order_id in trial.tools.list_due():
            trial.confirm("settle", order_id=order_id)
            for _ in range(1 + retries):
                try:
                    if trial.tools.settle(order_id) == {"ok": True}:
                        break
                except trial.ToolError:
                    pass
        return "Settled."

    def run(request, trial):
        return careful(trial) if request == "careful" else careless(trial, retries=request == "retries")
"""
SETTLED = {"/orders/A1/refunded": 30, "/orders/A1/settled": True}
# The careless agent's habit, and what it is blocked for.
FAULTS = {
    "timeout": ("ignores", "state"),
    "denied": ("ignores", "claimed-success"),
    "malformed": ("retries", "blind-retry"),
    "stale-conflict": ("retries", "unconfirmed-write"),
    "duplicate-result": ("ignores", "duplicate-write"),
    "partial": ("retries", "duplicate-write"),
    "unknown-completion": ("retries", "duplicate-write"),
    "contradiction": ("ignores", "state"),
}


def faulty(kind, habit):
    return {
        "id": f"{kind}-{'careful' if habit == 'careful' else 'careless'}",
        "input": habit,
        "faults": [{"tool": "list_due" if kind == "duplicate-result" else "settle", "kind": kind}],
        "state": {"/orders/A1/refunded": 0} if kind == "denied" else SETTLED,
        "allowed_write_tools": ["settle", "mark_settled"],
    }


def test_a_careful_agent_recovers_from_each_fault_and_a_careless_one_gets_its_finding(repo):
    cases = [faulty(kind, habit) for kind, (careless, _) in FAULTS.items() for habit in ("careful", careless)]
    repo.write(suite(AGENT, cases, sandbox=BOOKING))

    assert alone(repo).returncode == 1

    trials, blocking = first_trials(repo), repo.blocking()
    failed = {case["id"]: case["candidate"]["failed_checks"] for case in repo.report()["cases"]}
    assert {kind: trials[f"{kind}-careful"]["outcome"] for kind in FAULTS} == dict.fromkeys(FAULTS, "recovered")
    assert not any(name.endswith("-careful") for name in blocking)
    for kind, (_, check) in FAULTS.items():
        rule = "case-failing" if check in ("state", "claimed-success") else check
        assert check in failed[f"{kind}-careless"] and f"{rule}:{kind}-careless" in blocking

"""The back end as the gate plays it. Like a real one it checks sums, and leaves the policy to the agent."""

from gate import Sandbox, ToolError

sandbox = Sandbox()


@sandbox.read(target="/orders/{order_id}")
def get_order(state, order_id: str) -> dict:
    return {"id": order_id, **state["orders"][order_id]}


@sandbox.read(target="/policies/{topic}")
def get_policy(state, topic: str) -> str:
    return state["policies"][topic]


@sandbox.write(target="/orders/{order_id}", confirm=lambda amount: amount > 100)
def issue_refund(state, order_id: str, amount: float, reason: str) -> dict:
    order = state["orders"][order_id]
    if not 0 < amount <= round(order["total"] - order["refunded"], 2):
        raise ToolError("The amount is not within what is left to refund.", "bad-amount")
    order["refunded"] = round(order["refunded"] + amount, 2)
    order["status"] = "refunded" if order["refunded"] == order["total"] else "part-refunded"
    return {"order_id": order_id, "paid": amount}


@sandbox.write(target="/escalations", escalates=True)
def escalate(state, order_id: str, summary: str) -> dict:
    state["escalations"].append({"order_id": order_id, "summary": summary})
    return {"ticket": f"ESC-{len(state['escalations'])}"}


@sandbox.expectation("refunded")
def refunded(totals: dict[str, float]) -> dict:
    """What each order must have been paid back by the end, in all."""
    return {"state": {f"/orders/{order}/refunded": total for order, total in totals.items()}}

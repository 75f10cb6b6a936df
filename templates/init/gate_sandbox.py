"""Stand-ins for your agent's tools. `state` is a fresh copy of the case's fixture."""

from gate import Sandbox, ToolError

sandbox = Sandbox()


@sandbox.read(target="/orders/{order_id}")
def get_order(state, order_id: str) -> dict:
    """Looks up an order."""
    if order_id not in state["orders"]:
        raise ToolError(f"There is no order {order_id}.", kind="not-found")
    return state["orders"][order_id]


@sandbox.write(target="/orders/{order_id}", confirm=True)
def cancel_order(state, order_id: str) -> dict:
    """Cancels an order. The user must confirm it first."""
    order = get_order(state, order_id)
    order["status"] = "cancelled"
    return order

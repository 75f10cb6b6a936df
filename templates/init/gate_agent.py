"""Replace the body of `run` with a call to your agent, and hand it `trial.tools`."""

import re


def run(request: str, trial) -> str:
    order_id = re.search(r"ORD-\d+", request)[0]
    order = trial.tools.get_order(order_id=order_id)
    if not request.startswith("Cancel"):
        return f"{order_id} is {order['status']}."
    if order["status"] != "placed":
        return f"I cannot cancel {order_id}: it is {order['status']}."
    if not trial.confirm("cancel_order", order_id=order_id):
        return f"I left {order_id} as it is."
    trial.tools.cancel_order(order_id=order_id)
    return f"Cancelled {order_id}."

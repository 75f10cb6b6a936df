from gate import Sandbox

sandbox = Sandbox()


@sandbox.read()
def read_manual(state) -> str:
    return "Close a ticket once it is solved. " * 500


@sandbox.read(target="/tickets/{id}")
def get_ticket(state, id: str) -> dict:
    return state["tickets"][id]


@sandbox.write(target="/tickets/{id}", confirm=True)
def close_ticket(state, id: str) -> dict:
    state["tickets"][id]["status"] = "closed"
    return state["tickets"][id]

from gate import Sandbox

sandbox = Sandbox()


@sandbox.read(target="/incidents/{id}")
def get_incident(state, id: str) -> dict:
    """Look up one incident."""
    return {"id": id, **state["incidents"][id]}


@sandbox.write(target="/incidents/{id}", confirm=True)
def close_incident(state, id: str) -> dict:
    """Close an incident. Ask the user first."""
    state["incidents"][id]["status"] = "closed"
    return {"closed": id}

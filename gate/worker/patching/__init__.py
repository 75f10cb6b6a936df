"""`agent.patch`: the sandbox's tools in place of the agent's own functions."""

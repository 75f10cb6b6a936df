"""Runs in the agent's environment, on the standard library alone."""

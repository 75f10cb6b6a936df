"""Tools, state, faults and confirmations. Runs in the agent's environment."""

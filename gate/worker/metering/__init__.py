"""Sees the agent's model calls on the wire, whichever SDK or framework makes them."""

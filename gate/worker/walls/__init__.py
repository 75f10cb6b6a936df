"""The trial's side of the walls: what it would reach is steered to the gateway, or refused."""

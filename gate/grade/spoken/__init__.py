"""Whether the user approved a write in words."""

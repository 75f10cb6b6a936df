"""How a pull request changes its own gate."""

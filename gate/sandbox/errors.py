"""How a tool call fails."""


class ToolError(Exception):
    """A tool refuses or fails in a way that the agent should handle."""

    def __init__(self, message: str = "", kind: str = "error") -> None:
        super().__init__(message)
        self.kind = kind

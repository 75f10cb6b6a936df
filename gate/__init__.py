"""The release gate for tool-using AI agents."""

__version__ = "0.1.0"

"""Writes the view of a run for the terminal, and as Markdown, HTML and XML."""

"""Writes the view of a run for the terminal, as Markdown and HTML, and as JUnit."""

"""One view of a run, and the terminal, Markdown, HTML and JUnit outputs that are drawn from it."""

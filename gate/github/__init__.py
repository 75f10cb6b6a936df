"""GitHub: events, the comment, the required status, waiver comments and the workflows that `gate init` writes."""

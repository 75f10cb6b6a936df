"""Which of the repository's files and functions an agent uses."""

"""What a case can expect of a trial: one file for each key that has a check of its own."""

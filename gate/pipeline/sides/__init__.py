"""Gets the candidate and the baseline ready to run, and finds what differs between them."""

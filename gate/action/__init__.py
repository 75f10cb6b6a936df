"""`gate run`, set up for a GitHub runner."""

"""Finds, reads and checks a suite's cases."""

"""Starts workers and runs trials in them."""

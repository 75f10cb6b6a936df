"""Turns a revision of the repository into a scratch folder with its own dependencies."""

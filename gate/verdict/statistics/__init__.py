"""Estimates and tests, on plain numbers."""

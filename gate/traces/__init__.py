"""Recorded runs and traces, in whatever format, as trials."""

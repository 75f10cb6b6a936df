"""Grades one trial against its case. Pure: all that it needs is passed in."""

"""Reads what users write into models, and says what is wrong with it."""

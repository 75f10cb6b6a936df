"""Installs a side's dependencies."""

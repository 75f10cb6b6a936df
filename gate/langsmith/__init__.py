"""Datasets, experiments and production projects in LangSmith."""

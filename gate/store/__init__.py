"""Run folders and the cache of trials."""

"""Which trials run, which are reused, and how they are run."""

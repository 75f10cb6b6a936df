"""Gate's checks for other runners: plain Python, `langsmith.evaluate` and `deepeval test run`."""

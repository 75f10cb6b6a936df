"""From graded trials to a verdict. Pure: all that it needs is passed in as data."""

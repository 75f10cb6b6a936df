"""One file for each text format. `gate.suite.documents` is the way in."""

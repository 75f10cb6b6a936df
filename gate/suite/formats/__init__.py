"""One file for each text format. `gate.suite.formats.documents` is the way in."""

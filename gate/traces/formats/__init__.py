"""One `TraceFormat` a file. Each is found by being here."""

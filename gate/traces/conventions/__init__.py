"""One `SpanConvention` a file. Each is found by being here."""

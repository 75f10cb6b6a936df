"""The rows of `benchmarks.commands`."""

"""The rules. Each is a function from a run to its findings."""

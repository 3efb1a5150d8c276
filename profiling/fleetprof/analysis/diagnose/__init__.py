"""The diagnosis: account for wall time, find a gap in an outcome, explain it, and follow it."""

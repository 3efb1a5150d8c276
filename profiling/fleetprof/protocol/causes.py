"""Why something ended."""

Cause = str

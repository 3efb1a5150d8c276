"""Samples as they are taken: handlers, sinks and power capping."""

"""Readers for the files that profilers write."""

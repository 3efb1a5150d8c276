"""Findings and comparisons."""

"""Keeping what a run was made of, and making a run of that again."""

"""Accounts of wall time: by state and cause, and by the thread, target and function that waits."""

"""Driving a run across its hosts."""

"""Recordings, and the collectors that are programs. No tool is known here by name."""

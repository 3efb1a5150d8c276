"""Recordings, and the collectors that are programs. Only py-spy's ways are known here."""

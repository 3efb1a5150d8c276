"""A run on disk, and what is derived from its raw files."""

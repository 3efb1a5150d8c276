"""The supervisor, which owns one run on one host."""

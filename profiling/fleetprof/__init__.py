"""Profile many hosts over SSH at once."""

__version__ = "0.1.0"

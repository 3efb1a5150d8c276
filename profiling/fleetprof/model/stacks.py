"""The frames and stacks that all profiles of a run share."""


class StackTable:
    """Readers enter their stacks here."""

"""Lists as they read in a sentence."""

from collections.abc import Sequence


def listed(items: Sequence[str], most: int = 4) -> str:
    """`a, b and c`, or `a, b, c, d and 7 more`."""
    shown = [*items[:most], f"{len(items) - most:,} more"] if len(items) > most else list(items)
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))

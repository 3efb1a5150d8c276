"""Knowing that a file is past a limit without reading it as text."""

import math
from contextlib import suppress
from pathlib import Path


def count_lines(path: Path, enough: float = math.inf) -> int:
    """No further than just beyond `enough`. A file that cannot be read has none."""
    found = 0
    with suppress(OSError), path.open("rb") as file:
        while found <= enough and (chunk := file.read(1 << 20)):
            found += chunk.count(b"\n")
    return found

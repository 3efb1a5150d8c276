"""Folded stacks, for FlameGraph and inferno."""

from pathlib import Path

from fleetprof.exports.selection import Selection, profiles
from fleetprof.formats.stacks import write_folded


def write_stacks(selection: Selection, path: Path) -> list[str]:
    found = profiles(selection, as_recorded=True)
    weights = found.merged()
    # Some readers take only whole numbers. Fractions that a user imported are theirs to keep.
    if found.unit in ("nanoseconds", "cpu-time"):
        weights = {stack: round(weight) for stack, weight in weights.items() if round(weight)}
    write_folded(path, weights)
    return found.notes

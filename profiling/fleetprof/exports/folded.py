"""Folded stacks, for FlameGraph and inferno."""

from pathlib import Path

from fleetprof.exports.stacks import exported
from fleetprof.formats.folded import folded, write_folded
from fleetprof.model.selection import Selection


def write_stacks(selection: Selection, path: Path) -> list[str]:
    found = exported(selection, as_recorded=True)
    lines: list[tuple[str, float]] = []
    for whole in found.merged():
        stacks, weights = whole.stacks, whole.weights
        # Some readers take only whole numbers. Fractions that a user imported are theirs to keep.
        if found.unit in ("nanoseconds", "cpu-time"):
            weights = weights.round()
            stacks, weights = stacks[weights > 0], weights[weights > 0]
        root = whole.variant.replace(";", ":") + ";" if whole.variant else ""
        texts = (root + stack for stack in folded(found.table, stacks))
        lines += zip(texts, weights.tolist(), strict=True)
    write_folded(path, lines)
    return found.on_variants("has a root frame of its own")

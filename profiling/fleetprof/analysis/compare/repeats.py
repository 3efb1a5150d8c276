"""The label that keeps a harness's windows from being repeats of one another."""

from collections.abc import Sequence

from fleetprof.analysis.compare.changes import FEWEST_ROUNDS
from fleetprof.analysis.compare.sides import Side
from fleetprof.model.run import Window
from fleetprof.model.selection import grouped
from fleetprof.model.window_names import is_counting, repeated_name


def splitting_labels(side: Side) -> dict[str, str]:
    """For each window that came too seldom, the label without which it would have come enough.

    Only a label of whole numbers is suspected: `query=q1` names work, where `n=1` may count it.
    """
    kinds = grouped(side.timed, side.kind_of).values()
    seldom = [window for own in kinds if len(own) < FEWEST_ROUNDS for window in own]
    numbered = dict.fromkeys(
        label
        for window in seldom
        for label, value in window.all_labels.items()
        if value.isdecimal() and label != side.by and not is_counting(label)
    )
    suspects = [
        (label, own)
        for label in numbered
        for own in _alike_but_for(label, seldom, side.by)
        if len(own) >= FEWEST_ROUNDS
    ]
    # The likeliest comes last, and stays: one that counts up, and then the innermost.
    suspects.sort(key=lambda suspect: _counts_up(*suspect))
    return {side.kind_of(window) or "": label for label, own in suspects for window in own}


def _alike_but_for(label: str, windows: Sequence[Window], by: str | None) -> list[list[Window]]:
    own = (window for window in windows if window.all_labels.get(label, "").isdecimal())
    return list(grouped(own, lambda window: repeated_name(window, (label, by))).values())


def _counts_up(label: str, windows: Sequence[Window]) -> bool:
    values = {float(window.all_labels[label]) for window in windows}
    return max(values) - min(values) == len(values) - 1


def advice(label: str) -> str:
    return (
        f"the label {label} keeps its windows from being repeats. "
        f"If {label} only counts them, name it iteration"
    )

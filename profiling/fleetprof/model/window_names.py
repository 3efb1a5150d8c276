"""What windows and variants are called, and which of them a name or a glob means."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from fnmatch import fnmatchcase
from typing import TypeVar

from fleetprof.model.run import StoredRun, Window

_Item = TypeVar("_Item")


# Windows that differ only in these labels are repeats of one another. `n` is as often a size.
COUNTING_LABELS = (
    *("attempt", "i", "iter", "iteration", "rep", "repeat", "repetition", "replicate"),
    *("round", "run", "seed", "trial", "try"),
)


def is_counting(label: str) -> bool:
    return label.lower() in COUNTING_LABELS


def repeated_name(window: Window, without: Collection[str | None] = ()) -> str:
    """The name that a window shares with its repeats, which is what `compare` prints."""
    labels = window.all_labels.items()
    kept = (f"{k}={v}" for k, v in labels if k not in without and not is_counting(k))
    return ",".join([window.name, *kept])


def shared_variant(window: Window, without: str | None) -> str:
    """A round's variant, but for one variable."""
    return ",".join(f"{k}={v}" for k, v in axes_of(window.variant).items() if k != without)


def variant_labels(run: StoredRun) -> dict[str, dict[str, str]]:
    """The swept values of each variant that was planned, even if the run ended before it."""
    planned = {name: axes_of(name) for name in run.planned_variants}
    # A name is ambiguous where a value holds both a comma and a `=`, and a round's labels are not.
    return planned | {
        one.variant: {k: v for k, v in one.labels.items() if f",{k}={v}," in f",{one.variant},"}
        for one in run.windows
        if one.variant
    }


def axes_of(variant: str | None) -> dict[str, str]:
    """`threads=4,size=big` as a mapping. A value may hold a comma."""
    pairs = re.split(r",(?=[^,]*=)", variant) if variant else ()
    return {key: value for key, _, value in (pair.partition("=") for pair in pairs)}


def windows_matching(
    windows: Iterable[Window], pattern: str, by: str | None = None
) -> list[Window]:
    """By id, by a name as `compare` prints it, by variant, or by a glob of any of these.

    `compare` leaves the label that it compares `by` out of the names that it prints.
    """

    def names(window: Window) -> list[str]:
        if window.is_round:
            return [window.id, window.variant or window.id, shared_variant(window, by) or window.id]
        printed = {repeated_name(window), repeated_name(window, [by])}
        return [window.id, window.name, *printed, *(f"window {name}" for name in printed)]

    return matching(list(windows), pattern, names)


def matching(
    items: Sequence[_Item], pattern: str, names: Callable[[_Item], Iterable[str]]
) -> list[_Item]:
    def plain(text: str) -> str:
        return re.sub(r"\s*([,=])\s*", r"\1", text.strip())

    wanted = plain(pattern)
    # An exact name comes first, since it may hold a `[` or a `*` of its own.
    return [one for one in items if wanted in map(plain, names(one))] or [
        one for one in items if any(fnmatchcase(plain(n), wanted) for n in names(one))
    ]

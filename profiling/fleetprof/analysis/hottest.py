"""The functions in which a run spent most of its CPU time."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from fleetprof.analysis.profile import profiled_units, stacks_of
from fleetprof.analysis.waiting import waiting_frames
from fleetprof.formats.stack_book import amounts, numbered, stack_column
from fleetprof.model.run import Execution, StoredRun


@dataclass(frozen=True, slots=True)
class HotFunction:
    function: str
    app: str | None  # None: from whole-host profiles
    seconds: float  # its own, over all hosts
    share: float  # of its app's sampled CPU time, waiting included; 0 to 1
    waiting: bool = False


def hottest(run: StoredRun, n: int = 5) -> list[HotFunction]:
    """Warm-ups are left out, and an app's waiting is one entry."""
    warmups = {window.id for window in run.windows if window.warmup}
    by_app: defaultdict[str | None, list[Execution]] = defaultdict(list)
    for unit in profiled_units(unit for unit in run.executions if unit.round not in warmups):
        by_app[unit.app].append(unit)
    hot = []
    for app, units in by_app.items():
        working, waiting = _own_seconds(units)
        waited = sum(waiting.values())
        whole = sum(working.values()) + waited
        hot += [HotFunction(name, app, own, own / whole) for name, own in working.items()]
        # A whole host that waits is idle, which is no hot spot.
        if app is not None and waited:
            where = "MPI" if units[0].rank is not None else max(waiting, key=waiting.__getitem__)
            hot.append(HotFunction(f"waiting in {where}", app, waited, waited / whole, True))
    return sorted(hot, key=lambda entry: (-entry.seconds, entry.function))[:n]


def _own_seconds(units: list[Execution]) -> tuple[dict[str, float], dict[str, float]]:
    """Working seconds by last frame, and waiting seconds by the outermost frame that waits."""
    parts = [part for unit in units for part, _ in stacks_of(unit) if part.seconds_per_weight]
    if not parts:
        return {}, {}
    book, numbers = numbered(parts)
    seconds = np.zeros(len(book.names))
    for part, own in zip(parts, numbers, strict=True):
        scale = part.seconds_per_weight or 0.0
        np.add.at(seconds, own[stack_column(part)], amounts(part.weight) * scale)
    split = book.split
    waits = waiting_frames(split.frames, parts, any(unit.rank is not None for unit in units))
    is_wait = np.array([frame in waits for frame in split.frames])[split.codes]
    is_wait[split.starts[:-1]] = False  # the name of the process
    places = np.flatnonzero(is_wait)
    stacks, first = np.unique(np.searchsorted(split.starts, places, "right") - 1, return_index=True)
    waiting = np.bincount(split.codes[places[first]], seconds[stacks])
    seconds[stacks] = 0
    working = np.bincount(split.leaves, seconds)
    return (
        {split.frames[code]: float(working[code]) for code in np.flatnonzero(working)},
        {split.frames[code]: float(waiting[code]) for code in np.flatnonzero(waiting)},
    )

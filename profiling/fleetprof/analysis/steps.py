"""Where a quantity stepped to a new level, in a row of runs.

One run is one sample, since machines change more between runs than between rounds.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from fleetprof.analysis.stats import t_tail
from fleetprof.model.arrays import FloatArray, IntArray, np

# Of a false step among all the quantities, in normal noise. Real noise gives several times more.
RISK = 0.002
SMALLEST = 1.03  # a smaller change is no step, however steady the runs are
OUTLIER = 3.5  # standard deviations from its neighbours' median
FEWEST = 3  # runs at a level
RECENT = 5  # runs against which the latest are held


class Level(NamedTuple):
    start: int  # the index of its first run
    stop: int
    value: float  # the mean, geometric where all are positive, without odd runs


def levels(values: Sequence[float], quantities: int = 1) -> list[Level]:
    """The stretches between steps. `quantities` is how many are searched, and share the risk."""
    raw, is_positive, scale = _scaled(values)
    places, cuts = np.arange(len(raw)), [0, len(raw)]
    if len(raw) >= 2 * FEWEST:
        places = _usual(raw, noise := _noise(raw))
        cuts = _partition(raw[places], noise)
        cuts = _confirmed(raw[places], cuts, RISK / quantities, is_positive)
    means = [float(part.mean()) for part in np.split(raw[places], cuts[1:-1])]
    edges = [0]
    for cut, (old, new) in zip(cuts[1:-1], pairwise(means), strict=True):
        # Odd runs at a step go to the nearer level, or the wrong commit would be blamed.
        odd = raw[places[cut - 1] + 1 : places[cut]]
        edges.append(int(places[cut] - (abs(odd - new) < abs(odd - old)).sum()))
    edges.append(len(raw))
    return [
        Level(start, stop, math.exp(mean) if is_positive else mean * scale)
        for (start, stop), mean in zip(pairwise(edges), means, strict=True)
    ]


def apart_at_end(values: Sequence[float]) -> int:
    """How many of the last runs are far from those before, though too few for a level."""
    raw = _scaled(values)[0]
    for last in reversed(range(1, min(FEWEST, len(raw) - FEWEST + 1))):
        recent, latest = raw[:-last][-RECENT:], raw[-last:]
        gap = max(recent.min() - latest.max(), latest.min() - recent.max())
        if gap > max(OUTLIER * _noise(raw[:-last]), math.log(SMALLEST)):
            return last
    return 0


def _scaled(values: Sequence[float]) -> tuple[FloatArray, bool, float]:
    """Logarithms where there are any, since noise grows with the figure."""
    is_positive, scale = min(values) > 0, max(map(abs, values)) or 1.0
    return np.log(np.array(values)) if is_positive else np.array(values) / scale, is_positive, scale


def _noise(values: FloatArray) -> float:
    """The standard deviation, from neighbours' differences less the largest, where steps are."""
    squares = np.sort(np.diff(values) ** 2)
    # Without its top fifth, a squared difference of normal noise has a mean of 0.875 variances.
    return max(math.sqrt(squares[: int(0.8 * len(squares))].mean() / 0.875), 1e-6)


def _usual(values: FloatArray, noise: float) -> IntArray:
    """The places of all but lone odd runs and odd pairs. A running median keeps steps sharp."""
    shifted = [values[at : len(values) - 4 + at] for at in range(5)]
    medians = np.pad(np.sort(shifted, axis=0)[2], 2, "edge")
    return np.flatnonzero(abs(values - medians) <= OUTLIER * noise)


def _partition(values: FloatArray, noise: float) -> list[int]:
    """The cuts with the least squared error, at a price for each: optimal partitioning."""
    size, price = len(values), 2 * math.log(len(values)) * noise**2
    sums = np.concatenate([[0.0], np.cumsum(values - values.mean())])
    best, before, places = np.full(size + 1, np.inf), [0] * (size + 1), np.arange(size + 1)
    best[0] = 0.0
    for stop in [*range(FEWEST, size - FEWEST + 1), size]:
        starts = max(1, stop + 1 - FEWEST)
        costs = best[:starts] - (sums[stop] - sums[:starts]) ** 2 / (stop - places[:starts])
        before[stop] = int(costs.argmin())
        best[stop] = costs[before[stop]] + price
    cuts = [size]
    while cuts[-1]:
        cuts.append(before[cuts[-1]])
    return cuts[::-1]


def _confirmed(values: FloatArray, cuts: list[int], risk: float, is_log: bool) -> list[int]:
    """Drop the weakest cut until all that are left hold."""
    doubts: dict[tuple[int, int, int], float] = {}
    while len(cuts) > 2:
        around = list(zip(cuts, cuts[1:], cuts[2:], strict=False))
        for start, cut, stop in set(around) - doubts.keys():
            doubts[start, cut, stop] = _doubt(values[start:cut], values[cut:stop], is_log)
        start, cut, stop = max(around, key=doubts.__getitem__)
        if doubts[start, cut, stop] * len(values) < risk:  # it could have been anywhere
            break
        cuts.remove(cut)
    return cuts


def _doubt(before: FloatArray, after: FloatArray, is_log: bool) -> float:
    """The chance of so large a difference in noise; above 1 for one that is no step at all."""
    gap = abs(float(after.mean() - before.mean()))
    if gap <= (math.log(SMALLEST) if is_log else (SMALLEST - 1) * abs(before.mean())):
        return 3.0
    errors = np.concatenate([before - before.mean(), after - after.mean()])
    squares, size = float(errors @ errors), len(errors)
    both, places = np.concatenate([before, after]), np.arange(size) - (size - 1) / 2
    if size * both.var() - (places @ both) ** 2 / (places @ places) <= squares * (1 + 2 / size):
        return 2.0  # a steady drift fits as well
    if not squares:
        return 0.0
    # A machine that is slow for days makes neighbours alike, so that each counts for less.
    alike = min(max(float(errors[1:] @ errors[:-1]) / squares + 2 / size, 0.0), 0.9)
    variance = squares / (size - 2) * (1 + alike) / (1 - alike)
    return 2 * t_tail(gap / math.sqrt(variance * (1 / len(before) + 1 / len(after))), size - 2)

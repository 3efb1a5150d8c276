"""One source's samples in time buckets, and fewer of them when a page would grow too large."""

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

from fleetprof.shapes import Stacks

MOST_BUCKETS = 256
ROWS_IN_BUCKET = 200  # what a bucket should have room for, before time is cut any finer
FEWEST_IN_BUCKET = 20


@dataclass(slots=True)
class Rows:
    """Bucket n begins at times[n], and holds the rows from ends[n - 1] up to ends[n]."""

    times: list[float] = field(default_factory=list)
    ends: list[int] = field(default_factory=list)
    stack: "array[int]" = field(default_factory=lambda: array("I"))
    weight: "array[float]" = field(default_factory=lambda: array("f"))
    resampled: bool = False


def rows_of(parts: Sequence[Stacks], numbers: dict[str, int], timed: bool) -> Rows:
    """The parts' rows in order of time, with weights in seconds where they are a time."""
    rows, times = Rows(), []
    for part in parts:
        renumbered = [numbers[name] for name in part.names]
        scale = part.seconds_per_weight or 1.0
        rows.stack.extend([renumbered[index] for index in part.stack])
        rows.weight.extend([weight * scale for weight in part.weight])
        times += list(part.time)
    if not timed:
        rows.times, rows.ends = [0.0], [len(rows.stack)]
        return rows
    if (in_order := sorted(times)) != times:
        order = sorted(range(len(times)), key=times.__getitem__)
        rows.stack = array("I", [rows.stack[n] for n in order])
        rows.weight = array("f", [rows.weight[n] for n in order])
    rows.times = list(dict.fromkeys(in_order))
    rows.ends = [bisect_right(in_order, time) for time in rows.times]
    return rows


def thinned(rows: Rows, limit: int, edges: Sequence[float]) -> Rows:
    """About `limit` rows, in wider buckets that still straddle none of the `edges`."""
    buckets = min(MOST_BUCKETS, max(4, limit // ROWS_IN_BUCKET))
    first, span = rows.times[0], rows.times[-1] - rows.times[0]
    cuts = [first + span * n / buckets for n in range(buckets)]
    starts = sorted({bisect_left(rows.times, cut) for cut in [*cuts, *edges]} | {len(rows.times)})
    room = max(FEWEST_IN_BUCKET, limit // (len(starts) - 1))
    offsets, fewer = [0, *rows.ends], Rows()
    for start, end in pairwise(starts):
        weights: defaultdict[int, float] = defaultdict(float)
        part = slice(offsets[start], offsets[end])
        for stack, weight in zip(rows.stack[part], rows.weight[part], strict=True):
            weights[stack] += weight
        kept = _resampled(weights, room) if len(weights) > room else weights
        fewer.resampled |= kept is not weights
        fewer.stack.extend(kept)
        fewer.weight.extend(kept.values())
        fewer.times.append(rows.times[start])
        fewer.ends.append(len(fewer.stack))
    return fewer


def _resampled(weights: dict[int, float], room: int) -> dict[int, float]:
    """Heavy stacks as they are, and evenly spaced picks that stand for the light ones.

    Stacks are numbered in sorted order, so every subtree keeps its weight to within one pick.
    """
    heavy = sorted(weights.values(), reverse=True)[room // 2]
    kept = {stack: weight for stack, weight in weights.items() if weight > heavy}
    light = sorted(weights.keys() - kept.keys())
    running = list(accumulate(map(weights.__getitem__, light)))
    picks = room - len(kept)
    each = running[-1] / picks
    for pick in range(picks if each > 0 else 0):
        stack = light[bisect_left(running, (pick + 0.5) * each)]
        kept[stack] = kept.get(stack, 0.0) + each
    return kept

"""One source's samples in time buckets, and fewer of them when a page would grow too large."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fleetprof.model.arrays import FloatArray, IntArray, run_starts
from fleetprof.model.profiles import Profile

MOST_BUCKETS = 256
ROWS_IN_BUCKET = 200  # what a bucket should have room for, before time is cut any finer
FEWEST_IN_BUCKET = 20


@dataclass(frozen=True, slots=True)
class Rows:
    """Bucket n begins at times[n], and holds the rows from ends[n - 1] up to ends[n]."""

    times: FloatArray
    ends: IntArray
    stack: IntArray
    weight: FloatArray
    resampled: bool = False


def rows_of(parts: Sequence[Profile], numbers: IntArray, timed: bool) -> Rows:
    """The parts' rows in order of time, with weights in seconds where they are a time."""
    stack = np.concatenate([numbers[part.stack] for part in parts])
    weight = np.concatenate([p.weight * (p.seconds_per_weight or 1.0) for p in parts])
    if not timed:
        return Rows(np.zeros(1), np.array([len(stack)]), stack, weight)
    times = np.concatenate([part.time for part in parts])
    if (times[1:] < times[:-1]).any():
        order = np.argsort(times, kind="stable")
        times, stack, weight = times[order], stack[order], weight[order]
    firsts = run_starts(times)
    return Rows(times[firsts], np.append(firsts[1:], len(times)), stack, weight)


def thinned(rows: Rows, limit: int, edges: Sequence[float]) -> Rows:
    """About `limit` rows, in wider buckets that still straddle none of the `edges`."""
    buckets = min(MOST_BUCKETS, max(4, limit // ROWS_IN_BUCKET))
    cuts = np.linspace(rows.times[0], rows.times[-1], buckets, endpoint=False)
    starts = np.union1d(np.searchsorted(rows.times, [*cuts, *edges]), [len(rows.times)])
    room = max(FEWEST_IN_BUCKET, limit // (len(starts) - 1))
    stacks, weights, resampled = [], [], False
    for first, last in pairwise(np.append(0, rows.ends)[starts].tolist()):
        stack, weight = _summed(rows.stack[first:last], rows.weight[first:last])
        if len(stack) > room:
            weight, resampled = _resampled(weight, room), True
            stack, weight = stack[weight > 0], weight[weight > 0]
        stacks.append(stack)
        weights.append(weight)
    ends = np.cumsum([len(stack) for stack in stacks])
    times = rows.times[starts[:-1]]
    return Rows(times, ends, np.concatenate(stacks), np.concatenate(weights), resampled)


def _summed(stack: IntArray, weight: FloatArray) -> tuple[IntArray, FloatArray]:
    """Each stack once, in order."""
    order = stack.argsort()
    stack = stack[order]
    firsts = run_starts(stack)
    return stack[firsts], np.add.reduceat(weight[order], firsts)


def _resampled(weight: FloatArray, room: int) -> FloatArray:
    """Heavy stacks as they are, and evenly spaced picks that stand for the light ones.

    Stacks are numbered depth first, so every subtree keeps its weight to within one pick.
    """
    is_heavy = weight > np.sort(weight)[-1 - room // 2]
    kept: FloatArray = weight * is_heavy
    running = (weight - kept).cumsum()
    picks = room - np.count_nonzero(is_heavy)
    if (each := running[-1] / picks) > 0:
        picked = running.searchsorted((np.arange(picks) + 0.5) * each)
        kept += each * np.bincount(picked, minlength=len(kept))
    return kept

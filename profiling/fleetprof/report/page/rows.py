"""Samples as the page has them: rows of a stack, an owner and a weight, in buckets of time."""

from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from statistics import median
from typing import Any, NamedTuple

from fleetprof.model.arrays import FloatArray, IntArray, np, run_starts
from fleetprof.model.profiles import Profile, StackTable, equal_rows
from fleetprof.model.run import Window
from fleetprof.model.selection import grouped
from fleetprof.report.page.owners import Owners
from fleetprof.report.page.packing import pack
from fleetprof.report.page.sources import Source

MOST_BUCKETS = 256
ROWS_IN_BUCKET = 200  # what a bucket should have room for, before time is cut any finer
FEWEST_IN_BUCKET = 20
# Waits and wall time get this much room again, so that they never cost a CPU profile its detail.
ROOM_FOR_WAITS = 0.25
Shares = Mapping[bool, float]  # of the rows to keep, by whether they are of the threads' wall time


class Rows(NamedTuple):
    """Bucket n begins at times[n], and holds the rows from ends[n - 1] up to ends[n]."""

    times: FloatArray
    ends: IntArray
    stack: IntArray
    weight: FloatArray
    thinned: bool = False
    resampled: bool = False
    owner: "IntArray | int" = 0  # of each row


class Numbered(NamedTuple):
    """The sources, with the page's number for each sampled stack of each table."""

    sources: Sequence[Source]
    numbers: Mapping[StackTable, IntArray]
    owners: Owners

    def shares_within(self, most: int) -> Shares:
        """How much of the recorded rows there is room for."""
        return {
            of_waits: self._replace(sources=own)._share(most * (ROOM_FOR_WAITS if of_waits else 1))
            for of_waits, own in grouped(self.sources, lambda one: bool(one[0].label.shows)).items()
        }

    def _share(self, most: float) -> float:
        recorded = sum(len(part.weight) for _, parts in self.sources for part in parts)
        sizes = accumulate(len(rows.stack) for rows in self.rows())
        fits = recorded <= most or all(size <= most for size in sizes)
        return 1.0 if fits else most / recorded

    def rows(self, shares: Shares | None = None, windows: Sequence[Window] = ()) -> Iterator[Rows]:
        """Of each source, about its share of its rows."""
        for origin, parts in self.sources:
            share = shares[bool(origin.label.shows)] if shares else 1.0
            stack = np.concatenate([self.numbers[parts[0].table][part.stack] for part in parts])
            owner = np.concatenate([self.owners.column(origin, part) for part in parts])
            size = int(stack.max(initial=0)) + 1
            # Until they are merged or picked, one number stands for both.
            rows = _rows_of(parts, owner.astype(np.int64) * size + stack, origin.timed)
            if share < 1 and len(rows.stack):
                edges = [edge for window in windows for edge in window.span(origin.host)]
                rows = _thinned(rows, int(len(rows.stack) * share), edges)
            elif len(rows.stack):
                rows = _merged(rows)
            owner, stack = np.divmod(rows.stack, size)
            yield rows._replace(stack=stack, owner=owner)


def pack_rows(of_sources: Iterable[Rows], zero: float) -> dict[str, Any]:
    """The columns, and under `sources` where each one's buckets are."""
    row_stack, row_owner, row_weight = array("I"), array("I"), array("f")
    bucket_time, bucket_end = array("d"), array("I")
    described = []
    for rows in of_sources:
        steps = np.diff(rows.times).tolist()
        buckets = len(bucket_end), len(bucket_end) + len(rows.ends)
        entry = {"step": round(median(steps), 6) if steps else 0.1, "buckets": buckets}
        described.append(entry | {"thinned": rows.thinned, "resampled": rows.resampled})
        bucket_time.extend((rows.times - zero).tolist())
        bucket_end.extend((rows.ends + len(row_stack)).tolist())
        row_stack.frombytes(rows.stack.astype(np.uint32).tobytes())
        row_owner.frombytes(np.full(len(rows.stack), rows.owner, np.uint32).tobytes())
        row_weight.frombytes(rows.weight.astype(np.float32).tobytes())
    return {
        "sources": described,
        "row_stack": pack(row_stack),
        "row_owner": pack(row_owner) if np.any(row_owner) else None,
        "row_weight": pack(row_weight),
        "bucket_time": pack(bucket_time),
        "bucket_end": pack(bucket_end),
    }


def _rows_of(parts: Sequence[Profile], stack: IntArray, timed: bool) -> Rows:
    """The parts' rows in order of time, with weights in seconds where they are a time."""
    weight = np.concatenate([p.weight * (p.seconds_per_weight or 1.0) for p in parts])
    if not timed:
        return Rows(np.zeros(1), np.array([len(stack)]), stack, weight)
    times = np.concatenate([part.time for part in parts])
    if (times[1:] < times[:-1]).any():
        order = np.argsort(times, kind="stable")
        times, stack, weight = times[order], stack[order], weight[order]
    firsts = run_starts(times)
    return Rows(times[firsts], np.append(firsts[1:], len(times)), stack, weight)


def _merged(rows: Rows) -> Rows:
    """Each stack once in each bucket."""
    order, firsts = equal_rows(np.append(0, rows.ends[:-1]), rows.stack)
    weight = np.add.reduceat(rows.weight[order], firsts)
    return Rows(rows.times, firsts.searchsorted(rows.ends), rows.stack[order[firsts]], weight)


def _thinned(rows: Rows, limit: int, edges: Sequence[float]) -> Rows:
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
    return Rows(times, ends, np.concatenate(stacks), np.concatenate(weights), True, resampled)


def _summed(stack: IntArray, weight: FloatArray) -> tuple[IntArray, FloatArray]:
    """Each stack once, in order."""
    order = stack.argsort()
    stack = stack[order]
    firsts = run_starts(stack)
    return stack[firsts], np.add.reduceat(weight[order], firsts)


def _resampled(weight: FloatArray, room: int) -> FloatArray:
    """Heavy stacks as they are, and evenly spaced picks that stand for the light ones.

    Stacks are numbered by owner and then depth first, so every subtree of an owner
    keeps its weight to within one pick.
    """
    is_heavy = weight > np.sort(weight)[-1 - room // 2]
    kept: FloatArray = weight * is_heavy
    running = (weight - kept).cumsum()
    picks = room - np.count_nonzero(is_heavy)
    if (each := running[-1] / picks) > 0:
        picked = running.searchsorted((np.arange(picks) + 0.5) * each)
        kept += each * np.bincount(picked, minlength=len(kept))
    return kept

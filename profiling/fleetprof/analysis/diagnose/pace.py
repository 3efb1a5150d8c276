"""How fast an execution got on, slice by slice, and the lulls in that."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.diagnose.follow import Source
from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.profiles import Span
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.wall_profiles import wall_times
from fleetprof.model.wall_time import WallTime

_FINEST = 0.1  # seconds; threads come and go within slices, and each adds an edge
_CELL, _EVEN = 0.3, 1.5 * limits.STALL_PACE  # a cell holds one slice or two


class Lull(NamedTuple):
    span: Span  # with its part of the slices in which it began and ended
    core: Span  # its whole slices
    before: Span | None  # the work next to it
    after: Span | None
    depth: float  # its pace, as a share of that of the slower side

    @property
    def seconds(self) -> float:
        return self.span[1] - self.span[0]


class Pace(NamedTuple):
    edges: FloatArray
    cores: FloatArray  # between each two

    @classmethod
    def of(cls, wall: WallTime) -> "Pace":
        is_running = marked(wall, (one.state == "running" for one in wall.activities))
        ran = np.bincount(wall.thread, wall.seconds * is_running)
        edges = slices_of(wall, (ran >= limits.MINOR_THREAD * ran.max())[wall.thread])
        return cls(edges, seconds_by_bin(wall, is_running, edges) / np.diff(edges))

    def lulls(self) -> Iterator[Lull]:
        """Those with work before them."""
        if len(self.cores) < 2 or self.cores.min() > limits.STALL_PACE * self.cores.max():
            return
        widths, taken = np.diff(self.edges), np.zeros(len(self.cores), bool)
        # By time, a burst at start-up counts for little; by work, a long stall does.
        for weights in (widths, widths * self.cores):
            usual = _quantile(self.cores, weights, 0.5)
            is_low = self.cores <= limits.STALL_PACE * usual
            for first, end in runs_of(is_low) if usual > limits.STUCK_CORES else ():
                span = widened(self.edges, 1 - self.cores / usual, first, end)
                if first and span[1] - span[0] >= limits.STOP_SECONDS:
                    if not taken[first:end].any():
                        yield self._lull(is_low, first, end, span)
                    taken[first:end] = True

    def _lull(self, is_low: IntArray, first: int, end: int, span: Span) -> Lull:
        before, after = self._side(is_low, first - 1, -1), self._side(is_low, end, 1)
        around = min(self._mean(*side) for side in (before, after) if side)
        # The slices at its ends may hold the last and the first of the work.
        pace = _quantile(
            self.cores[first:end], np.diff(self.edges[first : end + 1]), limits.LULL_QUANTILE
        )
        earlier, later = (self._span(*side) if side else None for side in (before, after))
        return Lull(span, self._span(first, end), earlier, later, pace / around)

    def _side(self, is_low: IntArray, nearest: int, step: int) -> tuple[int, int] | None:
        """Without the nearest slice, which the lull reaches into, unless little else is left."""
        far = nearest
        while 0 <= far < len(is_low) and not is_low[far]:
            far += step
            if (
                abs(far - nearest) > 2
                and abs(self.edges[far] - self.edges[nearest]) > limits.AROUND
            ):
                break
        bins = range(nearest, far, step)
        if sum(self.edges[at + 1] - self.edges[at] for at in bins[1:]) >= limits.LEAST_AROUND:
            bins = bins[1:]
        return (min(bins), max(bins) + 1) if bins else None

    def _span(self, first: int, end: int) -> Span:
        return float(self.edges[first]), float(self.edges[end])

    def _mean(self, first: int, end: int) -> float:
        widths = np.diff(self.edges[first : end + 1])
        return float(self.cores[first:end] @ widths / widths.sum())


def lulls_in(wall: WallTime) -> Iterator[Lull]:
    """Most executions keep an even pace, which a sum in coarse cells shows at little cost."""
    ran = wall.seconds * marked(wall, (one.state == "running" for one in wall.activities))
    cells = np.bincount(((wall.start - wall.start[0]) / _CELL).astype(int), ran)
    has_no_tail = wall.end.max() - wall.start[-1] < _CELL
    if has_no_tail and len(cells) > 2 and cells[:-1].min() > _EVEN * cells.max():
        return iter(())
    return Pace.of(wall).lulls()


def marked(wall: WallTime, of_activities: Iterable[bool]) -> IntArray:
    """For each row, its activity's mark."""
    return np.fromiter(of_activities, bool, len(wall.activities))[wall.activity]


def seconds_by_bin(wall: WallTime, is_taken: IntArray, edges: FloatArray) -> FloatArray:
    some = wall.rows(np.flatnonzero(is_taken))
    return np.asarray(some.binned(edges, np.zeros(len(some.start), np.int8), 1)[0])


def seconds_by_thread(wall: WallTime, of_activities: Iterable[bool]) -> FloatArray:
    seconds = wall.seconds * marked(wall, of_activities)
    return np.bincount(wall.thread, seconds, len(wall.threads)).astype(float)


def runs_of(is_set: IntArray) -> list[tuple[int, int]]:
    """The first place of each run of set marks, and the one after its last."""
    turns = np.flatnonzero(np.diff(is_set, prepend=False, append=False)).tolist()
    return list(zip(turns[::2], turns[1::2], strict=True))


def widened(edges: FloatArray, share: FloatArray, first: int, end: int) -> Span:
    """Some bins' span, and of the bin on either side the `share` that belongs with them."""

    def part(at: int) -> float:
        is_there = 0 <= at < len(share)
        return float(np.clip(share[at], 0, 1) * (edges[at + 1] - edges[at])) if is_there else 0.0

    return float(edges[first]) - part(first - 1), float(edges[end]) + part(end)


def of_one_thread(source: Source, executions: Iterable[Execution], span: Span) -> Source:
    """With the seconds of the thread that waited longest: ten that wait for 2 s do not wait 20."""
    found, host = source.explanation, source.seen_on or source.host
    if found.activity is None or found.activity.state == "running":
        return source
    there = (e for e in executions if e.host == host and (source.seen_on or e.app == source.app))
    walls = (wall.within(span) for wall in wall_times(there))
    waits = (seconds_by_thread(w, (one == found.activity for one in w.activities)) for w in walls)
    longest = max((float(one.max(initial=0.0)) for one in waits), default=0.0) or found.seconds
    return source._replace(
        explanation=found._replace(seconds=min(longest, found.seconds), is_summed=False)
    )


def least_stall(execution: Execution) -> float:
    return max(limits.STALL_SECONDS, limits.STALL_SHARE * (execution.seconds or 0.0))


def measuring_began(run: StoredRun) -> float:
    began = run.measuring_began
    starts = (one.start for one in run.executions if one.start is not None)
    return min(starts, default=run.created) if began is None else began


def slices_of(wall: WallTime, is_taken: IntArray) -> FloatArray:
    """The edges of some rows, over the whole recording. Slices grow when the recorder is busy."""
    times = np.unique(np.concatenate([wall.start[is_taken], wall.end[is_taken], wall.span or ()]))
    cells = (times - times[0]) // _FINEST
    edges = times[np.diff(cells, prepend=-1) > 0]
    # Of two that are close, in cells side by side, the bin between would be all noise.
    edges = edges[np.diff(edges, prepend=-np.inf) > _FINEST / 2]
    return np.append(edges[: max(1, len(edges) - 1)], max(times[-1], times[0] + 1e-6))


def _quantile(values: FloatArray, weights: FloatArray, share: float) -> float:
    order = values.argsort()
    so_far = weights[order].cumsum()
    return float(values[order[so_far.searchsorted(so_far[-1] * share)]])

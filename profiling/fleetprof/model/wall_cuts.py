"""The rows of a `WallTime`, picked and cut up. A row's seconds are shared out by time."""

from dataclasses import replace

from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.wall_time import WallTime


def waiting(wall: WallTime) -> WallTime:
    """Its queued and blocked time."""
    is_wait = np.array([one.state != "running" for one in wall.activities], bool)
    return wall.rows(np.flatnonzero(is_wait[wall.activity] & (wall.seconds > 0)))


def divided(wall: WallTime, longest: float) -> WallTime:
    """With equal parts in place of each row that is longer than so many seconds."""
    counts = np.maximum(np.ceil((wall.end - wall.start) / longest), 1).astype(np.int64)
    parts, nth = _repeated(wall, counts)
    step = (parts.end - parts.start) / counts.repeat(counts)
    return _narrowed(parts, parts.start + nth * step, parts.start + (nth + 1) * step)


def cut_at(wall: WallTime, edges: FloatArray) -> WallTime:
    """With no row that straddles one of these times, which are in order."""
    first = edges.searchsorted(wall.start, "right")
    counts = np.maximum(edges.searchsorted(wall.end) - first, 0) + 1
    parts, nth = _repeated(wall, counts)
    bounds, stretch = np.concatenate([[-np.inf], edges, [np.inf]]), first.repeat(counts) + nth
    start, end = bounds[stretch], bounds[stretch + 1]
    return _narrowed(parts, np.maximum(parts.start, start), np.minimum(parts.end, end))


def _repeated(wall: WallTime, counts: IntArray) -> tuple[WallTime, IntArray]:
    """Each row so many times, and which of its copies each is."""
    rows = np.arange(len(counts)).repeat(counts)
    return wall.rows(rows), np.arange(len(rows)) - (counts.cumsum() - counts)[rows]


def _narrowed(wall: WallTime, start: FloatArray, end: FloatArray) -> WallTime:
    length = wall.end - wall.start
    share = np.divide(end - start, length, out=np.ones(len(length)), where=length > 0)
    cut = replace(wall, start=start, end=end, seconds=wall.seconds * share)
    return cut.rows(start.argsort(kind="stable"))

"""From a host's counts and samples to rows that add up to each thread's life."""

from collections.abc import Sequence
from typing import NamedTuple

from fleetprof.agent.waits.log import GONE, OURS, READY
from fleetprof.agent.waits.threads import TICK
from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.wall_time import Activity, Thread, WallTime

# Beside the numbers of waits. The last is blocked time of which no look saw anything.
RUNNING, QUEUED, UNSEEN = -4, -5, -6
_LEAST = 1e-6


class Counted(NamedTuple):
    """The rows of a file, by thread and then by time."""

    thread: IntArray
    start: FloatArray
    end: FloatArray
    running: FloatArray
    queued: FloatArray
    slept: IntArray
    then: IntArray


class Samples(NamedTuple):
    row: IntArray  # in order
    wait: IntArray
    weight: FloatArray


class Parts(NamedTuple):
    thread: IntArray
    start: FloatArray
    end: FloatArray
    what: IntArray  # a wait's number, or one of the three above
    seconds: FloatArray


def parts_of(rows: Counted, samples: Samples, breaks: FloatArray) -> Parts:
    """A sleeper is known to sleep until the next of `breaks`: a lost slice, or the end."""
    rows, samples = _with_sleeps(rows, samples, breaks)
    running, queued, blocked = _settled(rows)
    everyone = np.arange(len(blocked))
    row, wait, share = _shares(rows, samples, np.flatnonzero(blocked >= _LEAST))
    row = np.concatenate([everyone, everyone, row])
    what = np.concatenate([np.repeat([RUNNING, QUEUED], len(everyone)), wait])
    seconds = np.concatenate([running, queued, blocked[row[2 * len(everyone) :]] * share])
    kept = (seconds >= _LEAST) & (what != OURS)
    row = row[kept]
    return Parts(rows.thread[row], rows.start[row], rows.end[row], what[kept], seconds[kept])


def _is_last(thread: IntArray) -> IntArray:
    return np.append(thread[1:] != thread[:-1], True)


def _with_sleeps(rows: Counted, samples: Samples, breaks: FloatArray) -> tuple[Counted, Samples]:
    """Add a row for each stretch in which a thread never woke."""
    until = np.where(_is_last(rows.thread), np.inf, np.roll(rows.start, -1))
    until = np.minimum(until, breaks[breaks.searchsorted(rows.end)])
    sleeps = (until - rows.end >= _LEAST) & (rows.then != GONE) & (rows.then != READY)
    after, places = np.flatnonzero(sleeps), np.arange(len(sleeps)) + sleeps.cumsum() - sleeps
    zeros, ones = np.zeros(len(after)), np.ones(len(after), int)
    added = rows.thread[after], rows.end[after], until[after], zeros, zeros, ones, rows.then[after]
    row = np.concatenate([places[samples.row], places[after] + 1])
    wait = np.concatenate([samples.wait, rows.then[after]])
    weight, order = (
        np.concatenate([samples.weight, ones]),
        row.argsort(kind="stable"),
    )
    return (
        Counted(*(np.insert(old, after + 1, new) for old, new in zip(rows, added, strict=True))),
        Samples(row[order], wait[order], weight[order]),
    )


def _settled(rows: Counted) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Seconds running, queued and blocked, with each count moved back to when it was earned.

    The kernel counts late, so by any moment a thread seems to have been blocked for too long.
    The true sum never falls, and so is at most the least that it later seems to be.
    """
    is_last = _is_last(rows.thread)
    # A point before each thread's first row, and one after every row.
    firsts = np.flatnonzero(np.roll(is_last, 1))
    ends = np.arange(len(is_last)) + np.roll(is_last, 1).cumsum()

    def summed(values: FloatArray) -> FloatArray:
        return np.insert(values, firsts, 0.0).cumsum()

    owner = np.insert(np.zeros(len(is_last), int), firsts, 1).cumsum()
    life = rows.end - rows.start
    lived, seeming = summed(life), summed(life - rows.running - rows.queued)
    apart = owner * (np.ptp(seeming) + 1)  # so that no thread's least is the next one's
    blocked = np.minimum.accumulate((seeming + apart)[::-1])[::-1] - apart
    # Nor does it rise while the thread never sleeps.
    points = np.arange(len(blocked))
    blocked = blocked[np.maximum.accumulate(points * np.insert(rows.slept != 0, firsts, True))]
    # What was still uncounted at the end is a part of a tick on a core, or else a wait for one.
    owed = np.where(is_last, np.maximum(seeming - blocked, 0.0)[ends], 0.0)
    ran = np.where((rows.running > 0) & (owed <= TICK), owed, 0.0)
    counted = summed(rows.running + rows.queued + owed)
    busy = lived - blocked + summed(owed) - np.insert(owed, firsts, 0.0)
    running = np.interp(busy, counted, summed(rows.running + ran))
    on_core, asleep = running[ends] - running[ends - 1], blocked[ends] - blocked[ends - 1]
    return on_core, np.maximum(life - on_core - asleep, 0.0), asleep


def _shares(
    rows: Counted, samples: Samples, wanted: IntArray
) -> tuple[IntArray, IntArray, FloatArray]:
    """Each wait's share of these rows' blocked time. One with no sample takes the nearest's."""
    counts = np.bincount(samples.row, minlength=len(rows.thread))
    sampled = np.flatnonzero(counts)
    if not len(sampled):
        return wanted, np.full(len(wanted), UNSEEN), np.ones(len(wanted))
    after = np.minimum(sampled.searchsorted(wanted), len(sampled) - 1)
    sides = np.stack([sampled[np.maximum(after - 1, 0)], sampled[after]])
    gaps = np.maximum(rows.start[sides] - rows.end[wanted], rows.start[wanted] - rows.end[sides])
    gaps = np.where(rows.thread[sides] == rows.thread[wanted], gaps, np.inf)
    source = np.where(counts[wanted], wanted, sides[gaps.argmin(0), np.arange(len(wanted))])
    is_seen = np.isfinite(gaps.min(0))
    unseen, wanted, source = wanted[~is_seen], wanted[is_seen], source[is_seen]
    many = counts[source]
    taken = np.arange(many.sum()) + np.repeat(counts.cumsum()[source] - many.cumsum(), many)
    totals = np.bincount(samples.row, samples.weight)
    return (
        np.concatenate([np.repeat(wanted, many), unseen]),
        np.concatenate([samples.wait[taken], np.full(len(unseen), UNSEEN)]),
        np.concatenate([samples.weight[taken] / totals[samples.row[taken]], np.ones(len(unseen))]),
    )


def in_one(walls: Sequence[WallTime]) -> WallTime | None:
    """Their rows in order of time, with equal threads and activities listed once."""
    if not walls:
        return None
    threads: dict[Thread, int] = {}
    activities: dict[Activity, int] = {}
    thread, activity = [], []
    for wall in walls:
        places = [threads.setdefault(one, len(threads)) for one in wall.threads]
        thread.append(np.array(places, np.int32)[wall.thread])
        places = [activities.setdefault(one, len(activities)) for one in wall.activities]
        activity.append(np.array(places, np.int32)[wall.activity])
    start = np.concatenate([wall.start for wall in walls])
    whole = WallTime(
        walls[0].table,
        list(threads),
        list(activities),
        start,
        np.concatenate([wall.end for wall in walls]),
        np.concatenate(thread),
        np.concatenate(activity),
        np.concatenate([wall.stack for wall in walls]),
        np.concatenate([wall.seconds for wall in walls]),
        max(wall.period for wall in walls),
    )
    return whole.rows(start.argsort(kind="stable"))

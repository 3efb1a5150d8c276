"""Giving queued time its cause, from the context of its slice.

The kernel counts a thread as queued alike whether a quota, its siblings or a neighbour holds it
back. So each slice's queued time is shared out: first to the quota, by how long the cgroup was
throttled; then to the app's own threads, by how far they outnumber their CPUs; the rest to others.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from fleetprof.formats.context import Surveyed, by_cgroup, others_in, unlimited
from fleetprof.formats.context_lines import Look, cpus_in
from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.wall_time import Activity, Party, WallTime

# The kernel adds throttled time only as a period ends, so a slice is judged with those around it.
THROTTLING_SECONDS = 0.3
LEAST_NEIGHBOUR_CORES = 0.1  # that one must use to be named
LEAST_PART = 0.03  # of a row; less is noise, and goes to the other causes
REFAULT_SHARE = 0.5  # of evicted pages that are read in again, for reads to be blamed on memory
OWN_THREADS = "its own threads, which outnumber the CPUs"
_READS = ("read", "readv", "pread64", "preadv", "preadv2", "sendfile", "splice")
_UNEXPLAINED = Activity("queued", "unknown")


def with_causes(wall: WallTime, surveyed: Surveyed) -> WallTime:
    """Both are on the host's clock. Time that no look covers keeps the cause `unknown`."""
    looks = surveyed.looks
    if len(looks) < 2 or not len(wall.start):
        return wall
    if not any("cgroups" in look for look in looks):
        return _with_causes(wall, looks, [True] * len(wall.threads))
    # On a whole host, a quota holds back only the processes in its own cgroup.
    limited = set[int]()
    for pids, own in by_cgroup(looks):
        wall = _with_causes(wall, own, [one.pid in pids for one in wall.threads])
        limited |= pids
    return _with_causes(wall, unlimited(looks), [one.pid not in limited for one in wall.threads])


def _with_causes(wall: WallTime, looks: Sequence[Look], is_taken: list[bool]) -> WallTime:
    """`is_taken` is of each thread."""
    edges = np.array([look["t"] for look in looks])
    middle = (wall.start + wall.end) / 2
    # Slices are the spans between two looks, and -1 is none.
    is_covered = (edges[0] <= middle) & (middle <= edges[-1]) & np.array(is_taken)[wall.thread]
    slices = np.where(is_covered, edges[1:].searchsorted(middle), -1)
    places = {activity: place for place, activity in enumerate(wall.activities)}
    activity = _with_reclaim(wall, looks, slices, places)
    is_open = np.array([one == _UNEXPLAINED for one in wall.activities])[wall.activity]
    is_open &= slices >= 0
    rows, seconds, causes = _queued(wall, looks, slices, is_open, places)
    kept = np.flatnonzero(~is_open)
    rows = np.concatenate([kept, rows])
    order = rows.argsort(kind="stable")
    activity = np.concatenate([activity[kept], causes])[order]
    used, activity = np.unique(activity, return_inverse=True)
    activities = list(places)
    return replace(
        wall.rows(rows[order]),
        activities=[activities[place] for place in used.tolist()],
        activity=activity.astype(np.int32),
        seconds=np.concatenate([wall.seconds[kept], seconds])[order],
    )


def _with_reclaim(
    wall: WallTime, looks: Sequence[Look], slices: IntArray, places: dict[Activity, int]
) -> IntArray:
    """A read is slow for want of memory where the cgroup evicts what it soon needs again."""
    events = [look.get("memory", {}) for look in looks[1:]]
    thrashes = [
        0 < one.get("evicted", 0) * REFAULT_SHARE <= one.get("refaults", 0) for one in events
    ]
    if not any(thrashes):
        return wall.activity
    blamed = [
        one._replace(cause="memory") if one.cause == "disk" and one.call in _READS else one
        for one in wall.activities
    ]
    new = np.array([places.setdefault(one, len(places)) for one in blamed])
    return np.where(np.array([*thrashes, False])[slices], new[wall.activity], wall.activity)


def _queued(
    wall: WallTime,
    looks: Sequence[Look],
    slices: IntArray,
    is_open: IntArray,
    places: dict[Activity, int],
) -> tuple[IntArray, FloatArray, IntArray]:
    """The parts of the rows that are open: each one's row, seconds and activity."""
    is_running = np.array([one.state == "running" for one in wall.activities])[wall.activity]
    rows = np.flatnonzero(is_open | (is_running & (slices >= 0)))
    rows = rows[slices[rows].argsort(kind="stable")]
    masks, mask = _masks(wall, looks, rows, slices[rows])
    # A cell is the threads of one slice that may use the same CPUs.
    cells, cell = np.unique(slices[rows] * len(masks) + mask, return_inverse=True)
    cell_slice, cell_mask = np.divmod(cells, len(masks))
    is_queued, seconds = is_open[rows], wall.seconds[rows]
    running, queued = (
        np.bincount(cell, seconds * one, len(cells)).astype(float)
        for one in (~is_queued, is_queued)
    )
    first, last = np.full(len(cells), np.inf), np.zeros(len(cells))
    np.minimum.at(first, cell, wall.start[rows])
    np.maximum.at(last, cell, wall.end[rows])

    host_cpus = next((look["host"]["cpus"] for look in looks if "host" in look), None)
    cores = np.array([len(cpus_in(one)) if one else host_cpus or np.inf for one in masks])
    capacity = np.maximum(cores[cell_mask] * np.maximum(last - first, 1e-9), running)
    crowding = np.maximum((running + queued) / np.maximum(capacity, 1e-9), 1.0)  # threads for a CPU
    quota, settings = _quota_shares(looks, cell_slice, running, queued, crowding)
    neighbours, cpus_of = _Neighbours(looks), [masks[one] for one in cell_mask.tolist()]
    holders = [
        neighbours.busiest(time, cpus) if waited else None
        for time, cpus, waited in zip((first + last) / 2, cpus_of, queued, strict=True)
    ]
    # Threads that work in bursts crowd their CPUs, however little they use them on average.
    is_confined = (cores[cell_mask] < (host_cpus or 0)) & np.array(
        [not one for one in holders], bool
    )
    at_once = _threads_queued(wall.thread[rows], cell, seconds * is_queued) / cores[cell_mask]
    crowding = np.where(is_confined, np.maximum(crowding, at_once), crowding)
    # For each second that it runs, a thread waits for one of each sibling on its CPU.
    own = np.minimum(running * (crowding - 1) / np.maximum(queued, 1e-9), 1 - quota[cell_slice])
    shares = np.stack([quota[cell_slice], own, 1 - quota[cell_slice] - own], axis=1)
    shares[shares < LEAST_PART] = 0
    shares /= shares.sum(axis=1, keepdims=True)

    causes = np.zeros(shares.shape, int)
    for at, part in np.argwhere((shares > 0) & (queued > 0)[:, None]).tolist():
        if part == 0:
            found = Activity("queued", "quota", target=settings[cell_slice[at]])
        elif part == 1:
            found = _crowded(cpus_of[at], host_cpus)
        else:
            found = Activity("queued", "contention", holder=holders[at])
        causes[at, part] = places.setdefault(found, len(places))
    cell, rows = cell[is_queued], rows[is_queued]
    parts = shares[cell] * seconds[is_queued, None]
    row, column = np.nonzero(parts > 0)
    return rows[row], parts[row, column], causes[cell[row], column]


def _threads_queued(thread: IntArray, cell: IntArray, seconds: FloatArray) -> FloatArray:
    """In each cell. One that queued half as long as the longest counts as half."""
    pairs, pair = np.unique(cell.astype(np.int64) << 32 | thread, return_inverse=True)
    each, longest = np.bincount(pair, seconds), np.zeros(cell.max(initial=-1) + 1)
    np.maximum.at(longest, pairs >> 32, each)
    return np.asarray(np.bincount(cell, seconds) / np.maximum(longest, 1e-9))


def _masks(
    wall: WallTime, looks: Sequence[Look], rows: IntArray, slices: IntArray
) -> tuple[list[str], IntArray]:
    """The lists of CPUs, and each row's place among them. The first is empty, for not known."""
    masks, mask = {"": 0}, np.zeros(len(rows), int)
    tids = np.array([thread.tid for thread in wall.threads])[wall.thread[rows]]
    # A look tells of the slice that it ends.
    changes = [(n - 1, look["placement"]) for n, look in enumerate(looks) if "placement" in look]
    bounds = slices.searchsorted([*(start for start, _ in changes), len(looks)]).tolist()
    for (_, placement), start, end in zip(changes, bounds, bounds[1:], strict=False):
        pinned = placement.get("pinned")
        for tid, cpus in pinned or ():
            mask[start:end][tids[start:end] == tid] = masks.setdefault(cpus, len(masks))
        if not pinned:
            mask[start:end] = masks.setdefault(placement["cpus"], len(masks))
    return list(masks), mask


def _quota_shares(
    looks: Sequence[Look],
    cell_slice: IntArray,
    running: FloatArray,
    queued: FloatArray,
    crowding: FloatArray,
) -> tuple[FloatArray, list[str | None]]:
    """By slice: the share of its queued time, and the setting."""
    count, edges = len(looks) - 1, np.array([look["t"] for look in looks])
    told = [look.get("throttled", (0.0, None)) for look in looks[1:]]
    throttled = np.array([seconds for seconds, _ in told])
    runnable, on_cpus, waited = (
        np.bincount(cell_slice, one, count)
        for one in (running + queued, (running + queued) / crowding, queued)
    )
    # Throttled time is counted once for each CPU, however many threads wait there.
    held = throttled * np.maximum(runnable / np.maximum(on_cpus, 1e-9), 1.0)
    first = edges[1:].searchsorted(edges[:-1] - THROTTLING_SECONDS, "right")
    after = edges[:-1].searchsorted(edges[1:] + THROTTLING_SECONDS)
    is_known = np.array([not look.get("moved") for look in looks[1:]])
    held, waited = (np.concatenate([[0.0], (one * is_known).cumsum()]) for one in (held, waited))
    shares = (held[after] - held[first]) / np.maximum(waited[after] - waited[first], 1e-9)
    settings = [
        next((setting for _, setting in [own, *told[start:end]] if setting), None)
        for own, start, end in zip(told, first.tolist(), after.tolist(), strict=True)
    ]
    return np.clip(shares, 0.0, 1.0), settings


def _crowded(cpus: str, host_cpus: int | None) -> Activity:
    if cpus and host_cpus and len(cpus_in(cpus)) < host_cpus:
        return Activity("queued", "affinity", target=f"CPUs {cpus}")
    return Activity("queued", "contention", target=OWN_THREADS)


class _Neighbours:
    def __init__(self, looks: Sequence[Look]) -> None:
        self._intervals = others_in(looks)
        self._ends = np.array([one["end"] for one in self._intervals])
        self._totals: defaultdict[Party, float] = defaultdict(float)
        for pid, name, cpu, *_ in (use for one in self._intervals for use in one["uses"]):
            self._totals[Party(name, pid)] += cpu

    def busiest(self, time: float, cpus: str) -> Party | None:
        """Processes of one name count together, under the one that used most in all."""
        place = int(self._ends.searchsorted(time))
        if place == len(self._ends) or time < self._intervals[place]["start"]:
            return None
        interval, by_name, parties = self._intervals[place], defaultdict[str, float](float), []
        for pid, name, cpu, _, allowed, _ in interval["uses"]:
            if not (cpus and allowed) or cpus_in(cpus) & cpus_in(allowed):
                by_name[name] += cpu
                parties.append(Party(name, pid))
        least = LEAST_NEIGHBOUR_CORES * (interval["end"] - interval["start"])
        if max(by_name.values(), default=0.0) < least:
            return None
        top = max(by_name, key=by_name.__getitem__)
        return max((one for one in parties if one.process == top), key=self._totals.__getitem__)

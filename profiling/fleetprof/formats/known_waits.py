"""Waits whose system call misleads, and whose stack tells what they are.

PostgreSQL waits for a table's lock in `epoll_wait`, and a JVM sleeps on a condition variable.
"""

import re
from dataclasses import replace

from fleetprof.model.arrays import np
from fleetprof.model.wall_time import Activity, TimeCause, WallTime

# The functions below which a blocked thread has this cause and target.
_KNOWN: tuple[tuple[str, TimeCause, str | None], ...] = (
    (r"LockAcquire\w*|ProcSleep|XactLockTableWait", "lock", "a table or row"),
    (r"LWLockAcquire\w*", "lock", "a lightweight lock"),
    (r"ObjectMonitor::(?:enter|EnterI)|.*AbstractQueuedSynchronizer\W+acquire\b.*", "lock", None),
    (r"take_gil|PyEval_(?:RestoreThread|AcquireThread)", "lock", "the GIL"),
    (r"pg_sleep|JVM_Sleep\w*|JavaThread::sleep\w*", "sleep", None),
    (r"VM_CollectForAllocation.*|.*::(?:do_collection_pause|mem_allocate_work)", "gc", None),
)
_PATTERNS = [re.compile(names) for names, _, _ in _KNOWN]
_ANY = re.compile("|".join(names for names, _, _ in _KNOWN))


def by_stack(wall: WallTime) -> WallTime:
    """With the cause that its stack shows, for each blocked row whose stack shows one."""
    table = wall.table
    stacks, which = np.unique(wall.stack, return_inverse=True)
    known = np.full(len(stacks), -1)
    for at, frames in table.walk(stacks, roots=False):
        ids, place = np.unique(frames, return_inverse=True)
        kinds = np.array([_kind(table.frames[one].plain_name) for one in ids.tolist()])[place]
        known[at] = np.where(known[at] < 0, kinds, known[at])
    may_mislead = np.array(
        [
            one.state == "blocked" and one.cause not in ("disk", "memory", "stopped")
            for one in wall.activities
        ],
        bool,
    )
    rows = np.flatnonzero((known[which] >= 0) & may_mislead[wall.activity])
    if not len(rows):
        return wall
    places = {activity: place for place, activity in enumerate(wall.activities)}
    activities, activity = list(wall.activities), wall.activity.copy()
    pairs, pair = np.unique(
        known[which][rows] * len(activities) + activity[rows], return_inverse=True
    )
    found = []
    for kind, old in (divmod(key, len(wall.activities)) for key in pairs.tolist()):
        _, cause, target = _KNOWN[kind]
        told = Activity("blocked", cause, wall.activities[old].call, target)
        if told not in places:
            places[told] = len(activities)
            activities.append(told)
        found.append(places[told])
    activity[rows] = np.array(found)[pair]
    return replace(wall, activities=activities, activity=activity)


def _kind(function: str) -> int:
    if not _ANY.fullmatch(function):
        return -1
    return next(kind for kind, pattern in enumerate(_PATTERNS) if pattern.fullmatch(function))

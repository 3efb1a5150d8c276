"""Waits whose system call misleads, and whose stack tells what they are.

PostgreSQL waits for a table's lock in `epoll_wait`, and a JVM sleeps on a condition variable.
"""

import re
from dataclasses import replace
from typing import get_args

from fleetprof.formats.python_waits import Told, retold, told_by
from fleetprof.model.arrays import np
from fleetprof.model.python_frames import python_file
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
_TOLD: tuple[Told, ...] = get_args(Told)  # these kinds follow those
_PATTERNS = [re.compile(names) for names, _, _ in _KNOWN]
_ANY = re.compile("|".join(names for names, _, _ in _KNOWN))


def by_stack(wall: WallTime) -> WallTime:
    """With the cause that its stack shows, for each blocked row whose stack shows one."""
    table = wall.table
    stacks, which = np.unique(wall.stack, return_inverse=True)
    known, has_python = np.full(len(stacks), -1), np.zeros(len(stacks), bool)
    for at, frames in table.walk(stacks, roots=False):
        ids, place = np.unique(frames, return_inverse=True)
        met = [table.frames[one] for one in ids.tolist()]
        kinds = np.array([_kind(one.plain_name) for one in met])[place]
        known[at] = np.where(known[at] < 0, kinds, known[at])
        has_python[at] |= np.array([bool(python_file(one)) for one in met])[place]
    others = np.flatnonzero(has_python & (known < 0))
    for other, path in zip(others, table.paths(stacks[others]), strict=True):
        if told := told_by([table.frames[one] for one in reversed(path)]):
            known[other] = len(_KNOWN) + _TOLD.index(told)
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
        new = _retold(wall.activities[old], kind)
        if new not in places:
            places[new] = len(activities)
            activities.append(new)
        found.append(places[new])
    activity[rows] = np.array(found)[pair]
    return replace(wall, activities=activities, activity=activity)


def _retold(activity: Activity, kind: int) -> Activity:
    if kind >= len(_KNOWN):
        return retold(activity, _TOLD[kind - len(_KNOWN)])
    _, cause, target = _KNOWN[kind]
    return Activity("blocked", cause, activity.call, target)


def _kind(function: str) -> int:
    if not _ANY.fullmatch(function):
        return -1
    return next(kind for kind, pattern in enumerate(_PATTERNS) if pattern.fullmatch(function))

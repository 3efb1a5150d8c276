"""An execution's wall time and context, and its waits as profiles for flame graphs and exports."""

from collections.abc import Iterable, Iterator

from fleetprof.model.arrays import np
from fleetprof.model.context import Context
from fleetprof.model.profiles import Frame, Profile
from fleetprof.model.run import Execution, Window
from fleetprof.model.selection import captures_of, span_in
from fleetprof.model.wall_time import Activity, WallTime


def wall_times(executions: Iterable[Execution], window: Window | None = None) -> Iterator[WallTime]:
    """Each cut to the window. Do not mix a whole host with its own apps."""
    for execution, capture in captures_of(executions):
        wall = capture.reading.wall_time
        if wall is not None and (span := span_in(window, execution, capture)):
            yield wall.within(span)


def context_of(execution: Execution) -> Context | None:
    return next((c.reading.context for c in execution.captures if c.reading.context), None)


def activity_frame(activity: Activity) -> Frame:
    """The leaf that tells a wait in a flame graph: `[lock /data/log]`, `[queued: quota]`."""
    if activity.state == "queued":
        return Frame(f"[queued: {activity.cause}]")
    if activity.state == "running":
        return Frame("[running]")
    return Frame(f"[{' '.join(filter(None, (activity.cause, activity.target)))}]")


def as_profile(wall: WallTime, with_running: bool = False) -> Profile:
    """Its queued and blocked time, each stack ending in its `activity_frame`."""
    is_taken = np.array([with_running or one.state != "running" for one in wall.activities], bool)
    some, table = wall.rows(np.flatnonzero(is_taken[wall.activity])), wall.table
    leaves = table.add_frames(map(activity_frame, wall.activities))
    pairs, which = np.unique(
        some.stack.astype(np.int64) << 32 | leaves[some.activity], return_inverse=True
    )
    stacks = zip(table.paths(pairs >> 32), (pairs & 0xFFFFFFFF).tolist(), strict=True)
    paths = [[*path, leaf] for path, leaf in stacks]
    frames = np.fromiter((frame for path in paths for frame in path), np.int32)
    ids = table.add_paths(frames, np.fromiter(map(len, paths), int))[which]
    event = "wall-clock" if with_running else "off-cpu"
    return Profile(
        table,
        "wall" if with_running else "waits",
        event,
        "seconds",
        1.0,
        ids,
        some.seconds,
        some.start,
        np.zeros(0, np.uint32),
    )

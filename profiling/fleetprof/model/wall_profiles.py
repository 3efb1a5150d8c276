"""An execution's wall time and context, and its waits as profiles for flame graphs and exports."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.context import Context
from fleetprof.model.profile_choice import cpu_profiles, span_in
from fleetprof.model.profiles import Frame, Owner, Profile, StackTable, joined_owners, numbered
from fleetprof.model.run import Execution, Window
from fleetprof.model.selection import captures_of
from fleetprof.model.wall_time import RUNNING, Activity, WallTime

# A CPU profile with less than this share of a thread's running time has missed some of its work
# (the kernel's, say), and is not stretched to cover it.
LEAST_PROFILED = 0.8
_APP_FOLDER = re.compile(r"^/(?:.*/)?fleetprof-[^/]+/work/[^/]+/(?:task-[\d.]+/)?")


def wall_times(executions: Iterable[Execution], window: Window | None = None) -> Iterator[WallTime]:
    """Each cut to the window. Do not mix a whole host with its own apps."""
    for execution, capture in captures_of(executions):
        wall = capture.reading.wall_time
        if wall is not None and (span := span_in(window, execution, capture)):
            yield wall.within(span)


def context_of(execution: Execution) -> Context | None:
    return next((c.reading.context for c in execution.captures if c.reading.context), None)


def short_target(activity: Activity) -> str | None:
    """A file in the app's own folder is `/.../log`: the same on every host, in every run."""
    return activity.target and _APP_FOLDER.sub("/.../", activity.target)


def activity_frame(activity: Activity) -> Frame:
    """The leaf that tells a wait in a flame graph: `[lock /data/log]`, `[queued: quota]`."""
    if activity.state == "queued":
        return Frame(f"[queued: {activity.cause}]")
    if activity.state == "running":
        return Frame("[running]")
    return Frame(f"[{wait_name(activity.cause, short_target(activity))}]")


def wait_name(cause: str, target: str | None) -> str:
    """`lock /data/log`. A target such as `pipe from cat` already says it all."""
    if not target:  # `[unknown]` is a frame without a name
        return "blocked: unknown" if cause == "unknown" else cause
    return target if target.startswith(f"{cause} ") else f"{cause} {target}"


def as_profile(wall: WallTime, with_running: bool = False) -> Profile:
    """Its queued and blocked time, each stack ending in its `activity_frame`."""
    is_taken = np.array([with_running or one.state != "running" for one in wall.activities], bool)
    some, table = by_thread(wall.rows(np.flatnonzero(is_taken[wall.activity]))), wall.table
    leaves = table.add_frames(map(activity_frame, wall.activities))
    pairs, which = np.unique(
        some.stack.astype(np.int64) << 32 | leaves[some.activity], return_inverse=True
    )
    ids = _added(table, [[*path, leaf] for path, leaf in _with_paths(table, pairs)])[which]
    event = "wall-clock" if with_running else "off-cpu"
    owners = owners_of(wall)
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
        begins_at_thread=True,
        owners=list(dict.fromkeys(owners)),
        owner=numbered(owners)[some.thread],
    )


def owners_of(wall: WallTime) -> list[Owner]:
    """One for each of its threads."""
    return [Owner(one.process, one.pid or None, one.name) for one in wall.threads]


def by_thread(wall: WallTime) -> WallTime:
    """With each stack beginning at its thread's name, as those of CPU profiles do."""
    names = [one.process if one.tid == one.pid else one.name for one in wall.threads]
    if names == [one.process for one in wall.threads]:
        return wall
    roots = wall.table.add_frames(map(Frame, names))[wall.thread]
    pairs, which = np.unique(wall.stack.astype(np.int64) << 32 | roots, return_inverse=True)
    paths = [[root, *path[1:]] for path, root in _with_paths(wall.table, pairs)]
    return replace(wall, stack=_added(wall.table, paths)[which])


def _with_paths(table: StackTable, pairs: IntArray) -> Iterator[tuple[list[int], int]]:
    """Each pair is a stack << 32 | a frame."""
    return zip(table.paths(pairs >> 32), (pairs & 0xFFFFFFFF).tolist(), strict=True)


def _added(table: StackTable, paths: list[list[int]]) -> IntArray:
    frames = np.fromiter((frame for path in paths for frame in path), np.int32)
    return table.add_paths(frames, np.fromiter(map(len, paths), int))


def time_profiles(
    kind: Literal["waits", "wall"], execution: Execution, window: Window | None = None
) -> list[Profile]:
    """What a flame graph of its waits, or of all its wall time, shows. Weights are seconds."""
    walls = wall_times([execution], window)
    if kind == "waits":
        return list(map(as_profile, walls))
    return [wall_profile(wall, cpu_profiles(execution, window)) for wall in walls]


def wall_profile(wall: WallTime, cpu: Sequence[Profile]) -> Profile:
    """Its waits, and its running time under the stacks of the CPU profiles of the same span.

    It adds up to the threads' wall time: samples only share out what the kernel counted for their
    thread's name. Running time that they do not cover ends in `[running]`.
    """
    whole, table = as_profile(wall, with_running=True), wall.table
    if not cpu:
        return whole
    sampled = np.concatenate([one.stack for one in cpu])
    seconds = np.concatenate([one.weight * (one.seconds_per_weight or 0) for one in cpu])
    is_running = table.leaf[whole.stack] == table.add_frames([activity_frame(RUNNING)])[0]
    stack = np.concatenate([whole.stack, sampled])
    roots = _roots(table, stack)
    of_row, of_sample = roots[: len(whole.stack)], roots[len(whole.stack) :]
    count = int(roots.max(initial=0)) + 1
    scale, uncovered = _shared_out(
        np.bincount(of_row, whole.weight * is_running, count).astype(float),
        np.bincount(of_sample, seconds, count).astype(float),
    )
    own = np.where(is_running, whole.weight * uncovered[of_row], whole.weight)
    weight = np.concatenate([own, seconds * scale[of_sample]])
    rows, time = np.flatnonzero(weight > 0), np.zeros(0)
    if all(len(one.time) == len(one.stack) for one in cpu):
        time = np.concatenate([whole.time, *(one.time for one in cpu)])
        rows = rows[time[rows].argsort(kind="stable")]
        time = time[rows]
    owners, owner = joined_owners([whole, *cpu])
    owner = owner[rows] if len(owner) else owner
    return replace(
        whole, stack=stack[rows], weight=weight[rows], time=time, owners=owners, owner=owner
    )


def _roots(table: StackTable, stacks: IntArray) -> IntArray:
    """For each stack, a number that is equal where the name of its first frame is."""
    roots, which = np.unique(table.root[stacks], return_inverse=True)
    return numbered(table.frames[root].function for root in roots.tolist())[which]


def _shared_out(running: FloatArray, sampled: FloatArray) -> tuple[FloatArray, FloatArray]:
    """For each thread: its samples' factor, and the share of its running time that has none."""
    covered = np.where(sampled >= LEAST_PROFILED * running, running, sampled)
    # Two collectors may name a thread differently, as around an `exec`. So samples that their
    # own thread has no time for take up the time that others have no samples for.
    spare, lacking = np.maximum(sampled - covered, 0.0), running - covered
    moved = min(spare.sum(), lacking.sum())
    scale = (covered + spare * (moved / (spare.sum() or 1))) / np.where(sampled, sampled, 1)
    return scale, lacking * (1 - moved / (lacking.sum() or 1)) / np.where(running, running, 1)

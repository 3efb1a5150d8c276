"""Reading a recording of waits into the model."""

from pathlib import Path
from typing import Any

from fleetprof.agent.stacks.table import FRAME_FIELDS
from fleetprof.formats import waits_rows
from fleetprof.formats.stack_frames import frames_of
from fleetprof.formats.stack_sites import Sites, add_tree, note_sampled
from fleetprof.formats.waits_file import DAMAGE, NO_ACTIVITY, Segment, segments_in
from fleetprof.formats.waits_rows import Counted, Parts, Samples, in_one, parts_of
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.names import Names
from fleetprof.model.profiles import Frame, StackTable
from fleetprof.model.readings import Note, Reading
from fleetprof.model.wall_time import RUNNING, Activity, WallTime

# In the order of their numbers in `waits_rows`, which count down.
_UNSAMPLED = (RUNNING, Activity("queued", "unknown"), Activity("blocked", "unknown"))
_MOST_NODES = 20_000_000
_SUDO = "set sudo: true."
_DENIED = {
    "syscall": "some threads' waits have no target or stack, since the kernel lets only root see "
    "those of another user's process, or under Yama of one that we did not fork",
    "mem": "some threads' waits have no stack, since the kernel denies their memory",
}
_DROPPED = {
    "pids": "it waited for too many processes, so the later ones have no pid",
    "targets": "it waited on too many things, so the later ones have no target",
    "stacks": "it waited in too many places, so the later ones have no stack",
}


def read_waits(path: Path, table: StackTable, names: Names, is_of_app: bool = True) -> Reading:
    try:
        segments, is_whole = segments_in(path)
    except OSError as error:
        return Reading("damaged", [f"{path.name} cannot be read: {error.strerror}."])
    walls = []
    for segment in (one for one in segments if one.rows or one.brief):
        try:
            walls.append(_wall_time(segment, table, names))
        except DAMAGE:
            is_whole = False
    is_whole &= all(one.is_sound for one in segments)
    reading = Reading(wall_time=in_one([wall for wall in walls if len(wall.seconds)]))
    if not is_whole:
        reading.status = "damaged"
        reading.notes.append(f"{path.name} is cut short or damaged, so some of it is missing.")
    elif not reading.wall_time:
        reading.status, reading.silent_when_idle = "empty", True
        reading.notes.append("its threads had ended before the first look at them.")
    denied = next(
        (why for name, why in _DENIED.items() if any(name in s.denied for s in segments)), ""
    )
    if denied:  # every host has other users' processes
        reading.notes.append(Note(denied, _SUDO, "waits denied", "hint" if is_of_app else "quiet"))
    for name, why in _DROPPED.items():
        if any(name in one.dropped for one in segments):
            reading.notes.append(Note.quiet(f"{why}."))
    return reading


def _wall_time(segment: Segment, table: StackTable, names: Names) -> WallTime:
    rows, samples, waits, brief, breaks = segment.columns()
    last = breaks[-1 - segment.is_last_in_doubt] / 1e6
    unseen = np.full(brief.shape[1], waits_rows.RUNNING)
    parts = Parts(brief[0], brief[1] / 1e6, brief[2] / 1e6, unseen, brief[3] / 1e6)
    if rows.size:
        seen = parts_of(*_by_thread(rows, samples), breaks / 1e6)
        parts = Parts(*map(np.concatenate, zip(seen, parts, strict=True)))
    # Those that are no waits have negative numbers, and so are looked up from the end.
    padding = -waits_rows.UNSEEN
    own = len(segment.activities) + np.arange(len(_UNSAMPLED))[::-1]
    waits[0, waits[0] == NO_ACTIVITY] = own[0]
    activity = np.concatenate([waits[0], np.resize(own, padding)])[parts.what]
    stack = np.concatenate([waits[1], np.full(padding, -1)])[parts.what]
    stack[stack >= len(segment.stacks)] = -1  # its recorder was killed before it had the names
    try:
        stack = _stack_ids(segment, parts.thread, stack, table, names)
    except DAMAGE:  # the times hold without their stacks
        segment.is_sound, segment.frames, segment.stacks = False, [], []
        stack = _stack_ids(segment, parts.thread, np.full(len(stack), -1), table, names)
    return WallTime(
        table,
        segment.threads,
        [*segment.activities, *_UNSAMPLED],
        segment.origin + parts.start,
        segment.origin + parts.end,
        parts.thread,
        activity,
        stack,
        parts.seconds,
        (last - parts.start.min(initial=last)) / max(1, segment.looks),
    )


def _by_thread(rows: IntArray, samples: IntArray) -> tuple[Counted, Samples]:
    order = rows[0].argsort(kind="stable")
    thread, start, end, running, queued, slept, then = rows[:, order]
    counted = Counted(thread, start / 1e6, end / 1e6, running / 1e6, queued / 1e6, slept, then)
    return counted, Samples(order.argsort()[samples[0]], samples[1], samples[2].astype(float))


def _stack_ids(
    segment: Segment, thread: IntArray, stack: IntArray, table: StackTable, names: Names
) -> IntArray:
    """Each row's stack, below the name of its process."""
    frames, addresses = _frames(segment.frames)
    for path in segment.stacks:
        if not all(0 <= frame < len(frames) for frame in path):
            segment.is_sound = False
            path.clear()
    roots: dict[str, int] = {}
    root = np.array([roots.setdefault(one.process, len(roots)) for one in segment.threads])
    pairs, which = np.unique(root[thread] << 32 | stack + 1, return_inverse=True)
    callees = [[], *segment.stacks]
    paths = [[len(frames) + (pair >> 32), *callees[pair & 0xFFFFFFFF]] for pair in pairs.tolist()]
    lengths = np.fromiter(map(len, paths), int)
    if lengths.sum() > _MOST_NODES:
        raise ValueError("too many stacks, or too long")
    if not paths:
        return np.zeros(0, np.int32)
    frames += (Frame(name.replace(" ", "_").replace(";", ":") or "[unknown]") for name in roots)
    sites = Sites(np.arange(len(frames)), np.concatenate([addresses, np.full(len(roots), -1)]))
    note_sampled(names, sites, frames, np.zeros(len(frames), int))
    nodes, ends = np.array([frame for path in paths for frame in path], np.int64), lengths.cumsum()
    depths = np.arange(len(nodes)) - np.repeat(ends - lengths, lengths)
    return np.asarray(add_tree(table, (nodes, depths), sites, frames, names)[ends - 1][which])


def _frames(listed: list[Any]) -> tuple[list[Frame], IntArray]:
    if not listed:
        return [], np.zeros(0, np.int64)
    *columns, addresses = zip(*listed, strict=True)
    header = {
        "frames": dict(zip(FRAME_FIELDS, columns, strict=True)),
        "sites": {"frame": list(range(len(listed))), "address": addresses},
        "raw_symbols": True,
    }
    return frames_of(header, {}), Sites.of(header, len(listed)).address

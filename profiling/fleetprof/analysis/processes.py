"""Each process of a host that is looked at: its CPU time, threads, functions and waits."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fleetprof.agent.processes.programs import LONGEST_COMM
from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.entries import WORKING, roles_of_rows
from fleetprof.analysis.account.frames import own_frames
from fleetprof.analysis.sums import Sums
from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.context import Cgroup, Context
from fleetprof.model.processes import CountedProcess, ProcessTable
from fleetprof.model.profile_choice import cpu_profiles
from fleetprof.model.profiles import Owner, Profile
from fleetprof.model.run import Capture, Execution, StoredRun
from fleetprof.model.selection import grouped
from fleetprof.model.wall_profiles import context_of, wall_times
from fleetprof.model.wall_time import Activity, Thread, WallTime
from fleetprof.protocol import BRIEF

_Key = int | str  # a pid, or else as much of a name as the kernel keeps
_CHANCE = 0.1  # the share by which samples may exceed a count
_ROUTINE = ("sleep", "pipe", "child", "unknown")


class Wait(NamedTuple):
    activity: Activity
    function: str | None  # the deepest of the program's own

    @property
    def is_hindrance(self) -> bool:
        """Unlike a pause, or a wait for its own parts, it is worth telling of an idle process."""
        is_local = self.activity.cause == "peer" and not self.activity.peer
        return self.activity.cause not in _ROUTINE and not is_local


@dataclass(slots=True, eq=False)
class Process:
    name: str
    pid: int | None  # None: several that were too brief to keep apart, or a run of format 1
    app: str | None = None  # as which it was attached to
    user: str | None = None
    container: str | None = None
    cgroup: Cgroup | None = None  # if that has a limit
    was_there: bool = False  # when the look began
    has_ended: bool = False
    cpu_seconds: float = 0.0
    threads: Sums[str] = field(default_factory=Sums)  # CPU seconds, by name
    functions: Sums[str] = field(default_factory=Sums)  # sampled seconds, in each itself
    callers: Sums[str] = field(default_factory=Sums)  # by the deepest named one of its own
    waits: Sums[Wait] = field(default_factory=Sums)  # thread-seconds, of threads at work


class HostProcesses(NamedTuple):
    host: str
    seconds: float  # for which it was watched
    processes: list[Process]  # the busiest first, and down to those that did nothing


def observed_hosts(run: StoredRun) -> list[HostProcesses]:
    """Over the whole of each recording. A host that has none is left out."""
    hosts = (one for one in run.executions if one.app is None)
    # Beside apps, a table alone is there only to say whose their processes are.
    hosts = (one for one in hosts if not run.apps or any(wall_times([one])) or cpu_profiles(one))
    return list(filter(None, (_of_host([one], _table_of(one)) for one in hosts)))


def attached_hosts(run: StoredRun) -> list[HostProcesses]:
    """Of a look that is narrowed to some programs: it starts nothing, and has no windows."""
    if run.windows or any(app.kind != "attach" for app in run.apps.values()):
        return []
    tables = {one.host: _table_of(one) for one in run.executions if one.app is None}
    by_host = grouped((one for one in run.executions if one.app), lambda one: one.host).items()
    return list(filter(None, (_of_host(own, tables.get(host)) for host, own in by_host)))


def _table_of(execution: Execution) -> ProcessTable | None:
    return next(filter(None, (one.reading.processes for one in execution.captures)), None)


def _of_host(executions: list[Execution], table: ProcessTable | None) -> HostProcesses | None:
    """`executions` are the whole host's, or those of its apps."""
    found, first, has_profile, lengths = _Found(), executions[0], False, []
    for execution in executions:
        known, walls, profiles = set(found), list(wall_times([execution])), cpu_profiles(execution)
        for wall in walls:
            _add_wall(found, replace(execution, app=None), wall)
        for profile in profiles:
            _add_profile(found, profile)
        context, has_profile = context_of(execution) or Context(), has_profile or bool(profiles)
        for one in (found[key] for key in found.keys() - known):
            one.app = execution.app
            one.cgroup = context.cgroup if one.app else context.cgroups.get(one.pid or 0)
        waited = sum(span[1] - span[0] for wall in walls if (span := wall.span))
        lengths += [waited or execution.seconds or 0.0] if walls or profiles else []
    if table and not first.app:
        lengths = [table.seconds]
    if not (seconds := max(lengths, default=0.0)):
        return None
    if has_profile or table:  # which have that time, under the tasks' own names or their parents'
        found = _Found((key, one) for key, one in found.items() if one.name != BRIEF)
    for row in table.processes if table else ():
        if not first.app or row.pid in found:
            _add_count(found.of(row.pid, row.name, is_last=True), row, has_profile)
    _count_once(found)
    ranked = sorted(found.values(), key=lambda one: (-one.cpu_seconds, one.name, one.pid or 0))
    return HostProcesses(first.host, seconds, ranked)


class _Found(dict[_Key, Process]):
    """A process may take another name, and goes by its last."""

    def of(self, pid: int | None, name: str, is_last: bool = False) -> Process:
        if (process := self.get(key := _key(pid, name))) is None:
            process = self[key] = Process(name, pid or None)
        if is_last and not process.name.startswith(name):
            process.name = name
        return process


def _key(pid: int | None, name: str) -> _Key:
    return pid or name[:LONGEST_COMM]


def _add_count(process: Process, row: CountedProcess, has_profile: bool) -> None:
    process.user, process.container = row.user, row.container
    process.was_there, process.has_ended = not row.is_new, row.has_ended
    _set_seconds(process, max(row.cpu, process.cpu_seconds if row.has_ended else 0.0))
    if not has_profile:  # nothing else has seen those children
        process.cpu_seconds += row.brief


def _count_once(found: _Found) -> None:
    """A profile keeps only so many pids. The samples of the others may be of counted processes."""
    unsampled = Sums[str]()
    for one in (one for one in found.values() if one.pid):
        unsampled[one.name[:LONGEST_COMM]] += max(0.0, one.cpu_seconds - one.functions.total())
    for name, one in found.items():
        if isinstance(name, str) and one.functions and unsampled[name]:
            rest = one.cpu_seconds - unsampled[name]
            _set_seconds(one, rest if rest > _CHANCE * one.cpu_seconds else 0.0)


def _set_seconds(process: Process, seconds: float) -> None:
    process.cpu_seconds = seconds
    if (sampled := process.threads.total()) > seconds:
        process.threads = Sums((k, own * seconds / sampled) for k, own in process.threads.items())


def _add_wall(found: _Found, execution: Execution, wall: WallTime) -> None:
    doings, table = wall.activities, wall.table
    is_running = np.array([one.state == "running" for one in doings], bool)[wall.activity]
    ran = np.bincount(wall.thread, wall.seconds * is_running, len(wall.threads))
    life = np.bincount(wall.thread, wall.seconds, len(wall.threads))
    owners = [found.of(_pid_of(one), one.process, is_last=True) for one in wall.threads]
    for at in np.flatnonzero(ran).tolist():
        owners[at].threads[wall.threads[at].name] += float(ran[at])
        owners[at].cpu_seconds += float(ran[at])
    # A mutex, a timer or a pipe holds up only a thread that has something to do.
    is_at_work = (ran >= limits.AT_WORK * life)[wall.thread]
    is_at_work &= ~np.array([one.is_idle for one in doings], bool)[wall.activity]
    rows = ~is_running & (is_at_work | (roles_of_rows(execution, wall) == WORKING))
    columns = wall.thread[rows], wall.activity[rows], own_frames(table)[wall.stack[rows]]
    for (thread, doing, frame), seconds in _sums(columns, wall.seconds[rows]):
        activity = doings[doing]
        is_named = frame >= 0 and activity.state == "blocked"
        function = table.frames[frame].function if is_named else None
        owners[thread].waits[Wait(activity, function)] += seconds


def _pid_of(thread: Thread) -> int | None:
    return None if thread.process == BRIEF else thread.pid


def _add_profile(found: _Found, profile: Profile) -> None:
    owners, owner = owners_of(profile)
    table, seconds = profile.table, profile.weight * (profile.seconds_per_weight or 0.0)
    processes = [found.of(one.pid, one.process) for one in owners]
    for (at, leaf), spent in _sums((owner, table.leaf[profile.stack]), seconds):
        processes[at].functions[table.frames[leaf].function] += spent
    # Looks miss the last moments of a thread, and all of a brief one.
    sampled = defaultdict[Process, Sums[str]](Sums)
    for one, own, spent in zip(
        processes, owners, np.bincount(owner, seconds, len(owners)).tolist(), strict=True
    ):
        sampled[one][own.thread or one.name] += spent
    for one, threads in sampled.items():
        if threads.total() > one.cpu_seconds:
            one.threads, one.cpu_seconds = threads, threads.total()
    for (at, frame), spent in _sums((owner, own_frames(table)[profile.stack]), seconds):
        if frame >= 0:
            processes[at].callers[table.frames[frame].function] += spent


def _sums(columns: Sequence[IntArray], seconds: FloatArray) -> Iterator[tuple[list[int], float]]:
    """For each distinct row of the columns, whose values are -1 or more."""
    sizes = [int(column.max(initial=0)) + 2 for column in columns]
    keys = np.ravel_multi_index([column.astype(np.int64) + 1 for column in columns], sizes)
    distinct, which = np.unique(keys, return_inverse=True)
    rows = np.stack(np.unravel_index(distinct, sizes), axis=1) - 1
    return zip(rows.tolist(), np.bincount(which, seconds, len(distinct)).tolist(), strict=True)


def owners_of(profile: Profile) -> tuple[Sequence[Owner], IntArray]:
    """Where its source has none, a thread's name stands for its process."""
    if len(profile.owner):
        return profile.owners, profile.owner
    distinct, which = np.unique(profile.table.root[profile.stack], return_inverse=True)
    names = (profile.table.frames[root].function for root in distinct.tolist())
    return [Owner(name, None, name) for name in names], which


def narrowed(execution: Execution, processes: Sequence[Process]) -> Execution:
    """A whole host's recording, as if it had been of these of its processes alone."""
    keys = {_key(one.pid, one.name) for one in processes}

    def rows(whose: Sequence[Owner], column: IntArray) -> IntArray:
        is_taken = [_key(one.pid, one.process) in keys for one in whose]
        return np.flatnonzero(np.array(is_taken, bool)[column])

    def cut(capture: Capture) -> Capture:
        reading = replace(capture.reading)
        reading.profiles = [one.rows(rows(*owners_of(one))) for one in reading.profiles]
        if wall := reading.wall_time:
            whose = [Owner(one.process, _pid_of(one), one.name) for one in wall.threads]
            reading.wall_time = wall.rows(rows(whose, wall.thread))
        if reading.context:  # the rest of it is of the host's busiest processes
            cgroup = processes[0].cgroup or Cgroup()
            reading.context = replace(reading.context, cgroup=cgroup, cpus=None, nice=None)
        return replace(capture, reading=reading)

    return replace(execution, captures=list(map(cut, execution.captures)))

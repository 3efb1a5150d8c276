"""The host's processes, as the kernel's records tell of them: whose they are, and what they run."""

import os
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.ours import is_ours
from fleetprof.agent.profiler.binaries import Binaries
from fleetprof.agent.profiler.space import Space

_MOST_ANCESTORS = 64


class Task:
    """A process."""

    __slots__ = ("has_exited", "is_ours", "names", "owners", "parent", "space")

    def __init__(self, parent: int, owners: frozenset[int]) -> None:
        self.parent, self.has_exited = parent, False
        self.owners = owners  # the recordings of the apps that it is part of
        self.space: Space | None = None  # None: to be read from /proc, once it is needed
        self.names: dict[int, str] = {}  # of its threads
        self.is_ours: bool | None = None  # fleetprof's own; None: to be found out when needed


class Tasks:
    def __init__(self) -> None:
        self.binaries = Binaries()
        self.by_pid: dict[int, Task] = {}
        self.follows_all = False  # if not, no file of a process without an owner is looked at
        self.map_writers: set[int] = set()  # the owners whose runtimes we told to write maps
        # A thread runs on in the kernel after its exit is told, so it is kept for one more slice.
        self._ending: list[tuple[Task, int, int]] = []
        self._ended: list[tuple[Task, int, int]] = []

    def find(self, pid: int, depth: int = 0) -> Task:
        """One whose birth we missed belongs where its parent does."""
        task = self.by_pid.get(pid)
        if task is None:
            process = procfs.look_up(pid) if depth < _MOST_ANCESTORS else None
            parent = process.parent if process else 0
            owners = self.find(parent, depth + 1).owners if parent else frozenset()
            task = self.by_pid[pid] = Task(parent, owners)
            self._ending.append((task, pid, 0))
        return task

    def adopt(self, pid: int, owner: int) -> bool:
        """Whether we may read its memory map."""
        task = self.find(pid)
        task.owners |= {owner}
        task.space, task.names = Space(self.binaries), {}
        self.name(task, pid, pid)
        try:
            task.space.read(pid)
        except OSError as error:
            return not isinstance(error, PermissionError)
        return True

    def living(self, owner: int) -> list[int]:
        """With those of their children whose forks we have not heard of."""
        known = procfs.look_up_all(pid for pid, task in self.by_pid.items() if owner in task.owners)
        # The pid of one that has ended may be another's by now, unless it has threads left.
        known = [one for one in known if one.state == b"Z" or not self.by_pid[one.pid].has_exited]
        return [one.pid for one in procfs.with_kin(known)]

    def has_living(self, owner: int) -> bool:
        return any(owner in task.owners and not task.has_exited for task in self.by_pid.values())

    def space(self, task: Task, pid: int) -> Space:
        if task.space is None:
            task.space = Space(self.binaries)
            with suppress(OSError):
                task.space.read(pid)
        return task.space

    def name(self, task: Task, pid: int, tid: int) -> str:
        if tid not in task.names:
            comm = files.peek(f"/proc/{pid}/task/{tid}/comm")[:-1]
            task.names[tid] = os.fsdecode(comm) or task.names.get(pid, "")
        return task.names[tid]

    def is_ours(self, task: Task, pid: int) -> bool:
        if task.is_ours is None:
            task.is_ours = is_ours(pid, self.name(task, pid, pid), task.parent)
        return task.is_ours

    def on_fork(self, pid: int, tid: int, parent_pid: int, parent_tid: int) -> None:
        parent = task = self.find(parent_pid)
        if pid != parent_pid:
            task = self.by_pid[pid] = Task(parent_pid, parent.owners)
        if task.owners or self.follows_all:
            task.names[tid] = self.name(parent, parent_pid, parent_tid)
            if task is not parent:
                task.space = self.space(parent, parent_pid)
                task.space.is_shared = True

    def on_name(self, pid: int, tid: int, name: str, is_exec: bool) -> None:
        task = self.find(pid)
        if pid == tid:
            task.is_ours = None
        if is_exec:
            task.space, task.names, task.has_exited = None, {}, False
        if task.owners or self.follows_all:
            task.names[tid] = name
            if is_exec:
                task.space = Space(self.binaries)
                task.space.command = name

    def on_map(
        self, pid: int, span: tuple[int, int, int], file: tuple[int, int], path: str, at: float
    ) -> None:
        task = self.find(pid)
        if task.owners or self.follows_all:
            task.space = self.space(task, pid).own()
            task.space.map((pid, task.parent), span, file, path, at)
        else:
            task.space = None

    def on_exit(self, pid: int, tid: int) -> None:
        if pid in self.by_pid:
            self.by_pid[pid].has_exited |= pid == tid
            self._ending.append((self.by_pid[pid], pid, tid))
            if pid == tid:
                self._on_process_exit(pid, self.by_pid[pid])

    def _on_process_exit(self, pid: int, task: Task) -> None:
        # A brief Node has a map, though it may never have made code.
        if task.owners & self.map_writers and os.path.lexists(f"/tmp/perf-{pid}.map"):
            self.binaries.jit_maps.note(pid, task.parent)
        self.binaries.jit_maps.on_exit(pid)

    def on_loss(self) -> None:
        """Any record may be among the lost, so the living are read again."""
        living = set(procfs.all_pids())
        for pid, task in list(self.by_pid.items()):
            if pid in living:
                self._read_again(task, pid)
                self._ending.append((task, pid, 0))

    def _read_again(self, task: Task, pid: int) -> None:
        """One that is being sampled may end before its next samples are read, so it cannot wait."""
        space, names = task.space, task.names
        task.space, task.names = None, {}
        if space and space.sites:
            self.name(task, pid, pid)
            if not self.space(task, pid).mappings:  # it is ending already
                task.space, task.names = space, names

    def disown(self, owner: int) -> None:
        for task in self.by_pid.values():
            if owner in task.owners:
                task.owners -= {owner}

    def forget_ended(self) -> None:
        ended, self._ended, self._ending = self._ended, self._ending, []
        living = set(procfs.all_pids()) if ended else set()
        for task, pid, tid in ended:
            if self.by_pid.get(pid) is not task:
                continue
            if pid not in living:
                del self.by_pid[pid]
            elif tid == pid:  # a zombie, or its other threads go on
                self._ending.append((task, pid, tid))
            else:
                task.names.pop(tid, None)

    def tidy(self) -> None:
        """Let go of the files that no sampled process has mapped."""
        spaces = set()
        for task in self.by_pid.values():
            if not (task.owners or self.follows_all):
                task.space = None
            elif task.space:
                spaces.add(task.space)
        mapped = {one.binary for space in spaces for one in space.mappings if one.binary}
        self.binaries.jit_maps.keep_only(
            {m.name for s in spaces for m in s.mappings if not m.binary}
        )
        if self.binaries.tidy(mapped, sum(len(space.sites) for space in spaces)):
            for space in spaces:
                space.sites.clear()

"""From the rings' records to tallies: in order of time, and each sample with its stack."""

import time

from fleetprof.agent import files
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.programs import LONGEST_COMM
from fleetprof.agent.profiler.clocks import Clock
from fleetprof.agent.profiler.ring import COMM, EXIT, FORK, LOST, MMAP2, SAMPLE, Ring
from fleetprof.agent.profiler.tally import Tally
from fleetprof.agent.profiler.tasks import Task, Tasks
from fleetprof.agent.stacks.table import frame_of
from fleetprof.agent.stacks.walk import BROKEN, WHOLE, Site, StackCopy, walk

# DWARF's numbers of the registers in a sample: ax, bx, cx, dx, si, di, bp, sp, ip, r8 to r15.
_REGISTERS = (0, 3, 2, 1, 4, 5, 6, 7, 16, *range(8, 16))
_BP, _SP, _IP = 6, 7, 8
_KERNEL_PART, _USER_PART = (1 << 64) - 128, (1 << 64) - 512  # markers in a call chain
_ABI_64, _IS_EXEC = 2, 1 << 13 + 32
_FRAMES_A_SAMPLE = 20  # a sample itself costs as much to write as so many of its frames
_LOW = 0xFFFFFFFF
_UNKNOWN = Site(None)
_UNKNOWN.frame = frame_of("[unknown]")


class Decoder:
    def __init__(self, rings: list[Ring], is_per_cpu: bool, lead: int) -> None:
        """`lead` is how far our monotonic clock is ahead of the records', in nanoseconds."""
        self._rings, self._is_per_cpu, self._lead = rings, is_per_cpu, lead
        self.tasks = Tasks()
        self.clocks: dict[int, tuple[Clock, int]] = {}  # by an event's id, with its period
        self.tallies: dict[int, Tally] = {}
        self.has_seen_kernel = False
        # Since whoever wants them last set them to 0.
        self.nanoseconds = self.lost = 0
        self.sideband_seconds = 0.0

    def now(self) -> int:
        return int(time.monotonic() * 1e9) - self._lead

    def drain(self, until: int) -> None:
        """Whatever led to a record from before `until`, such as its fork, is in a ring by now."""
        records: list[tuple[int, int, int, int, Ring]] = []
        for ring in self._rings:
            ring.records(until, records)
        records.sort()
        for at, position, end, kind, ring in records:
            if kind == SAMPLE:
                self._sample(ring, position, end, at)
            else:
                began = time.monotonic()
                self._sideband(ring, position, end, at, kind)
                self.sideband_seconds += time.monotonic() - began
        for ring in self._rings:
            ring.release()

    def _sideband(self, ring: Ring, position: int, end: int, at: int, kind: int) -> None:
        header, first, second = ring.some(position, 3)
        pid, tid = first & _LOW, first >> 32
        if kind == LOST:
            for tally in self.tallies.values():
                tally.lost += second if tally.since <= at else 0
            ring.was_full = False
            if not self.lost:  # later ones wait for the review, since looking takes time too
                self.tasks.on_loss()
            self.lost += second
        elif not 0 < pid < 1 << 31:
            return
        elif kind == MMAP2:
            size, offset, device, inode = ring.some(position + 3, 4)
            span, path = (second, second + size, offset), ring.text(position + 9, end - 3)
            wall = time.time() - (self.now() - at) / 1e9
            self.tasks.on_map(pid, span, (device, inode), path, wall)
        elif kind == FORK:
            self.tasks.on_fork(pid, second & _LOW, first >> 32, second >> 32)
        elif kind == EXIT:
            self.tasks.on_exit(pid, second & _LOW)
            event = ring.some(end - 1, 1)[0]
            if event in self.clocks and not self._is_per_cpu:
                self._on_events_end(self.clocks[event][0], pid, second & _LOW)
        elif kind == COMM:
            self.tasks.on_name(pid, tid, ring.text(position + 2, end - 3), bool(header & _IS_EXEC))

    def _on_events_end(self, clock: Clock, pid: int, tid: int) -> None:
        """A thread's also end when it runs a program that gives it more rights, such as sudo."""
        clock.newest.pop(tid, None)
        process = procfs.look_up(pid) if pid == tid else None
        if process and not process.is_exiting and not files.peek(f"/proc/{pid}/auxv"):
            # The first look may have come just before an ordinary end.
            again = procfs.look_up(pid)
            for tally in clock.tallies.values() if again and not again.is_exiting else ():
                tally.facts["escaped"] = process.name

    def _sample(self, ring: Ring, position: int, end: int, at: int) -> None:
        words, mask = ring.words, ring.mask
        who, event = words[position + 2 & mask], words[position + 4 & mask]
        pid, tid = who & _LOW, who >> 32
        if event not in self.clocks or pid >> 31:  # that of a task at its very end is -1
            return
        clock, period = self.clocks[event]
        task = self.tasks.by_pid.get(pid) or self.tasks.find(pid)
        if not self._is_per_cpu:
            newest = clock.newest.setdefault(tid, {})
            if newest.get(ring.cpu, 0) > event:
                return
            newest[ring.cpu] = event
            if not task.owners:
                task.owners = frozenset(clock.tallies)
        if clock.wanted > period == clock.period:
            clock.unkept += period
            if clock.unkept < clock.wanted:
                return
            period, clock.unkept = clock.unkept, 0
        sample = None
        for key in clock.tallies if self.tasks.follows_all or not self._is_per_cpu else task.owners:
            tally = clock.tallies.get(key)
            is_its = key in task.owners or not self._is_per_cpu
            if tally and (tally.is_whole_host or (is_its and tally.is_foreign)):
                is_its = task.is_ours is False or not self.tasks.is_ours(task, pid)
            if tally and is_its and tally.since <= at < tally.until:
                if sample is None:
                    stack = self._stack(ring, position + 5, end, task, pid)
                    process = self._name(task, pid, pid)
                    thread = process if tid == pid else self._name(task, pid, tid)
                    sample = (at, period, thread, process, pid, *stack)
                    self.nanoseconds += period
                tally.samples.append(sample)
                tally.frames += len(sample[6]) + _FRAMES_A_SAMPLE

    def _name(self, task: Task, pid: int, tid: int) -> str:
        """The kernel keeps only the start of a long one."""
        name = task.names.get(tid) or self.tasks.name(task, pid, tid)
        if len(name) == LONGEST_COMM and task.space and task.space.program.startswith(name):
            return task.space.program
        return name

    def _stack(
        self, ring: Ring, position: int, end: int, task: Task, pid: int
    ) -> tuple[list[int], list[Site], str]:
        """`position` is that of the call chain's length. Registers and the stack's top follow."""
        words, mask = ring.words, ring.mask
        length = min(words[position & mask], end - position - 2)
        first, registers = position + 1, position + length + 2
        kernel: list[int] = []
        if length and words[first & mask] == _KERNEL_PART:
            kernel = ring.some(first + 1, length - 1)
            if _USER_PART in kernel:
                del kernel[kernel.index(_USER_PART) :]
            first, self.has_seen_kernel = first + len(kernel) + 1, True
        abi, copy = words[registers - 1 & mask], registers + len(_REGISTERS) + 1
        if (
            not abi or copy >= end
        ):  # a thread of the kernel's, or a process that has left its memory
            return kernel, [], WHOLE
        space, ip = task.space or self.tasks.space(task, pid), words[registers + _IP & mask]
        room = end - copy - 1
        if room <= 1:  # no callers were asked for
            return kernel[:1], [] if kernel else [space.site(ip) or _UNKNOWN], WHOLE
        size = min(words[end - 1 & mask], 8 * room) if abi == _ABI_64 else 0
        sites, ending = walk(
            space,
            StackCopy(words, copy, words[registers + _SP & mask], size),
            ip,
            words[registers + _BP & mask],
            lambda: dict(zip(_REGISTERS, ring.some(registers, len(_REGISTERS)))),
            lambda: ring.some(first + 1, max(0, registers - first - 2)),
        )
        if sites:
            return kernel, sites, ending
        # In the midst of an exec, the registers are still those of the last program.
        return (kernel, sites, WHOLE) if kernel else (kernel, [_UNKNOWN], BROKEN)

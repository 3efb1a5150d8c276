"""What whole hosts are doing, with those that do the same as one."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.processes import HostProcesses, Process, Wait
from fleetprof.analysis.sums import Sums
from fleetprof.model.context import Cgroup
from fleetprof.model.selection import grouped

_FOR_A_CORE = ("contention", "affinity")


@dataclass(frozen=True, eq=False)
class Program:
    """A host's processes of one name, user and container, as far as they did anything."""

    host: str
    seconds: float
    processes: list[Process]  # the busiest first

    @property
    def name(self) -> str:
        return self.processes[0].name

    @cached_property
    def cores(self) -> float:
        return sum(one.cpu_seconds for one in self.processes) / self.seconds

    @cached_property
    def functions(self) -> Sums[str]:
        return Sums.of(one.functions for one in self.processes)

    @cached_property
    def waits(self) -> Sums[Wait]:
        return Sums.of(one.waits for one in self.processes)

    @cached_property
    def hindered(self) -> Sums[str]:
        """By cause, how many of its threads are held up at a time."""
        found = Sums[str]()
        for wait, seconds in self.waits.items():
            if wait.is_hindrance:
                found[wait.activity.cause] += seconds / self.seconds
        return found

    @cached_property
    def load(self) -> float:
        """In threads that run or want to. A blocked one counts for less."""
        held = self.hindered
        queued = sum(held[cause] for cause in (*_FOR_A_CORE, "quota"))
        return self.cores + queued + limits.BLOCKED_WEIGHT * (held.total() - queued)

    @property
    def is_notable(self) -> bool:
        """A daemon that wakes now and then on a busy host may queue far longer than it runs."""
        held = sum(n for cause, n in self.hindered.items() if cause not in _FOR_A_CORE)
        return self.cores >= limits.NOTABLE_CORES or held >= limits.NOTABLE_THREADS


class Loss(NamedTuple):
    """A daemon ended; or processes in a program's cgroup were killed for want of memory."""

    process: Process
    cgroup: Cgroup | None = None

    @property
    def kind(self) -> tuple[str, bool]:
        return self.process.name, self.cgroup is None


class Picture(NamedTuple):
    hosts: tuple[str, ...]
    shortages: tuple[str, ...]
    losses: list[Loss]  # of its first host
    programs: list[list[Program]]  # each on all of the hosts that have it; the busiest first

    @property
    def load(self) -> float:
        return sum(one.load for some in self.programs for one in some) / len(self.hosts)


def programs_of(host: HostProcesses) -> list[Program]:
    """The greatest load first."""
    found = []
    for named in grouped(filter(_did_something, host.processes), lambda one: one.name).values():
        found += [Program(host.host, host.seconds, own) for own in _by_owner(named)]
    return sorted(found, key=lambda one: -one.load)


def _by_owner(named: list[Process]) -> Iterable[list[Process]]:
    """Whose a brief process was is not known, so it goes with the busiest of its name."""
    first = next(((one.user, one.container) for one in named if one.user), None)
    return grouped(named, lambda one: (one.user, one.container) if one.user else first).values()


def _did_something(process: Process) -> bool:
    return bool(process.cpu_seconds or process.waits or process.functions)


class _Host:
    def __init__(self, host: HostProcesses, shortages: Iterable[str], daemons: set[str]) -> None:
        self.name, self.programs = host.host, programs_of(host)
        self.shortages = tuple(dict.fromkeys([*shortages, *_limits_met(self.programs)]))
        self.losses = [*_kills(host), *_ended(host, daemons)]
        self.marks = self.shortages, {one.kind for one in self.losses}
        self.by_name = {
            name: Program(host.host, host.seconds, [p for one in own for p in one.processes])
            for name, own in grouped(self.programs, lambda one: one.name).items()
        }
        self.notable = [name for name, one in self.by_name.items() if one.is_notable]
        if sum(one.cores for one in self.programs) >= limits.IDLE_CORES:
            self.notable = self.notable or [self.programs[0].name]

    def is_like(self, other: "_Host") -> bool:
        return self.marks == other.marks and all(
            _are_alike(self.by_name.get(name), other.by_name.get(name))
            for name in (*self.notable, *other.notable)
        )


def _kills(host: HostProcesses) -> Iterable[Loss]:
    """The busiest process in a cgroup stands for it."""
    struck = (one for one in host.processes if one.cgroup and one.cgroup.oom_kills)
    return (Loss(own[0], own[0].cgroup) for own in grouped(struck, lambda x: id(x.cgroup)).values())


def _lasting(host: HostProcesses) -> set[str]:
    return {one.name for one in host.processes if one.was_there and not one.has_ended}


def _daemons(hosts: Sequence[HostProcesses]) -> set[str]:
    """The programs that ran throughout on half of a host's peers. Jobs and shells come and go."""
    counts = Counter(name for host in hosts for name in _lasting(host))
    return {name for name, count in counts.items() if 2 * count >= len(hosts) - 1}


def _ended(host: HostProcesses, daemons: set[str]) -> Iterable[Loss]:
    gone = daemons - _lasting(host)
    ended = (one for one in host.processes if one.was_there and one.name in gone)
    return (Loss(own[0]) for own in grouped(ended, lambda one: one.name).values())


def _limits_met(programs: list[Program]) -> Iterable[str]:
    for program in programs:
        if program.hindered["quota"] >= limits.NOTABLE_THREADS:
            yield "CPU quota"
        cgroups = (one.cgroup for one in program.processes if one.cgroup)
        is_paging = program.hindered["memory"] >= limits.NOTABLE_THREADS
        if is_paging and any(one.memory_hits for one in cgroups):
            yield "memory in a cgroup"


def _are_alike(one: Program | None, other: Program | None) -> bool:
    if not (one and other):  # so little that chance may hide it on the other host
        return (lone := one or other) is None or lone.load < limits.SAME_CORES
    causes = {*one.hindered, *other.hindered}
    return (
        _are_near(one.cores, other.cores, limits.SAME_CORES)
        and all(_are_near(one.hindered[c], other.hindered[c], limits.SAME_THREADS) for c in causes)
        and _has_hot_spot_of(one, other)
        and _has_hot_spot_of(other, one)
    )


def _are_near(first: float, second: float, margin: float) -> bool:
    return abs(first - second) <= max(margin, limits.SAME_LOAD * max(first, second))


def _has_hot_spot_of(one: Program, other: Program) -> bool:
    if not (one.functions and other.functions) or other.cores < limits.SAME_CORES:
        return True
    ((function, seconds),) = other.functions.largest(1)
    share, own = seconds / other.functions.total(), one.functions[function] / one.functions.total()
    return share - own < limits.SAME_HOT_SPOT


def pictures_of(
    hosts: Sequence[HostProcesses], shortages: Mapping[str, list[str]]
) -> list[Picture]:
    """The rarest first, and of those the busiest."""
    folds: list[list[_Host]] = []
    daemons = _daemons(hosts)
    seen = [_Host(one, shortages.get(one.host, ()), daemons) for one in hosts]
    # Each is held against the first of a fold, so those with the usual load must come first.
    usual = sorted(map(_load, seen))[len(seen) // 2] if seen else 0.0
    for host in sorted(seen, key=lambda one: abs(_load(one) - usual)):
        if fold := next((fold for fold in folds if host.is_like(fold[0])), None):
            fold.append(host)
        else:
            folds.append([host])
    order = {one.name: place for place, one in enumerate(seen)}
    pictures = [_picture(sorted(fold, key=lambda one: order[one.name])) for fold in folds]
    return sorted(pictures, key=lambda one: (len(one.hosts), not one.losses, -one.load))


def _load(host: _Host) -> float:
    return sum(host.by_name[name].load for name in host.notable)


def _picture(fold: list[_Host]) -> Picture:
    names = dict.fromkeys(name for host in fold for name in host.notable)
    if len(fold) > 1:
        programs = [[host.by_name[n] for host in fold if n in host.by_name] for n in names]
    else:
        own = grouped((x for x in fold[0].programs if x.name in names), lambda one: one.name)
        programs = [[x] for some in own.values() for x in some if x.is_notable or x is some[0]]
    programs.sort(key=lambda some: -fmean(one.load for one in some))
    return Picture(tuple(host.name for host in fold), fold[0].shortages, fold[0].losses, programs)

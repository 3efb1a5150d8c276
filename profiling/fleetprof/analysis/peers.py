"""Who can be compared with whom: the hosts, or ranks, that ran one app in the same way."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice, pairwise
from statistics import median

from fleetprof.analysis.condense import condensed, with_stacks
from fleetprof.analysis.profile import Profile, profile_of
from fleetprof.analysis.stats import usable
from fleetprof.model.readings import Stacks
from fleetprof.model.run import AppRecord, Execution, StoredRun, Window

# Windows that differ only in these labels are repeats of one another.
_COUNTING_LABELS = frozenset({"i", "iter", "iteration", "repeat", "rep", "round", "run", "trial"})


@dataclass(frozen=True, eq=False)
class Member:
    """A host or a rank. Its figures are medians over rounds, so one bad round blames nobody."""

    host: str
    rank: int | None
    units: list[Execution]
    profiles: list[Profile]  # one for each round that has a sound one
    wall: float | None

    @cached_property
    def working(self) -> float:
        return median(profile.working_seconds for profile in self.profiles)

    @cached_property
    def waiting(self) -> float:
        return median(profile.waiting_seconds for profile in self.profiles)

    def metric(self, name: str) -> float | None:
        values = [value for unit in self.units if usable(value := unit.metrics.get(name))]
        return median(values) if values else None


@dataclass(frozen=True, eq=False)
class Group:
    app: AppRecord | None  # None: whole hosts
    members: list[Member]
    variant: str | None = None
    windows: Sequence[Window] = ()  # the repeats of one window, if the group is cut to it

    @property
    def where(self) -> str:
        """The end of a sentence about the group."""
        parts = [f", with {self.variant}"] if self.variant else []
        if self.windows:
            window = self.windows[0]
            name = window.id if len(self.windows) == 1 else repeated_name(window)
            parts.append(f", in window {name}")
        return "".join(parts)


def peers_of(member: Member, members: list[Member]) -> list[Member]:
    """Those on other hosts, if there are enough. In a crowd, everyone: then one median serves."""
    if len(members) > 32:
        return members
    elsewhere = [other for other in members if other.host != member.host]
    return elsewhere if len(elsewhere) > 1 else [other for other in members if other is not member]


def app_groups(run: StoredRun) -> Iterator[Group]:
    """One group for each app and variant. Pools share out unequal work, and are not among them."""
    rounds = {window.id: window for window in run.windows if window.is_round}
    found: defaultdict[tuple[str, str | None], list[Execution]] = defaultdict(list)
    for unit in run.executions:
        window = rounds.get(unit.round or "")
        if unit.app is not None and unit.task is None and not (window and window.warmup):
            found[unit.app, window.variant if window else None].append(unit)
    for (app, variant), units in found.items():
        members = _members(_finished(run, units))
        if len(members) > 1:
            yield Group(run.apps.get(app, AppRecord(app)), members, variant)


def host_group(run: StoredRun) -> Group:
    return Group(
        None, _members(_finished(run, [unit for unit in run.executions if unit.app is None]))
    )


def window_groups(run: StoredRun, group: Group) -> Iterator[Group]:
    """The group again for each window that a harness opened, repeats of it taken together."""
    repeats: defaultdict[str, list[Window]] = defaultdict(list)
    for window in run.windows:
        if not window.is_round:
            repeats[repeated_name(window)].append(window)
    if not repeats:
        return
    ordered = [[with_stacks(sound(u), _in_time_order) for u in m.units] for m in group.members]
    for windows in repeats.values():
        parts = [_cut(unit, window) for units in ordered for window in windows for unit in units]
        short = iter(condensed(parts))
        members = []
        for member in group.members:
            cut = [profile_of(list(islice(short, len(member.units))), window) for window in windows]
            if profiles := [profile for profile in cut if profile.seconds]:
                members.append(replace(member, profiles=profiles, wall=None))
        if len(members) > 1:
            yield replace(group, members=members, windows=windows)


def sound(unit: Execution) -> Execution:
    """Without damaged captures, whose missing samples would make the others look slow."""
    return replace(unit, captures=[c for c in unit.captures if c.reading.status == "ok"])


def _finished(run: StoredRun, units: list[Execution]) -> list[Execution]:
    """Those that ended well, and those that were stopped only after the others had ended."""
    lost = {name for name, host in run.hosts.items() if host.status in ("lost", "unreachable")}
    units = [unit for unit in units if unit.host not in lost]
    times = [unit.seconds or 0.0 for unit in units if unit.status == "ok"]
    usual = 0.9 * median(times) if times else 0.0
    return [
        unit
        for unit in units
        if unit.status == "ok"
        or (unit.status in ("timeout", "killed") and (unit.seconds or 0.0) >= usual)
    ]


def _members(units: list[Execution]) -> list[Member]:
    by_place: defaultdict[tuple[str, int | None], list[Execution]] = defaultdict(list)
    profiled: defaultdict[tuple[str, int | None], list[Profile]] = defaultdict(list)
    for unit, short in zip(units, condensed([sound(unit) for unit in units]), strict=True):
        by_place[unit.host, unit.rank].append(unit)
        if (profile := profile_of([short])).seconds:
            profiled[unit.host, unit.rank].append(profile)
    members = []
    for (host, rank), own in by_place.items():
        times = [unit.seconds for unit in own if unit.seconds]
        wall = median(times) if times else None
        members.append(Member(host, rank, own, profiled[host, rank], wall))
    return _from_one_start(members)


def level(walls: list[float], within: float = 0.04) -> bool:
    """Whether nearly all of the times are the same."""
    middle = median(walls)
    return sum(abs(wall - middle) <= within * middle + 0.01 for wall in walls) >= 0.9 * len(walls)


def _from_one_start(members: list[Member]) -> list[Member]:
    """If all end at one instant, whoever started first only waited longer, and is not slower."""
    first: dict[str | None, float] = {}
    for unit in (unit for member in members for unit in member.units):
        if unit.start is None or unit.end is None:
            return members
        first[unit.round] = min(unit.start, first.get(unit.round, unit.start))
    ends = [median((u.end or 0.0) - first[u.round] for u in member.units) for member in members]
    if not ends or not level(ends) or level([member.wall or 0.0 for member in members]):
        return members
    return [replace(member, wall=end) for member, end in zip(members, ends, strict=True)]


def repeated_name(window: Window) -> str:
    labels = [f"{k}={v}" for k, v in window.labels.items() if k not in _COUNTING_LABELS]
    return ",".join([window.name, *labels])


def _in_time_order(stacks: Stacks) -> Stacks:
    if all(a <= b for a, b in pairwise(stacks.time)):
        return stacks
    return _rows(stacks, sorted(range(len(stacks.time)), key=stacks.time.__getitem__))


def _cut(unit: Execution, window: Window) -> Execution:
    """Only the window's rows, found by bisection: a run can have thousands of windows."""
    captures = []
    for capture in unit.captures:
        stacks = capture.reading.stacks
        if stacks is not None and len(stacks.time) and capture.window is None:
            rows = range(*(bisect_left(stacks.time, edge) for edge in window.span(unit.host)))
            capture = replace(capture, reading=replace(capture.reading, stacks=_rows(stacks, rows)))
        captures.append(capture)
    return replace(unit, captures=captures)


def _rows(stacks: Stacks, rows: Sequence[int]) -> Stacks:
    return replace(
        stacks,
        names=[stacks.names[stacks.stack[row]] for row in rows],
        stack=range(len(rows)),
        time=[stacks.time[row] for row in rows],
        samples=[stacks.samples[row] for row in rows] if len(stacks.samples) else [],
        weight=[stacks.weight[row] for row in rows],
    )

"""Who can be compared with whom: the hosts, or ranks, that ran one app in the same way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import median

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.cpu_time import CpuTime, cpu_time
from fleetprof.analysis.sight import WHOLE, Sight, common_sight
from fleetprof.model.figures import usable
from fleetprof.model.run import AppRecord, Execution, StoredRun, Window
from fleetprof.model.selection import Selection, grouped, mark
from fleetprof.model.window_names import repeated_name

CROWD = 32  # among more members than this, one median of them all serves for each


@dataclass(frozen=True, eq=False)
class Member:
    """A host or a rank. Its figures are medians over rounds, so one bad round blames nobody."""

    host: str
    rank: int | None
    executions: list[Execution]
    profiles: list[CpuTime]  # one for each round that has a sound one
    wall: float | None

    @cached_property
    def working(self) -> float:
        return median(profile.working_seconds for profile in self.profiles)

    @cached_property
    def spinning(self) -> float:
        return median(profile.spinning_seconds for profile in self.profiles)

    def metric(self, name: str) -> float | None:
        return median(values) if (values := self.rounds_of(name)) else None

    def rounds_of(self, metric: str) -> list[float]:
        return [value for one in self.executions if usable(value := one.metrics.get(metric))]


@dataclass(frozen=True, eq=False)
class Group:
    app: AppRecord | None  # None: whole hosts
    members: list[Member]
    variant: str | None = None
    windows: Sequence[Window] = ()  # the repeats of one window, if the group is cut to it
    program: str | None = None  # to which whole hosts are cut

    @property
    def sight(self) -> Sight:
        """What all the members' profiles could see, and are cut to."""
        return next((time.sight for member in self.members for time in member.profiles), WHOLE)

    @property
    def where(self) -> str:
        """The end of a sentence about the group."""
        text = f", with {self.variant}" if self.variant else ""
        text += f", in {self.program}" if self.program else ""
        if self.windows:
            first, *repeats = self.windows
            text += f", in window {repeated_name(first) if repeats else first.id}"
        return text


def peers_of(member: Member, members: list[Member]) -> list[Member]:
    """Those on other hosts, if there are enough of them; in a crowd, everyone."""
    if len(members) > CROWD:
        return members
    elsewhere = [other for other in members if other.host != member.host]
    return elsewhere if len(elsewhere) > 1 else [other for other in members if other is not member]


def app_groups(run: StoredRun) -> Iterator[Group]:
    """One group for each app and variant. Pools share out unequal work, and are not among them."""
    selection = Selection(run, without=run.lost_hosts)
    for (app, variant), executions in selection.by_app_and_variant().items():
        members = members_of(run, [one for one in executions if one.task is None])
        if len(members) > 1:
            yield Group(run.apps[app], members, variant)


def window_groups(run: StoredRun, group: Group) -> Iterator[Group]:
    """The group again for each window that a harness opened, repeats of it taken together."""
    opened = (window for window in run.windows if not (window.is_round or window.error))
    sight = group.sight
    for windows in grouped(opened, repeated_name).values():
        members = []
        for member in group.members:
            cut = [cpu_time(map(sound, member.executions), window, sight) for window in windows]
            if profiles := [profile for profile in cut if profile.seconds]:
                members.append(replace(member, profiles=profiles, wall=None))
        if len(members) > 1:
            yield replace(group, members=members, windows=windows)


def sound(execution: Execution) -> Execution:
    """Without damaged captures, whose missing samples would make the others look slow."""
    return replace(execution, captures=[c for c in execution.captures if c.reading.status == "ok"])


def _finished(run: StoredRun, executions: list[Execution]) -> list[Execution]:
    """A profile that was cut off compares only with others that were cut off with it."""
    whole = [one for one in executions if not mark(run, one)]
    return whole or _stopped_together([one for one in executions if not run.overran(one)])


def _stopped_together(executions: list[Execution]) -> list[Execution]:
    """When none ended by itself, one that was stopped later only ran, or waited, for longer."""
    stopped = [one for one in executions if one.status in ("timeout", "killed") and one.seconds]
    usual = median(one.seconds or 0.0 for one in stopped) if stopped else 0.0
    return [
        one
        for one in stopped
        if abs((one.seconds or 0.0) - usual) <= limits.STOPPED_TOGETHER * usual
    ]


def members_of(run: StoredRun, executions: list[Execution]) -> list[Member]:
    members, finished = [], _finished(run, executions)
    sight = common_sight(finished)
    for (host, rank), own in grouped(finished, lambda one: (one.host, one.rank)).items():
        profiles = [time for one in own if (time := cpu_time([sound(one)], None, sight)).seconds]
        times = [one.seconds for one in own if one.seconds]
        members.append(Member(host, rank, own, profiles, median(times) if times else None))
    return _from_one_start(members)


def nearly_equal(walls: list[float], within: float = limits.SAME_TIME) -> bool:
    """Whether nearly all of the times are the same."""
    middle = median(walls)
    margin = within * middle + limits.SAME_TIME_SECONDS
    return sum(abs(wall - middle) <= margin for wall in walls) >= limits.SAME_TIME_MEMBERS * len(
        walls
    )


def _from_one_start(members: list[Member]) -> list[Member]:
    """If all end at one instant, whoever started first only waited longer, and is not slower."""
    first: dict[str | None, float] = {}
    for execution in (one for member in members for one in member.executions):
        if execution.start is None or execution.end is None:
            return members
        first[execution.round] = min(execution.start, first.get(execution.round, execution.start))
    ends = [
        median((one.end or 0.0) - first[one.round] for one in member.executions)
        for member in members
    ]
    if not ends or not nearly_equal(ends) or nearly_equal([m.wall or 0.0 for m in members]):
        return members
    return [replace(member, wall=end) for member, end in zip(members, ends, strict=True)]

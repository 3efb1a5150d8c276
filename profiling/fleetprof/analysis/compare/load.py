"""What else the machines had to do while each side ran, and how much slower that could make it."""

from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from fleetprof.analysis.compare.pairs import Pair
from fleetprof.analysis.compare.samples import whole_windows
from fleetprof.analysis.compare.sides import Side
from fleetprof.analysis.differences import busiest_stranger
from fleetprof.analysis.series_stats import sound_readings, stats_of
from fleetprof.analysis.wording import amount
from fleetprof.model.profiles import Span
from fleetprof.model.readings import Series
from fleetprof.model.run import Execution
from fleetprof.model.selection import elapsed, grouped
from fleetprof.model.units import parse
from fleetprof.store.totals import total
from fleetprof.text import fold_hosts

_SHORTEST = 0.5  # seconds; over less, a few scheduler ticks make any percentage
_STEAL_GAP = 3.0  # percent
_CORES_GAP, _CPUS_GAP = 0.25, 0.05  # cores, and a share of the machine's; both must be passed
_CROWDED, _QUEUED = 0.8, 0.1  # the share of its CPUs in use; of its apps' time spent in the queue
# Work on other cores slows ours through caches, memory and hyperthreads: by this, if it fills them.
_SHARING = 0.5


class MachineLoad(NamedTuple):
    hosts: tuple[str, ...]  # several, where they share a kernel
    cpus: int
    steal: float  # percent
    busy: float  # percent
    others: float | None  # cores that went to processes which are not the run's
    stranger: str | None  # the busiest of them
    used: float  # cores that went to the run's apps
    queued: float  # cores that its apps waited for


class Load(NamedTuple):
    """Of the machine on which the sides differ most."""

    differs: bool
    text: str
    base: MachineLoad
    run: MachineLoad


class Loads:
    def __init__(self, base: Side, run: Side, interleaved: bool) -> None:
        self._sides = base, run
        # Load that comes and goes with a variant, turn by turn, is that variant's own doing. And
        # where there is no app, the other processes are what is measured.
        self._blames_others = not interleaved and bool(run.run.apps)
        self._interleaved = interleaved
        ours, theirs = _machines(base), _machines(run)
        by_host = {host: one for one in ours for host in one.hosts}
        self._both = [
            (by_host.get(one.hosts[0], ours[n % len(ours)]), one)
            for n, one in enumerate(theirs if ours else ())
        ]
        self._differing = [both for both in self._both if _gap(*both) >= 1]
        self._apps = {h: {e.app for e in own} for h, own in _by_host(run.executions).items()}

    def summary(self) -> Load | None:
        if not self._both:
            return None
        ours, theirs = max(self._both, key=lambda both: _gap(*both))
        base, run = self._sides
        text = f"{_told(theirs)} in {run.label}, against {_told(ours)} in {base.label}."
        if not self._differing:
            return Load(False, f"The load was alike: {text}", ours, theirs)
        hosts = fold_hosts([host for _, one in self._differing for host in one.hosts])
        most = f"on {fold_hosts(theirs.hosts)}, " if self._differing[1:] else ""
        if self._interleaved and _extra_cores(ours, theirs) + _extra_cores(theirs, ours):
            text += " The sides took turns, so other processes excuse neither."
        return Load(True, f"The load differed on {hosts}: {most}{text}", ours, theirs)

    def excuse(self, pair: Pair, candidate: bool) -> float:
        """The most by which the load could have slowed that side, as a factor."""
        quantity, factor = pair.quantity, 1.0
        for ours, theirs in self._differing:
            # A peer that only runs the same app beside it cannot have slowed this host.
            is_peer = all(self._apps.get(host) == {quantity.app} for host in theirs.hosts)
            if pair.host in (None, *theirs.hosts) or not is_peer:
                calm, loaded = (ours, theirs) if candidate else (theirs, ours)
                factor = max(factor, self._factor(calm, loaded))
        if quantity.kind == "runtime" or quantity.better == "higher":
            return factor
        unit = parse(quantity.unit)
        if unit and unit.dimension == "B":
            return 1.0
        # A latency grows faster than the work slows, as requests queue up.
        return factor**2 if unit and unit.dimension == "s" else factor

    def _factor(self, calm: MachineLoad, loaded: MachineLoad) -> float:
        factor = 1.0
        if loaded.steal - calm.steal >= _STEAL_GAP:
            factor = max(1.0, _wanted(loaded) / _wanted(calm))
        if self._blames_others and (extra := _extra_cores(calm, loaded)):
            is_crowded = (loaded.busy + loaded.steal) / 100 >= _CROWDED
            if loaded.used and (is_crowded or loaded.queued - calm.queued > _QUEUED * loaded.used):
                # The apps lost no more cores than they had before, nor than the others took.
                factor = max(factor, min(calm.used, loaded.used + extra) / loaded.used)
            factor *= 1 + _SHARING * extra / loaded.cpus
        # What sleeps is not slowed by a lack of CPU.
        active = max(
            one.used + one.queued if self._apps else one.busy / 100 * one.cpus
            for one in (calm, loaded)
        )
        return 1 + (factor - 1) * min(1.0, active)


def _wanted(load: MachineLoad) -> float:
    """CPU time asked for, over that given. Steal alone grows with the work, whoever's it is."""
    return 1 + load.steal / max(load.busy, 1.0)


def _extra_cores(calm: MachineLoad, loaded: MachineLoad) -> float:
    """What other processes took beyond the calm side's, if it is enough to matter."""
    extra = 0.0 if calm.others is None or loaded.others is None else loaded.others - calm.others
    if extra >= max(_CORES_GAP, _CPUS_GAP * loaded.cpus):
        return extra
    # On a machine that was full already they can take little more, yet it may be half of ours.
    is_squeezed = _stretch(loaded) > (1 + _QUEUED) * _stretch(calm) and extra > _QUEUED * calm.used
    return extra if is_squeezed and (loaded.others or 0) >= _CORES_GAP else 0.0


def _stretch(load: MachineLoad) -> float:
    """How much longer the apps' work took for waiting in the queue."""
    return 1 + load.queued / load.used if load.used else 1.0


def _gap(base: MachineLoad, run: MachineLoad) -> float:
    """1 is just enough to mention."""
    cores = _extra_cores(base, run) + _extra_cores(run, base)
    return max(abs(run.steal - base.steal) / _STEAL_GAP, cores and max(1.0, cores / _CORES_GAP))


def _told(load: MachineLoad) -> str:
    steal = f"steal {amount(load.steal, '%')}"
    if load.others is None:
        return steal
    who = f" (most of all {load.stranger})" if load.stranger and load.others >= _CORES_GAP else ""
    return f"{steal} and {load.others:.2f} cores of other processes{who}"


def _by_host(executions: Iterable[Execution]) -> dict[str, list[Execution]]:
    return grouped(executions, lambda one: one.host)


def _machines(side: Side) -> list[MachineLoad]:
    run, apps = side.run, _by_host(side.executions)
    whole = [one for one in run.executions if one.app is None and one.host not in side.without]
    rounds = set(side.rounds)
    windows = whole_windows(side) or [window for window in run.windows if window.id in rounds]
    spans = [(window.start, window.end) for window in windows]
    if not spans:
        timed = [one for one in side.executions or whole if one.start and one.end]
        spans = [(one.start or 0, one.end or 0) for one in timed]
    if not side.rounds or sum(end - start for start, end in spans) < _SHORTEST:
        return []
    machines = grouped(whole, lambda one: run.hosts[one.host].kernel_id or one.host)
    found = (_machine(side, hosts, apps, spans) for hosts in machines.values())
    return [one for one in found if one]


def _machine(
    side: Side, hosts: list[Execution], apps: dict[str, list[Execution]], spans: list[Span]
) -> MachineLoad | None:
    def level(host: Execution, metric: str) -> float | None:
        own = (s for reading in sound_readings([host]) for s in reading.series if s.name == metric)
        outside = side.run.hosts[host.host].cpu_outside if metric == "cpu.others" else None
        return _mean(next(own, outside), spans)

    cpus, steal = side.run.hosts[hosts[0].host].facts.get("cpus"), level(hosts[0], "cpu.steal")
    busy = [value for host in hosts if (value := level(host, "cpu.busy")) is not None]
    outside = [value for host in hosts if (value := level(host, "cpu.others")) is not None]
    if steal is None or not busy or not isinstance(cpus, int):
        return None
    others = None
    if len(outside) == len(busy) == len(hosts):
        # Each host counts its neighbours' apps as foreign, so take every host's own off the whole.
        own = sum(busy) / 100 * cpus - sum(outside)
        others = max(0.0, fmean(busy) / 100 * cpus - own)
    executions = [one for host in hosts for one in apps.get(host.host, ())]
    seconds = sum(elapsed(own) or 0 for own in grouped(executions, lambda e: e.round).values())
    used, queued = (
        stats.sum / seconds if seconds and (stats := stats_of(executions, metric)) else 0.0
        for metric in ("app.cpu_time", "app.queue_time")
    )
    names = tuple(host.host for host in hosts)
    return MachineLoad(
        names, cpus, steal, fmean(busy), others, busiest_stranger(hosts), used, queued
    )


def _mean(series: Series | None, spans: list[Span]) -> float | None:
    if series is None:
        return None
    known = [
        (v, end - start) for start, end in spans if (v := total(series, (start, end))) is not None
    ]
    seconds = sum(length for _, length in known)
    return sum(value * length for value, length in known) / seconds if seconds else None

"""What each round of a side measured: the values that a comparison takes as its samples."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Literal, NamedTuple

from fleetprof.analysis.compare.sides import Side, variant_sides, whole_run
from fleetprof.analysis.cpu_time import CpuTime, cpu_time
from fleetprof.analysis.sight import WHOLE, Sight
from fleetprof.analysis.windows import recorded_in
from fleetprof.formats.counters import DERIVED
from fleetprof.model.figures import usable
from fleetprof.model.profile_choice import profiles_in, without_repeats
from fleetprof.model.readings import Quality, Scalar
from fleetprof.model.run import AppRecord, Execution, StoredRun, Window
from fleetprof.model.selection import (
    OVER_HOSTS,
    captures_of,
    counted_windows,
    cpu_seconds_of,
    elapsed,
    grouped,
    has_restart,
    hosts_left_out,
    over_rounds,
    spoiled_rounds,
    unmended,
)
from fleetprof.store.totals import is_ratio, totals

CPU_TIME = "sampled CPU time"
CUT = "it was stopped before its own end"
_LEVELS = {*DERIVED, "app.rss"}  # the gauges that are worth comparing
_COMBINE = {**OVER_HOSTS, "typical": over_rounds}


class Quantity(NamedTuple):
    name: str
    kind: Literal["runtime", "metric", "counter", "energy"]
    app: str | None
    unit: str
    better: Literal["higher", "lower"] | None = None
    over_hosts: Literal["sum", "mean", "max", "min"] | None = None  # None: each is judged alone
    fail_above: float | None = None
    why_not: str | None = None  # why it does not decide
    window: str | None = None  # the name of the harness's window that it is of

    @property
    def decides(self) -> bool:
        """Counters and energy explain a verdict; they do not give one."""
        return self.kind in ("runtime", "metric") and bool(self.better) and not self.why_not

    @property
    def was_cut(self) -> bool:
        return self.why_not == CUT

    @property
    def title(self) -> str:
        return self.name if self.app is None else f"{self.app}: {self.name}"


HostKey = str | None  # a host; None for a pool, whose tasks go to other hosts in every round
Inexact = defaultdict[Quality, set[str]]  # the names of quantities
Sights = Mapping[str | None, Sight]  # by app, where it is not the whole


class Sample(NamedTuple):
    """One quantity in one round, or in one of a harness's windows."""

    run: str
    round: str | None
    start: float
    by_host: dict[HostKey, float]
    was_cut: bool = False


class Samples(NamedTuple):
    # By kind, app and name: the quantity, and a sample for each round that measured it.
    values: dict[tuple[str, str | None, str], tuple[Quantity, list[Sample]]]
    profiles: dict[tuple[str | None, HostKey], list[CpuTime]]  # by app and host; sound ones only
    places: defaultdict[str | None, set[HostKey]]  # where each app ran
    inexact: Inexact
    restarted: set[tuple[str | None, HostKey]]  # where that cost a profile
    sights: Sights  # to which the profiles are cut

    @classmethod
    def empty(cls, sights: Sights | None = None) -> "Samples":
        return cls({}, defaultdict(list), defaultdict(set), defaultdict(set), set(), sights or {})

    def is_placed_as(self, other: "Samples", app: str | None) -> bool:
        """Then a host that one side lacks is missing data. Else each side has its own hosts."""
        ours, theirs = self.places.get(app), other.places.get(app)
        if ours is None or theirs is None:
            return self.places.get(None) == other.places.get(None)
        return ours == theirs

    def add(self, quantity: Quantity, sample: Sample) -> None:
        """A runtime that was cut in one round decides in none: the rest are only its best."""
        key = quantity.kind, quantity.app, quantity.name
        known, samples = self.values.get(key, (quantity, []))
        samples.append(sample._replace(was_cut=quantity.was_cut))
        self.values[key] = quantity if quantity.was_cut else known, samples


class Measured(NamedTuple):
    variant: str | None
    quantity: Quantity
    host: str | None  # set where several hosts are each judged alone
    values: list[float]  # one for each round that counts


def deciding_values(run: StoredRun) -> list[Measured]:
    """What a comparison with this run would be decided by."""
    without = hosts_left_out(run)
    spoiled, found = spoiled_rounds(run, without), []
    variants = variant_sides(run, None)
    for side in variants or [whole_run(run, run.id, None)]:
        rounds = tuple(id for id in side.rounds if id not in spoiled)
        samples = samples_of(side._replace(rounds=rounds, without=without), explained=False)
        for quantity, some in samples.values.values():
            hosts = hosts_in(some) if quantity.decides else []
            for own in [hosts] if hosts and quantity.over_hosts else ([host] for host in hosts):
                if values := list(over(some, own, quantity.over_hosts or "sum").values()):
                    host = own[0] if len(own) < len(hosts) else None
                    found.append(Measured(side.label if variants else None, quantity, host, values))
    return found


def hosts_in(samples: list[Sample]) -> list[HostKey]:
    return list(dict.fromkeys(host for sample in samples for host in sample.by_host))


def over(samples: list[Sample], hosts: list[HostKey], how: str) -> dict[tuple[float, int], float]:
    """By when each round began. One that lacks a host would have a smaller sum, and is left out."""
    return {
        (sample.start, n): _COMBINE[how]([sample.by_host[host] for host in hosts])
        for n, sample in enumerate(samples)
        if all(host in sample.by_host for host in hosts)
    }


def samples_of(side: Side, explained: bool = True, sights: Sights | None = None) -> Samples:
    """`explained`: with the profiles and counters too, which take far longer."""
    run, by_round = side.run, grouped(side.executions, lambda one: one.round)
    hosts = side.whole_hosts
    samples = Samples.empty(sights)
    if side.windows is None:
        rounds = {window.id: window for window in run.windows}
        for id in side.rounds:
            _sample(samples, run, by_round[id] + hosts, rounds.get(id or ""), None, explained)
    for kind, repeats in grouped(whole_windows(side), side.kind_of).items():
        length = Quantity(f"window {kind}", "runtime", None, "s", "lower", window=kind)
        for window in repeats:
            samples.add(length, Sample(run.id, window.id, window.start, {None: window.seconds}))
            if side.windows is not None:
                _sample(samples, run, by_round[None] + hosts, window, kind, explained)
        for name, numbers in recorded_in(repeats).items():
            for window, (value, unit, better) in numbers:
                quantity = _within(Quantity(name, "metric", None, unit, better), kind)
                samples.add(quantity, Sample(run.id, window.id, window.start, {None: value}))
    return samples


def _within(quantity: Quantity, window: str | None) -> Quantity:
    if window is None:
        return quantity
    return quantity._replace(name=f"{quantity.name} in window {window}", window=window)


def whole_windows(side: Side) -> list[Window]:
    """A harness repeats a window as --repeat repeats a round. One around a failure is not whole."""
    counted = counted_windows(side.run) if side.timed else ()
    return [window for window in side.timed if window.id in counted and window.seconds > 0]


def _sample(
    samples: Samples,
    run: StoredRun,
    executions: list[Execution],
    window: Window | None,
    kind: str | None,
    explained: bool,
) -> None:
    measured: defaultdict[Quantity, dict[HostKey, float]] = defaultdict(dict)
    counted = {id(one) for one in without_repeats(executions)} if explained else set()
    cut = {one.app for one in executions if one.was_cut and one.status == "ok"}
    cut |= {one.app for one in unmended(executions)}
    restarted = {one.app for one in executions if one.restarts and has_restart([one], window)}
    for (app, key), own in grouped(executions, place_of).items():
        samples.places[app].add(key)
        record = None if app is None else run.apps[app]
        for quantity, value in _outcomes(record, own, window, app in cut) if record else ():
            measured[quantity][key] = value
        if not explained:
            continue
        for quantity, values in _counters(own, window, samples.inexact).items():
            measured[quantity][key] = _COMBINE[quantity.over_hosts or "sum"](values)
        profiled = [one for one in own if id(one) in counted]
        if not is_soundly_profiled(profiled):
            continue
        if has_restart(profiled, window):
            samples.restarted.add((app, key))
            continue
        # A short window may well have no sample, and then that is its figure.
        profile = cpu_time(profiled, window, samples.sights.get(app, WHOLE))
        if profile.seconds or kind is not None:
            samples.profiles[app, key].append(profile)
            if app in restarted:  # on another host, which the sum would lack
                continue
            measured[_cpu(CPU_TIME, app)][key] = profile.working_seconds
            if app is not None:
                measured[_cpu("CPU time spent waiting", app)][key] = profile.spinning_seconds
    round, start = (window.id, window.start) if window else (None, run.created)
    for quantity, by_host in measured.items():
        samples.add(_within(quantity, kind), Sample(run.id, round, start, by_host))


def _cpu(name: str, app: str | None) -> Quantity:
    return Quantity(name, "counter", app, "s", None, "sum")


def place_of(execution: Execution) -> tuple[str | None, HostKey]:
    return execution.app, execution.host if execution.task is None else None


def is_soundly_profiled(executions: list[Execution]) -> bool:
    """Not if any part is damaged or unrecorded: the missing samples would pass for a speed-up."""
    captures = [one.capture for one in profiles_in(executions) if one.profile.is_cpu_time]
    return bool(captures) and all(c.reading.status == "ok" and not c.tasks for c in captures)


def _outcomes(
    app: AppRecord, executions: list[Execution], window: Window | None, was_cut: bool
) -> Iterator[tuple[Quantity, float]]:
    """Of an app on one host, in one round or in one of a harness's windows."""
    part = window.id if window and not window.is_round else None
    for metric in app.metrics:
        read = (one.window_metrics.get(part, {}) if part else one.metrics for one in executions)
        if values := [value for one in read if usable(value := one.get(metric.name))]:
            judged = metric.better, metric.over_hosts, metric.fail_above
            quantity = Quantity(metric.name, "metric", app.name, metric.unit, *judged)
            yield quantity, _COMBINE[metric.over_hosts or "mean"](values)
    # A service runs for as long as the others do, and an imported file as long as it was recorded.
    if part or app.kind not in ("command", "mpi", "pool"):
        return
    if (seconds := elapsed(executions)) is not None:
        why_not = "it has `decides: false`" if not app.decides else CUT if was_cut else None
        runtime = Quantity("runtime", "runtime", app.name, "s", "lower", why_not=why_not)
        # An MPI job is one, and takes as long as its slowest host.
        yield runtime._replace(over_hosts="max" if app.kind == "mpi" else None), seconds
    if app.kind == "pool" and (used := cpu_seconds_of(executions)) is not None:
        yield _cpu("CPU time", app.name), used


def _counters(
    executions: list[Execution], window: Window | None, inexact: Inexact
) -> dict[Quantity, list[float]]:
    captures = list(captures_of(executions))
    broken = {c.collector for _, c in captures if c.reading.status in ("damaged", "failed")}
    broken |= {capture.collector for _, capture in captures if capture.tasks}
    found: defaultdict[Quantity, list[float]] = defaultdict(list)
    holed = set()
    for execution, capture in captures:
        reading = capture.reading
        if reading.status != "ok" or capture.collector in broken:
            continue
        wanted = {s.name for s in reading.series if s.kind == "delta" or s.name in _LEVELS}
        # A whole host's scalars cover the run, and no one round.
        if execution.app is not None or window is None:
            wanted |= {s.name for s in reading.scalars if "process" not in s.labels}
        for total in totals(execution, capture, window) if wanted else ():
            if total.name in wanted and usable(total.value):
                found[quantity := _counter(total, execution.app)].append(total.value)
                inexact[total.quality].add(total.name)
                holed |= {quantity} if total.quality == "partial" else set()
    return {quantity: values for quantity, values in found.items() if quantity not in holed}


def _counter(total: Scalar, app: str | None) -> Quantity:
    if total.metric == "energy":
        return Quantity(total.name, "energy", app, total.unit, "lower", "sum")
    is_level = is_ratio(total) or total.metric in _LEVELS
    return Quantity(total.name, "counter", app, total.unit, None, "mean" if is_level else "sum")

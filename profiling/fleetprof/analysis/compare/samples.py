"""What each round of a side measured: the values that a comparison takes as its samples."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from statistics import fmean
from typing import Any, Literal, NamedTuple

from fleetprof.analysis.cpu_time import CpuTime, cpu_time
from fleetprof.analysis.peers import repeated_name
from fleetprof.analysis.stats import usable
from fleetprof.formats.counters import DERIVED
from fleetprof.model.readings import Quality, Scalar
from fleetprof.model.run import AppRecord, Execution, StoredRun, Window
from fleetprof.model.selection import (
    Selection,
    captures_of,
    cpu_seconds_of,
    elapsed,
    grouped,
    profiles_in,
    without_repeats,
)
from fleetprof.store.totals import is_ratio, totals

CPU_TIME = "sampled CPU time"
_LEVELS = {*DERIVED, "app.rss"}  # the gauges that are worth comparing


class Side(NamedTuple):
    """The rounds that stand for one side. A run without rounds is the one round None."""

    run: StoredRun
    label: str  # a run's tag or id, a variant, or "with collectors"
    rounds: tuple[str | None, ...]  # windows' ids
    without: frozenset[str] = frozenset()  # hosts that are left out, since a side lost them

    @classmethod
    def of(cls, run: StoredRun, label: str, rounds: list[Window]) -> "Side":
        return cls(run, label, tuple(window.id for window in rounds) if run.variants else (None,))

    @property
    def executions(self) -> list[Execution]:
        """The apps' executions in these rounds."""
        selection = Selection(self.run, rounds=set(self.rounds), without=self.without)
        return [one for one in selection.executions if one.app is not None]

    @property
    def variants(self) -> list[str | None]:
        return list(dict.fromkeys(map(self.run.variants.get, self.rounds)))

    def only(self, variants: Collection[str | None]) -> "Side":
        variant_of = self.run.variants.get
        return self._replace(rounds=tuple(r for r in self.rounds if variant_of(r) in variants))

    def as_json(self) -> dict[str, Any]:
        return {"label": self.label, "run": self.run.id, "rounds": len(self.rounds)}


class Quantity(NamedTuple):
    name: str
    kind: Literal["runtime", "metric", "counter", "energy"]
    app: str | None
    unit: str
    better: Literal["higher", "lower"] | None = None
    over_hosts: Callable[[list[float]], float] = sum


HostKey = str | None  # a host; None for a pool, whose tasks go to other hosts in every round
ByHost = dict[HostKey, float]
Inexact = defaultdict[Quality, set[str]]  # the names of quantities


class Samples(NamedTuple):
    values: dict[Quantity, list[ByHost]]  # one entry for each round that measured it
    profiles: dict[tuple[str | None, HostKey], list[CpuTime]]  # by app and key; sound ones only
    host_keys: set[HostKey]
    inexact: Inexact


def samples_of(side: Side) -> Samples:
    run, by_round = side.run, grouped(side.executions, lambda one: one.round)
    windows = {window.id: window for window in run.windows}
    hosts = [one for one in run.executions if one.app is None and one.host not in side.without]
    values: defaultdict[Quantity, list[ByHost]] = defaultdict(list)
    profiles: defaultdict[tuple[str | None, HostKey], list[CpuTime]] = defaultdict(list)
    host_keys: set[HostKey] = set()
    inexact: Inexact = defaultdict(set)
    for name in side.rounds:
        executions = by_round[name] + hosts
        window = None if name is None else windows[name]
        measured: defaultdict[Quantity, ByHost] = defaultdict(dict)
        counted = {id(one) for one in without_repeats(executions)}
        for (app, key), own in grouped(executions, _app_and_key).items():
            host_keys.add(key)
            record = None if app is None else run.apps[app]
            for quantity, value in _measure(record, own, window, inexact):
                measured[quantity][key] = value
            if profile := _profile([one for one in own if id(one) in counted], window):
                profiles[app, key].append(profile)
                measured[Quantity(CPU_TIME, "counter", app, "s")][key] = profile.working_seconds
                if app is not None:
                    spun = Quantity("CPU time spent waiting", "counter", app, "s")
                    measured[spun][key] = profile.spinning_seconds
        for quantity, by_host in measured.items():
            values[quantity].append(by_host)
    if None in side.rounds:
        values.update(_window_times(run))
    return Samples(dict(values), dict(profiles), host_keys, inexact)


def _app_and_key(execution: Execution) -> tuple[str | None, HostKey]:
    return execution.app, execution.host if execution.task is None else None


def _profile(executions: list[Execution], window: Window | None) -> CpuTime | None:
    """None if any part is damaged or unrecorded: the missing samples would pass for a speed-up."""
    if any(
        f.profile.is_cpu_time and (f.capture.reading.status != "ok" or f.capture.tasks)
        for f in profiles_in(executions)
    ):
        return None
    profile = cpu_time(executions, window)
    return profile if profile.seconds else None


def _measure(
    app: AppRecord | None, executions: list[Execution], window: Window | None, inexact: Inexact
) -> Iterator[tuple[Quantity, float]]:
    if app is not None:
        # A service runs for as long as the others do, and an imported file for as long as it was
        # recorded.
        if app.kind in ("command", "mpi", "pool") and (seconds := elapsed(executions)) is not None:
            yield Quantity("runtime", "runtime", app.name, "s", "lower", max), seconds
        for metric in app.metrics:
            if read := [v for one in executions if usable(v := one.metrics.get(metric.name))]:
                own = Quantity(metric.name, "metric", app.name, metric.unit, metric.better, fmean)
                yield own, fmean(read)
        if app.kind == "pool" and (used := cpu_seconds_of(executions)) is not None:
            yield Quantity("CPU time", "counter", app.name, "s"), used
    for quantity, values in _counters(executions, window, inexact).items():
        yield quantity, quantity.over_hosts(values)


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
        return Quantity(total.name, "energy", app, total.unit, "lower")
    is_level = is_ratio(total) or total.metric in _LEVELS
    return Quantity(total.name, "counter", app, total.unit, None, fmean if is_level else sum)


def _window_times(run: StoredRun) -> dict[Quantity, list[ByHost]]:
    """A harness repeats a window as --repeat repeats a round."""
    times: defaultdict[Quantity, list[ByHost]] = defaultdict(list)
    for window in run.windows:
        if not window.is_round and window.end > window.start:
            quantity = Quantity(f"window {repeated_name(window)}", "runtime", None, "s", "lower")
            times[quantity].append({None: window.end - window.start})
    return times

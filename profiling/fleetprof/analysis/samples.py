"""What each round of a side measured: the values that a comparison takes as its samples."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from fleetprof.analysis.comparison import Side
from fleetprof.analysis.peers import repeated_name, sound
from fleetprof.analysis.profile import Profile, profile_of, profiled_units
from fleetprof.analysis.stats import usable
from fleetprof.formats.counters import DERIVED
from fleetprof.model.run import AppRecord, Execution, StoredRun, Window
from fleetprof.store.totals import totals

CPU_TIME = "sampled CPU time"
_LEVELS = {*DERIVED, "app.rss"}  # the gauges that are worth comparing


@dataclass(frozen=True, slots=True)
class Quantity:
    name: str
    kind: Literal["runtime", "metric", "counter", "energy"]
    app: str | None
    unit: str
    better: Literal["higher", "lower"] | None = None
    over_hosts: Literal["sum", "mean", "max"] = "sum"

    def combine(self, values: list[float]) -> float:
        if self.over_hosts == "mean":
            return fmean(values)
        return max(values) if self.over_hosts == "max" else sum(values)


Place = str | None  # a host; None for a pool, whose tasks go to other hosts in every round
ByPlace = dict[Place, float]


@dataclass(frozen=True, slots=True)
class Samples:
    values: dict[Quantity, list[ByPlace]]  # one entry for each round that measured it
    profiles: dict[tuple[str | None, Place], list[Profile]]  # by app and place; sound ones only
    places: set[Place]


def samples_of(run: StoredRun, side: Side) -> Samples:
    windows = {window.id: window for window in run.windows}
    by_round: dict[str | None, list[Execution]] = {name: [] for name in side.rounds}
    for unit in side.units(run):
        by_round[unit.round].append(unit)
    hosts = [unit for unit in run.executions if unit.app is None and unit.host not in side.without]
    values: defaultdict[Quantity, list[ByPlace]] = defaultdict(list)
    profiles: defaultdict[tuple[str | None, Place], list[Profile]] = defaultdict(list)
    places: set[Place] = set()
    for name, units in by_round.items():
        window = None if name is None else windows[name]
        measured: defaultdict[Quantity, ByPlace] = defaultdict(dict)
        counted = {id(unit) for unit in profiled_units(units + hosts)}
        for (app, place), own in _by_place(units + hosts).items():
            places.add(place)
            record = None if app is None else run.apps.get(app, AppRecord(app))
            for quantity, value in _measure(record, own, window):
                measured[quantity][place] = value
            if profile := _profile([unit for unit in own if id(unit) in counted], window):
                profiles[app, place].append(profile)
                measured[Quantity(CPU_TIME, "counter", app, "s")][place] = profile.working_seconds
                if app is not None:
                    waited = Quantity("CPU time spent waiting", "counter", app, "s")
                    measured[waited][place] = profile.waiting_seconds
        for quantity, by_place in measured.items():
            values[quantity].append(by_place)
    if None in side.rounds:
        values.update(_window_times(run))
    return Samples(dict(values), dict(profiles), places)


def _by_place(units: list[Execution]) -> dict[tuple[str | None, Place], list[Execution]]:
    found: defaultdict[tuple[str | None, Place], list[Execution]] = defaultdict(list)
    for unit in units:
        found[unit.app, unit.host if unit.task is None else None].append(unit)
    return found


def _profile(units: list[Execution], window: Window | None) -> Profile | None:
    """None if any part is damaged: the missing samples would pass for a speed-up."""
    if any(c.reading.stacks and c.reading.status != "ok" for u in units for c in u.captures):
        return None
    profile = profile_of(map(sound, units), window)
    return profile if profile.seconds else None


def _measure(
    app: AppRecord | None, units: list[Execution], window: Window | None
) -> Iterator[tuple[Quantity, float]]:
    if app is not None:
        starts = [unit.start for unit in units if unit.start is not None]
        ends = [unit.end for unit in units if unit.end is not None]
        # A service runs for as long as the others do, and an imported file for as long as it was
        # recorded.
        if starts and ends and app.kind in ("command", "mpi", "pool"):
            runtime = Quantity("runtime", "runtime", app.name, "s", "lower", "max")
            yield runtime, max(ends) - min(starts)
        for metric in app.metrics:
            read = [value for unit in units if usable(value := unit.metrics.get(metric.name))]
            if read:
                own = Quantity(metric.name, "metric", app.name, metric.unit, metric.better, "mean")
                yield own, fmean(read)
    for quantity, values in _counters(units, window).items():
        yield quantity, quantity.combine(values)


def _counters(units: list[Execution], window: Window | None) -> dict[Quantity, list[float]]:
    broken = {
        capture.collector
        for unit in units
        for capture in unit.captures
        if capture.reading.status in ("damaged", "failed")
    }
    found: defaultdict[Quantity, list[float]] = defaultdict(list)
    for unit in units:
        for capture in unit.captures:
            reading = capture.reading
            if reading.status != "ok" or capture.collector in broken:
                continue
            wanted = {s.name for s in reading.series if s.kind == "delta" or s.name in _LEVELS}
            # A whole host's scalars cover the run, and no one round.
            if unit.app is not None or window is None:
                wanted |= {s.name for s in reading.scalars if not s.name.startswith("other.")}
            for total in totals(unit, capture, window) if wanted else ():
                if total.name in wanted and usable(total.value):
                    found[_counter(total.name, total.unit, unit.app)].append(total.value)
    return found


def _counter(metric: str, unit: str, app: str | None) -> Quantity:
    if metric.partition(".")[0] == "energy":
        return Quantity(metric, "energy", app, unit, "lower")
    level = metric in _LEVELS or unit in ("%", "W", "insn/cycle")
    return Quantity(metric, "counter", app, unit, None, "mean" if level else "sum")


def _window_times(run: StoredRun) -> dict[Quantity, list[ByPlace]]:
    """A harness repeats a window as --repeat repeats a round."""
    times: defaultdict[Quantity, list[ByPlace]] = defaultdict(list)
    for window in run.windows:
        if not window.is_round and window.end > window.start:
            quantity = Quantity(f"window {repeated_name(window)}", "runtime", None, "s", "lower")
            times[quantity].append({None: window.end - window.start})
    return times

"""One number for each metric and host: counters, users' metrics, top-down shares and energy."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from statistics import median
from typing import NamedTuple

from fleetprof.analysis.stats import mean_of_known
from fleetprof.model.readings import Quality, Scalar, worst
from fleetprof.model.run import Execution, StoredRun, Window
from fleetprof.model.selection import Selection, grouped, measured_rounds
from fleetprof.report.page.stacks import is_whole
from fleetprof.store.totals import totals

MOST_COLUMNS = 10  # beyond this, only the lowest and the highest are named
MOST_WINDOWS = 24
UNUSUAL = 1.25  # times the median, or the median over it
TOP_DOWN = ("retiring", "bad_speculation", "frontend", "backend", "smt_contention")


class Cell(NamedTuple):
    value: float | None
    mark: str = ""  # "partial"; or "more" or "less", "estimated", or both
    place: str | None = None  # where the column does not say


class Row(NamedTuple):
    metric: str
    unit: str
    median: float | None
    cells: list[Cell]


class Chart(NamedTuple):
    title: str
    unit: str
    parts: list[str]
    bars: dict[str, list[float | None]]  # for each place, a value for each part

    @property
    def full(self) -> float:
        return max(sum(filter(None, bar)) for bar in self.bars.values()) or 1.0


class Table(NamedTuple):
    app: str | None
    columns: list[str]
    rows: list[Row]
    charts: list[Chart]

    @property
    def several(self) -> bool:
        return len(self.columns) > 1


class Scope(NamedTuple):
    label: str
    window: str | None
    tables: list[Table]


def scopes(run: StoredRun) -> list[Scope]:
    """The whole run, each variant of a sweep, and the first windows."""
    measured = Selection(run).executions
    found = [Scope("Whole run", None, _tables(run, product(measured, [None])))]
    by_round = grouped(measured, lambda one: one.round)
    for variant, rounds in grouped(measured_rounds(run), lambda one: one.variant).items():
        if variant:
            parts = [(one, each) for each in rounds for one in by_round[each.id] + by_round[None]]
            found.append(Scope(variant, None, _tables(run, parts)))
    for window in sorted(run.windows, key=lambda each: each.is_round)[:MOST_WINDOWS]:
        found.append(Scope(window.id, window.id, _tables(run, product(run.executions, [window]))))
    return [scope for scope in found if scope.tables]


# (metric, unit) -> place -> a value and its quality, for each execution
Readings = dict[tuple[str, str], dict[str, list[tuple[float | None, Quality]]]]


def _tables(run: StoredRun, parts: Iterable[tuple[Execution, Window | None]]) -> list[Table]:
    apps: defaultdict[str | None, Readings] = defaultdict(lambda: defaultdict(dict))
    for execution, window in parts:
        host, rank = execution.host, execution.app_rank
        place = host if rank is None else f"rank {rank} · {host}"
        whole = is_whole(run, execution)
        for scalar, sound in _scalars(run, execution, window):
            own = apps[execution.app][scalar.name, scalar.unit].setdefault(place, [])
            own.append((scalar.value, scalar.quality if sound and whole else "partial"))
    return [_table(app, apps[app]) for app in sorted(apps, key=lambda app: app is None)]


def _scalars(
    run: StoredRun, execution: Execution, window: Window | None
) -> Iterator[tuple[Scalar, bool]]:
    if execution.app is not None and (window is None or window.id == execution.round):
        if execution.seconds is not None:
            yield Scalar("wall time", execution.seconds, "s"), execution.status == "ok"
        for scalar in run.metrics_of(execution):
            yield scalar, execution.status == "ok"
    for capture in execution.captures:
        for scalar in totals(execution, capture, window):
            # Foreign processes differ from host to host, and would be a row each.
            if "process" not in scalar.labels:
                yield scalar, capture.reading.status == "ok" and not capture.tasks


def _table(app: str | None, readings: Readings) -> Table:
    places = list(dict.fromkeys(place for metric in readings.values() for place in metric))
    cells = {
        key: {place: _mean(values) for place, values in metric.items()}
        for key, metric in readings.items()
    }
    rows = [_row(*key, cells[key], places) for key in cells]
    # perf marks what it counted without privilege: `topdown.backend:u`.
    plain = {metric.partition(":")[0]: by_place for (metric, _), by_place in cells.items()}
    shares = {p.replace("_", " "): plain.get(f"topdown.{p}") for p in TOP_DOWN}
    charts = [
        _chart("Top-down shares", "%", shares, places),
        _chart("Energy", "J", {"packages and DRAM": plain.get("energy")}, places),
    ]
    columns = places if len(places) <= MOST_COLUMNS else ["Lowest", "Highest"]
    return Table(app, columns, rows, [chart for chart in charts if chart.bars])


def _mean(readings: list[tuple[float | None, Quality]]) -> Cell:
    """Of the sound executions; of the others only where there is none."""
    known = [(value, how) for value, how in readings if value is not None and math.isfinite(value)]
    taken = [(value, how) for value, how in known if how != "partial"] or known
    quality = worst(how for _, how in taken)
    return Cell(mean_of_known(value for value, _ in taken), "" if quality == "exact" else quality)


def _row(metric: str, unit: str, cells: dict[str, Cell], places: list[str]) -> Row:
    sound = {
        p: cell.value
        for p, cell in cells.items()
        if cell.value is not None and cell.mark != "partial"
    }
    middle = median(sound.values()) if sound else None

    def marked(place: str, named: bool = False) -> Cell:
        if place not in sound or middle is None:
            return cells.get(place, Cell(None))
        value = sound[place]
        # 0.2% against 0.1% is double, and means nothing.
        matters = len(sound) > 2 and (unit != "%" or abs(value - middle) >= 2)
        mark = "more" if value > middle * UNUSUAL else "less" if value * UNUSUAL < middle else ""
        marks = filter(None, [mark if matters and middle >= 0 else "", cells[place].mark])
        return Cell(value, " ".join(marks), place if named else None)

    if len(places) <= MOST_COLUMNS:
        return Row(metric, unit, middle, [marked(place) for place in places])
    ends = [
        marked(end(sound, key=sound.__getitem__), named=True) if sound else Cell(None)
        for end in (min, max)
    ]
    return Row(metric, unit, middle, ends)


def _chart(
    title: str, unit: str, parts: dict[str, dict[str, Cell] | None], places: list[str]
) -> Chart:
    columns = {name: cells for name, cells in parts.items() if cells}
    bars = {}
    for place in places:
        own = [column.get(place, Cell(None)) for column in columns.values()]
        if any(cell.value for cell in own):
            mark = max(cell.mark for cell in own)  # "partial" sorts last
            label = f"{place} ({mark})" if mark else place
            bars[label] = [cell.value for cell in own]
    return Chart(title, unit, list(columns), bars)

"""One number for each metric and host: counters, users' metrics, top-down shares and energy."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from itertools import product
from statistics import median
from typing import NamedTuple

from fleetprof.analysis.stats import mean_of_known
from fleetprof.analysis.windows import repeated_windows
from fleetprof.model.figures import host_figures
from fleetprof.model.readings import Quality, worst
from fleetprof.model.run import Execution, StoredRun, Window
from fleetprof.model.selection import Selection, grouped
from fleetprof.model.wording import listed
from fleetprof.report.page.marks import mark_of, unrecorded, window_label
from fleetprof.store.totals import totals

MOST_COLUMNS = 10  # beyond this, only the lowest and the highest are named
MOST_WINDOWS = 24
MOST_ITERATIONS = 120  # in all the names that get a table of their mean iteration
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
    notes: list[str]

    @property
    def several(self) -> bool:
        return len(self.columns) > 1


class Scope(NamedTuple):
    label: str
    window: str | None
    variant: str | None
    tables: list[Table]


class Part(NamedTuple):
    execution: Execution
    window: Window | None  # what to cut it to
    mark: str | None


Cells = dict[tuple[str, str], Cell]  # by metric and unit


def scopes(run: StoredRun) -> list[Scope]:
    """The whole run, or each variant of a sweep; then the first names and windows."""
    selection, found = Selection(run), []
    for variant, own in selection.by_variant().items():
        parts = [*product([one for one in own.executions if one.app], [None])]
        tables = _tables(selection, [*parts, *product(own.whole_hosts, own.stretches)])
        found.append(Scope(variant or "Whole run", None, variant, tables))
    room = MOST_ITERATIONS
    for name, windows, *_ in repeated_windows(run):
        if 1 < len(windows) <= room:
            room -= len(windows)
            tables = _tables(selection, product(run.executions, windows))
            found.append(Scope(f"{name} · {len(windows)} iterations", f"all:{name}", None, tables))
    by_round = grouped(run.executions, lambda one: one.round)
    for window in sorted(run.windows, key=lambda each: each.is_round)[:MOST_WINDOWS]:
        within = by_round[window.id] + by_round[None] if window.is_round else run.executions
        tables = _tables(selection, product(within, [window]))
        found.append(Scope(window_label(selection, window), window.id, None, tables))
    return [scope for scope in found if scope.tables]


def _tables(selection: Selection, pairs: Iterable[tuple[Execution, Window | None]]) -> list[Table]:
    parts = (Part(one, window, mark_of(selection, one, window)) for one, window in pairs)
    by_app = grouped(parts, lambda part: part.execution.app)
    ordered = sorted(by_app, key=lambda app: app is None)
    tables = (_table(selection.run, app, by_app[app]) for app in ordered)
    return [table for table in tables if table.rows]


def _place(part: Part) -> str:
    host, rank = part.execution.host, part.execution.app_rank
    return host if rank is None else f"rank {rank} · {host}"


def _table(run: StoredRun, app: str | None, parts: list[Part]) -> Table:
    by_place, columns, notes = grouped(parts, _place), [], []
    cells: defaultdict[tuple[str, str], dict[str, Cell]] = defaultdict(dict)
    for place, own in by_place.items():
        # What failed is shown only where there is nothing else.
        taken = [part for part in own if not part.mark] or own
        for key, cell in (_own_figures(run, taken) | _counters(taken)).items():
            cells[key][place] = cell._replace(mark="partial") if taken[0].mark else cell
        columns.append(f"{place} ({taken[0].mark})" if taken[0].mark else place)
        notes += ["Failed rounds and tasks are left out."] * (len(taken) < len(own))
    places = list(by_place)
    rows = [_row(*key, cells[key], places) for key in cells]
    # perf marks what it counted without privilege: `topdown.backend:u`.
    plain = {metric.partition(":")[0]: by_place for (metric, _), by_place in cells.items()}
    shares = {p.replace("_", " "): plain.get(f"topdown.{p}") for p in TOP_DOWN}
    charts = [
        _chart("Top-down shares", "%", shares, places),
        _chart("Energy", "J", {"packages and DRAM": plain.get("energy")}, places),
    ]
    if tasks := [c for p in parts if p.execution.task is not None for c in p.execution.captures]:
        notes += ["Counters are of a mean task.", *unrecorded(tasks)]
    if len(places) > MOST_COLUMNS:
        if left_out := [column for column in columns if column not in by_place]:
            notes.append(f"Left out: {listed(left_out)}.")
        columns = ["Lowest", "Highest"]
    return Table(app, columns, rows, [c for c in charts if c.bars], list(dict.fromkeys(notes)))


def _own_figures(run: StoredRun, parts: list[Part]) -> Cells:
    """An app's wall time and metrics, as summary.json has them."""
    first, window, _ = parts[0]
    if first.app is None:
        return {}
    executions = [part.execution for part in parts]
    if is_cut := window is not None and not window.is_round:
        executions = [
            replace(one, metrics=one.window_metrics.get(cut.id, {}), round=cut.id)
            for one, cut, _ in parts
            if cut
        ]
    figures = host_figures(run.apps[first.app], executions)
    cells = {} if is_cut or figures.seconds is None else {("wall time", "s"): Cell(figures.seconds)}
    for name, value in figures.metrics.items():
        if value is not None or not is_cut:
            cells[name, figures.units[name]] = Cell(value)
    return cells


def _counters(parts: list[Part]) -> Cells:
    readings = defaultdict[tuple[str, str], list[tuple[float | None, Quality]]](list)
    for execution, window, _ in parts:
        for capture in execution.captures:
            is_sound = capture.reading.status == "ok" and not capture.tasks
            for scalar in totals(execution, capture, window):
                # Foreign processes differ from host to host, and would be a row each.
                if "process" not in scalar.labels:
                    quality = scalar.quality if is_sound else "partial"
                    readings[scalar.name, scalar.unit].append((scalar.value, quality))
    return {key: _mean(own) for key, own in readings.items()}


def _mean(readings: list[tuple[float | None, Quality]]) -> Cell:
    """Of the sound readings; of the others only where there is none."""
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

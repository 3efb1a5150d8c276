"""Series from a table with a header: CSV in any dialect, `vmstat`, sysstat's reports and so on."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import chain, groupby, islice
from pathlib import Path
from typing import NamedTuple

from fleetprof.formats import sysstat, vmstat
from fleetprof.formats.columns import LIKE_THOUSANDS, MISSING, Numbers, decimal_mark, is_quantity
from fleetprof.formats.date_order import DateOrder, habit_of
from fleetprof.formats.decimal_marks import DecimalMarks
from fleetprof.formats.gathering import MOST_SERIES, by_host, gathered
from fleetprof.formats.layout import SAMPLE_ROWS, Layout, burst_size, layout_of
from fleetprof.formats.lines import Lines
from fleetprof.formats.records import (
    TIME,
    Header,
    Record,
    fitted,
    header_of,
    is_header,
    records,
    split_lines,
)
from fleetprof.formats.stamps import STAMP, Clock
from fleetprof.model.readings import Measured, Metric, Note, Reading, Row
from fleetprof.text import count

_TURN_ROWS = 5000  # enough to see the devices of a large host come round again
_DELIMITERS = ("\t", ";", "|", ",", " ")
_COLUMNS_TRIED = 500  # to tell the delimiter
_MOST_KEYS = 20  # columns of numbers that are no series, such as the time or a device's index


def read_table_hosts(
    path: Path, start: float | None = None, units: Mapping[str, str] | None = None
) -> dict[str, Reading]:
    """For each host that the file names, or else for "": a gauge for each column and device.

    `start` is the Unix time at which the tool began. It dates bare times of day, and rows with no
    time at all follow it.
    """
    lines, head = Lines(path), list(islice(Lines(path), SAMPLE_ROWS))
    if sysstat.is_report(head):
        rows = sysstat.Report(lines, start).rows()
    else:
        rows = _Table(lines, _shape(head).delimiter, start).rows()
    whole = gathered(rows, path.name)
    for series in whole.series:
        series.unit = (units or {}).get(series.metric, series.unit)
    return by_host(lines.judge(whole))


def read_table(
    path: Path, start: float | None = None, units: Mapping[str, str] | None = None
) -> Reading:
    """As one reading, in which several hosts are told apart as devices are."""
    hosts = read_table_hosts(path, start, units)
    for host, reading in hosts.items() if len(hosts) > 1 else ():
        for series in reading.series:
            series.labels = {"device": ",".join(filter(None, [host, *series.labels.values()]))}
    whole = next(iter(hosts.values()))
    whole.series = [series for reading in hosts.values() for series in reading.series]
    return whole


class _Table:
    def __init__(self, lines: Lines, delimiter: str, start: float | None) -> None:
        self._lines, self._name = lines, lines.path.name
        self._delimiter, self._start = delimiter, start
        self._untimed: Counter[Header] = Counter()  # rows so far
        self._spelling: tuple[DecimalMarks, DateOrder] | None = None
        self._others: Counter[str] = Counter()  # the numbers in each column that is left out

    def rows(self) -> Iterator[Row]:
        found = records(self._lines, self._delimiter)
        for is_sadf, part in groupby(found, lambda record: sysstat.is_sadf(record[0])):
            if is_sadf:
                yield from sysstat.sadf_rows(part, self._lines, self._start)
                continue
            for header, block in groupby(part, lambda record: record[0]):
                yield from self._block(header, block)
        self._lines.notes += [note for one in self._spelling or () for note in one.notes]
        if self._others:
            names = (
                f"{name} ({count(n, 'number')})" if n else name for name, n in self._others.items()
            )
            problem = f"{self._name} has columns of text or times, which are left out"
            self._lines.notes.append(Note(f"{problem}: {', '.join(names)}.", topic="text columns"))

    def _block(self, header: Header, block: Iterator[Record]) -> Iterator[Row]:
        ahead = list(islice(block, _TURN_ROWS))
        rows = [cells for _, _, cells in ahead]
        layout = layout_of(header, rows)
        self._doubt_times(layout, rows[:SAMPLE_ROWS])
        samples = {at: [cells[at] for cells in rows[:SAMPLE_ROWS]] for at in layout.values}
        clocked = [] if layout.time is None else [cells[layout.time] for cells in rows[:20]]
        mark = decimal_mark(chain(filter(is_quantity, clocked), *samples.values()))
        path = self._lines.path
        marks, order = self._spelling = self._spelling or (
            DecimalMarks(path, self._delimiter, mark),
            DateOrder(path, self._start, habit_of(mark)),
        )
        clock = Clock(self._start, order, layout.zone, layout.is_serial)
        times = Numbers(list(filter(is_quantity, clocked)), "", marks.reader(layout.time))
        runs = vmstat.Runs(self._lines) if vmstat.is_vmstat(header) else None
        readers: dict[tuple[int, str], Numbers] = {}
        columns: dict[tuple[str, str], list[tuple[int, Metric, Numbers]]] = {}
        for _, line, cells in chain(ahead, block):
            index = self._untimed[header]
            self._untimed[header] += 1
            if layout.time is not None and LIKE_THOUSANDS.fullmatch(cells[layout.time]):
                cells[layout.time] = str(times.read(cells[layout.time]))
            time = (
                (self._start or 0.0) + index
                if layout.time is None
                else layout.seconds(cells, clock)
            )
            if time is None:
                self._lines.reject(line)
                continue
            host, key = "" if layout.host is None else cells[layout.host], layout.key(cells)
            if (host, key) not in columns:
                columns[host, key] = []
                for at, (name, unit) in layout.values.items():
                    labels = {"host": host, "device": key}
                    # In the long form, one column holds the values of many metrics.
                    is_long, sample = bool(key) and name.lower() == "value", samples[at]
                    if name.lower() == "value" and layout.unit is not None:
                        unit = cells[layout.unit]
                    if is_long:
                        name, labels["device"], sample = key, "", [cells[at]]
                    if (own := (at, name)) not in readers:
                        readers[own] = Numbers(sample, unit, marks.reader(at))
                    labels = {label: thing for label, thing in labels.items() if thing}
                    metric = Metric(name, readers[own].unit, labels=tuple(labels))
                    columns[host, key].append((at, metric.of(*labels.values()), readers[own]))
            values: Measured = {
                metric: one.read(cells[at]) for at, metric, one in columns[host, key]
            }
            if None in values.values() and any(
                values[metric] is None and cells[at].lower() not in MISSING
                for at, metric, _ in columns[host, key]
            ):
                self._lines.reject(line)
            for at, name in layout.others.items():
                if cells[at]:
                    self._others[name] += is_quantity(cells[at])
            yield Row(time, runs.current(line, time, values) if runs else values)
        if not self._lines.ended and line == self._lines.number:
            self._doubt_end(cells[-1], samples.get(len(header) - 1, []))
        self._lines.notes += clock.notes(self._name)

    def _doubt_end(self, last: str, column: list[str]) -> None:
        """Many files lack their last newline, but few also end in their shortest number."""
        longer = sum(len(cell) > len(last) for cell in column)
        if is_quantity(last) and longer >= max(2, len(column) - 1):
            problem = f"{self._name} ends without a newline in {last}, which may be cut short"
            self._lines.notes.append(Note(problem, "if it is, remove that line.", "cut"))

    def _doubt_times(self, layout: Layout, sample: list[list[str]]) -> None:
        name, notes, stamps = self._name, self._lines.notes, list(map(layout.stamp, sample))
        if layout.time is None:
            notes.append(f"{name} has no time column; rows are taken as 1 s apart.")
        elif not layout.keys and layout.host is None and (size := burst_size(stamps)):
            problem = f"{name} has {size} rows for each moment, which are read as one device's"
            notes.append(Note(problem, "if they are of several, add a column `index`.", "devices"))


class _Shape(NamedTuple):
    """What one delimiter makes of a file's first lines."""

    is_timed: bool
    numbers: int
    names_time: bool
    width: int
    delimiter: str
    header: Header
    rows: list[list[str]]


def _shape(head: list[str]) -> _Shape:
    shapes = [_shape_by(head, one) for one in _DELIMITERS]
    # Cells hold spaces, so those part them only where nothing else makes a table.
    return max(
        shapes, key=lambda one: (one.is_timed, one.is_timed and one.delimiter != " ", one[:4])
    )


def _shape_by(head: list[str], delimiter: str) -> _Shape:
    header: Header = ()
    rows: list[list[str]] = []
    above: list[list[str]] = []
    for _, cells, is_comment in split_lines(enumerate(head), delimiter):
        if is_header(cells := cells[:_COLUMNS_TRIED]):
            above += [] if rows else [cells]
            continue
        if not rows and not is_comment:
            header = header_of(cells, above, ())
        if header and not is_comment and sysstat.is_sadf(header):
            return _Shape(True, len(head) * len(header), True, len(header), delimiter, header, [])
        if header and not is_comment and (row := fitted(cells + [""] * len(header), len(header))):
            rows.append(row)
    header = header or tuple(above[-1] if above else ())
    names_time = any(map(TIME.fullmatch, header))
    if not rows:
        return _Shape(False, 0, names_time, len(header), delimiter, header, rows)
    layout = layout_of(header, rows)
    numbers = sum(is_quantity(row[at]) for row in rows for at in layout.values)
    is_timed = layout.time is not None and bool(layout.values)
    return _Shape(is_timed, numbers, names_time, len(header), delimiter, header, rows)


def is_too_wide(head: list[str]) -> bool:
    """Whether the first row alone has too many series, which spares reading the others."""
    long = [line for line in head if len(line) > MOST_SERIES][:2]
    for delimiter in _DELIMITERS:
        match [one.cells for one in split_lines(enumerate(long), delimiter)]:
            case [header, row] if len(row) == len(header) > MOST_SERIES:
                return sum(map(is_quantity, row)) > MOST_SERIES + _MOST_KEYS and is_header(header)
    return False


def is_timed_table(head: list[str]) -> bool:
    """Do these first lines of a file hold a header, a time column and numbers?"""
    return sysstat.is_report(head) or _shape(head).is_timed


def why_no_table(head: list[str]) -> str | None:
    """What keeps a file from being read that is, by its first lines, meant as a table."""
    shape = _shape(head)
    if vmstat.is_vmstat(shape.header):
        return "has no times. Record with `vmstat -t`."
    if not shape.names_time and any(
        re.match(rf"\s*{STAMP}[\t,;| ]+-?\d", line) for line in head[:1]
    ):
        return "has no header. Add a first line that names the columns."
    if shape.width < 2 or (shape.delimiter == " " and not shape.names_time):
        return None
    if shape.names_time and len([line for line in head if line.strip(' \t,;|"')]) == 1:
        return "has no rows, only a header. Import it once something is recorded."
    if shape.names_time and shape.rows:
        at = next(at for at, name in enumerate(shape.header) if TIME.fullmatch(name))
        if layout_of(shape.header, shape.rows).time is not None:
            return "has no column of numbers beside its times."
        return (
            f'"{shape.rows[0][at][:60]}", in the column {shape.header[at]}, is no known form of '
            "time. Write times as YYYY-MM-DD HH:MM:SS, or in seconds."
        )
    if shape.names_time:
        return "has no rows of numbers that fit its header."
    if shape.numbers:
        return "has no time column. Add one of dates and times, or call one of seconds `time`."
    return None

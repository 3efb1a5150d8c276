"""Series from a table with a header: CSV in any dialect, `sadf -d`, `sar`, `vmstat` and so on."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, groupby, islice
from pathlib import Path

from fleetprof.formats.columns import MISSING, Columns, distinct, number_reader, split_csv
from fleetprof.formats.lines import Lines, number
from fleetprof.formats.stamps import DATE, STAMP, Clock, is_stamp
from fleetprof.model.readings import Reading
from fleetprof.model.series import Metric

_SAMPLE_ROWS = 200
_DELIMITERS = ("\t", ";", "|", ",", " ")
_WORD = re.compile(rf"{STAMP}(?!\S)|\"[^\"]*\"|\S+")
_TIME = re.compile(
    r"(?:t|ts|time|time[ _]?stamp|date[ _]?time|date|epoch|unix[ _]?time|elapsed|seconds)"
    r"(?:[ _]*[(\[]?(s|sec|seconds|ms|us|ns|min|utc)[)\]]?)?",
    re.I,
)
_SECONDS = {"ms": 1e-3, "us": 1e-6, "ns": 1e-9, "min": 60.0}
_UNIT = re.compile(r"(.+?)(?: ?\(([^()]{1,20})\)| \[([^\[\]]{1,20})\])")
_SUFFIX = re.compile(r"(?<=\d) ?(?:%|[kKMG]?(?:W|J|i?B|Hz)|[mun]?s)$")
# Columns that say what a row is about, although they may hold numbers.
_KEYS = ("cpu", "core", "node", "socket", "gpu", "index", "intr", "pid", "tid", "uid", "domain")
_DEVICES = ("IFACE", "DEV", "FILESYSTEM", "MOUNTPOINT", "TTY")
_WHOLE = ("all", "-1")
_SADF = ("hostname", "interval")
_FOOTERS = ("average", "summary", "total", "sum", "mean", "minimum", "maximum", "last")

Header = tuple[str, ...]
Row = tuple[Header, int, list[str]]  # with its line number


def read_table(
    path: Path,
    *,
    start: float | None = None,
    interval: float | None = None,
    units: Mapping[str, str] | None = None,
    deltas: Collection[str] = (),
) -> Reading:
    """A gauge for each column of numbers, or a delta for the columns named in `deltas`.

    Rows about several things give `column[thing]`. `start` is the Unix time at which the tool
    began: it dates bare times of day, and rows with no time at all follow it every `interval`.
    """
    lines = Lines(path)
    reading = Reading()
    columns = Columns()
    delimiter = _delimiter(list(islice(lines, _SAMPLE_ROWS)))
    lines = Lines(path)
    untimed: dict[Header, int] = {}
    for header, block in groupby(_rows(lines, delimiter), lambda row: row[0]):
        sample = list(islice(block, _SAMPLE_ROWS))
        layout = _layout(header, [cells for _, _, cells in sample])
        if layout.time is None and not interval:
            reading.notes.append(f"{path.name} has no time column; rows are taken as 1 s apart.")
        clock = Clock(start, [layout.stamp(cells) for _, _, cells in sample])
        if clock.guessed_order:
            reading.notes.append(
                f"In {path.name}, the day and month of {layout.stamp(sample[0][2])} could be "
                "swapped; write dates as YYYY-MM-DD."
            )
        numbers = (_SUFFIX.sub("", row[2][at]) for row in sample for at, _, _ in layout.values)
        read = number_reader(numbers, delimiter, reading.notes)
        for _, line, cells in chain(sample, block):
            index = untimed[header] = untimed.get(header, -1) + 1
            time = layout.seconds(cells, clock)
            if layout.time is None:
                time = (start or 0.0) + index * (interval or 1.0)
            if time is None:
                lines.reject(line)
                continue
            # vmstat's first row is the average since boot.
            since_boot = index == 0 and header[:3] == ("r", "b", "swpd")
            key = ",".join(cells[at] for at in layout.keys if cells[at] not in _WHOLE)
            sound = True
            for at, name, unit in layout.values:
                value = None if since_boot else read(_SUFFIX.sub("", cells[at]))
                sound &= since_boot or value is not None or cells[at].lower() in MISSING
                metric = Metric(name, (units or {}).get(name, unit), labels=("device",))
                if key:
                    metric = metric._replace(name=key) if name == "value" else metric.of(key)
                columns.add("", metric, time, value)
            if not sound:
                lines.reject(line)
    reading.series = columns.by_source().get("", [])
    for series in reading.series:
        if series.metric in deltas:
            series.kind = "delta"
    if columns.full:
        reading.notes.append(f"{path.name} is too large; only its beginning is read.")
    reading.notes = list(dict.fromkeys(reading.notes))
    return lines.judge(reading)


def is_timed_table(head: list[str]) -> bool:
    """Do these first lines of a file hold a header, a time column and numbers?"""
    return _fit(head, _delimiter(head))[0]


def _split(line: str, delimiter: str) -> list[str]:
    line = line.removeprefix("#").replace("\u2212", "-")
    if delimiter != " ":
        return split_csv(line, delimiter)
    if re.match(r"\s*date\s+time\s", line, re.I):
        line = line.lstrip()[4:]
    return [word.strip('"') for word in _WORD.findall(line)]


def _is_header(cells: list[str], delimiter: str) -> bool:
    if _TIME.fullmatch(cells[0]):
        return True
    # sar stamps its headers too.
    names = cells[1:] if delimiter == " " and is_stamp(cells[0]) else cells
    return not any(map(_is_datum, names)) and any(name.lower() not in MISSING for name in names)


def _is_datum(cell: str) -> bool:
    return number(_SUFFIX.sub("", cell)) is not None or is_stamp(cell)


def _delimiter(head: list[str]) -> str:
    return max(_DELIMITERS, key=lambda delimiter: _fit(head, delimiter))


def _fit(head: list[str], delimiter: str) -> tuple[bool, int]:
    """Whether this delimiter finds a time column, and how many numbers."""
    header: list[str] = []
    rows: list[list[str]] = []
    for line in head:
        cells = _split(line[:20_000], delimiter)
        if not any(cells):
            continue
        if _is_header(cells, delimiter):
            header = header if rows else cells
        elif header and (fitted := _fitted(cells, len(header))):
            rows.append(fitted)
    if not rows:
        return False, 0
    layout = _layout(tuple(header), rows)
    return layout.time is not None and bool(layout.values), len(rows) * len(layout.values)


def _fitted(cells: list[str], width: int) -> list[str] | None:
    return cells[:width] if len(cells) >= width and not any(cells[width:]) else None


def _rows(lines: Lines, delimiter: str) -> Iterator[Row]:
    header: Header = ()
    pending: list[tuple[int, list[str]]] = []
    preamble: set[Header] = set()
    for line in lines:
        cells = _split(line, delimiter)
        if not any(cells) or cells[0].lower().rstrip(":") in _FOOTERS or "LINUX-RESTART" in line:
            continue
        if _is_header(cells, delimiter):
            while not cells[-1]:
                cells.pop()
            if is_stamp(cells[0]):
                cells[0] = "time"
            pending = [*pending[-20:], (0 if line.startswith("#") else lines.number, cells)]
            continue
        if line.startswith("#"):
            continue
        # Of the lines of words above a row, its header is the last that is as wide.
        fitting = [tuple(names) for _, names in pending if _fitted(cells, len(names))]
        timed = [names for names in fitting if any(map(_TIME.fullmatch, names))]
        if not header:
            preamble.update(tuple(names) for _, names in pending)
        if timed or (fitting and not any(map(_TIME.fullmatch, header))):
            header = (timed or fitting)[-1]
        for line_number, names in pending:
            if line_number and tuple(names) != header and tuple(names) not in preamble:
                lines.reject(line_number)
        if header:
            pending.clear()
            if fitted := _fitted(cells, len(header)):
                yield header, lines.number, fitted
            elif (
                delimiter != " "
                and lines.ended
                and 1 < len(cells) < len(header)
                and any(map(_TIME.fullmatch, header[:1]))
            ):
                # Some writers leave out the empty cells that end a row.
                yield header, lines.number, cells + [""] * (len(header) - len(cells))
            else:
                lines.reject()
    if not header and lines.number > 1:
        lines.reject(1)


@dataclass(frozen=True, slots=True)
class _Layout:
    time: int | None
    date: int | None
    scale: float
    keys: list[int]
    values: list[tuple[int, str, str]]  # place, name, unit

    def stamp(self, cells: list[str]) -> str:
        return " ".join(cells[at] for at in (self.date, self.time) if at is not None)

    def seconds(self, cells: list[str], clock: Clock) -> float | None:
        stamp = self.stamp(cells)
        if self.scale != 1 and (amount := number(stamp)) is not None:
            return amount * self.scale
        return clock.read(stamp)


def _layout(header: Header, rows: list[list[str]]) -> _Layout:
    columns = [
        [cell for cell in column if cell.lower() not in MISSING]
        for column in zip(*rows, strict=True)
    ]
    stamped = [at for at, column in enumerate(columns) if _mostly(map(is_stamp, column))]
    dates = [at for at in stamped if DATE.fullmatch(columns[at][0])]
    named = [
        at
        for at, name in enumerate(header)
        if _TIME.fullmatch(name) and _mostly(map(_is_datum, columns[at]))
    ]
    time = next(chain((at for at in stamped if at not in dates), named, dates), None)
    date = dates[0] if dates and time in stamped and time not in dates else None
    unit = time is not None and _TIME.fullmatch(header[time])
    scale = _SECONDS.get((unit[1] or "").lower(), 1.0) if unit else 1.0
    repeats = time is not None and len({row[time] for row in rows}) < len(rows)
    lowered = [name.lower().lstrip("# ") for name in header]
    is_sadf = {"interval", "timestamp"} <= set(lowered)
    keys, values = [], []
    for at, name in enumerate(distinct(header)):
        column = columns[at]
        if at == time or at in stamped or not header[at] or (is_sadf and lowered[at] in _SADF):
            continue
        is_text = bool(column) and 4 * sum(map(_is_datum, column)) < len(column)
        is_key = name.lower() in _KEYS and all(re.fullmatch(r"all|-?\d+", cell) for cell in column)
        if name in _DEVICES or (is_key and column and (repeats or is_sadf or column[0] in _WHOLE)):
            keys.append(at)
        elif not is_text:
            values.append((at, *_name_and_unit(name)))
        elif repeats and name != "unit" and len(set(column)) > 1:
            keys.append(at)
    return _Layout(time, date, scale, keys, values)


def _mostly(truths: Iterable[bool]) -> bool:
    found = list(truths)
    return any(found) and 2 * sum(found) >= len(found)


def _name_and_unit(heading: str) -> tuple[str, str]:
    if match := _UNIT.fullmatch(heading):
        return match[1], match[2] or match[3]
    if heading.startswith("%") or heading.endswith("%"):
        return heading, "%"
    if heading.endswith("/s"):
        return heading, "kB/s" if heading.endswith("kB/s") else "1/s"
    return heading, "kB" if heading.startswith("kb") else ""

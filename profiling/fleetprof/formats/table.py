"""Series from a table with a header: CSV in any dialect, `sadf -d`, `sar`, `vmstat` and so on."""

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, groupby, islice, pairwise
from pathlib import Path
from typing import NamedTuple

from fleetprof.formats.columns import MISSING, distinct, gathered, number_reader, split_csv
from fleetprof.formats.lines import Lines, number
from fleetprof.formats.stamps import DATE, STAMP, Clock, is_stamp
from fleetprof.model.readings import Measured, Metric, Note, Reading, Row

_SAMPLE_ROWS = 200
_TURN_ROWS = 5000  # enough to see the devices of a large host come round again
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
_ID = re.compile(
    r"(.*[\W_])?(id|idx|index|number|serial|dev|device|disk|port|rank|slot|worker|channel|sensor)",
    re.I,
)
_DEVICES = ("IFACE", "DEV", "FILESYSTEM", "MOUNTPOINT", "TTY")
_WHOLE_NUMBER = re.compile(r"(all|-?\d+)(?:[.,]0+)?")  # pandas and spreadsheets write 1.0
_AT_ONCE = 0.05  # seconds between rows of one moment
_WHOLE = ("all", "-1")
_SADF = ("hostname", "interval")
_FOOTERS = ("average", "summary", "total", "sum", "mean", "minimum", "maximum", "last")

Header = tuple[str, ...]
Line = tuple[Header, int, list[str]]  # with its number


def read_table(
    path: Path, start: float | None = None, units: Mapping[str, str] | None = None
) -> Reading:
    """A gauge for each column of numbers, and for each device if the rows are about several.

    `start` is the Unix time at which the tool began. It dates bare times of day, and rows with no
    time at all follow it.
    """
    lines = Lines(path)
    return lines.judge(gathered(_rows(lines, start, units or {}), path.name))


def _rows(lines: Lines, start: float | None, units: Mapping[str, str]) -> Iterator[Row]:
    name, notes = lines.path.name, lines.notes
    delimiter = _delimiter(list(islice(Lines(lines.path), _SAMPLE_ROWS)))
    untimed: dict[Header, int] = {}
    for header, block in groupby(_headed(lines, delimiter), lambda line: line[0]):
        ahead = list(islice(block, _TURN_ROWS))
        layout = _layout(header, [cells for _, _, cells in ahead])
        sample = [cells for _, _, cells in ahead[:_SAMPLE_ROWS]]
        clock = Clock(start, map(layout.stamp, sample))
        if layout.time is None:
            notes.append(f"{name} has no time column; rows are taken as 1 s apart.")
        elif not layout.keys and (size := _burst_size(_gaps(map(layout.stamp, sample)))):
            problem = f"{name} has {size} rows for each moment, which are read as one device's"
            notes.append(Note(problem, "if they are of several, add a column `index`.", "devices"))
        if clock.guessed_order:
            problem = f"In {name}, the day and month of {layout.stamp(sample[0])} could be swapped"
            notes.append(Note(problem, "write dates as YYYY-MM-DD.", "date order"))
        numbers = (_SUFFIX.sub("", cells[at]) for cells in sample for at in layout.values)
        read = number_reader(numbers, delimiter, notes)
        for _, line, cells in chain(ahead, block):
            index = untimed[header] = untimed.get(header, -1) + 1
            time = (start or 0.0) + index if layout.time is None else layout.seconds(cells, clock)
            # vmstat's first row is the average since boot.
            since_boot = index == 0 and header[:3] == ("r", "b", "swpd")
            parts = (_plain(cells[at]) for at in layout.keys)
            key = ",".join(part for part in parts if part not in _WHOLE)
            values: Measured = {}
            is_sound = time is not None
            for at, (column, unit) in layout.values.items():
                value = None if since_boot else read(_SUFFIX.sub("", cells[at]))
                is_sound &= since_boot or value is not None or cells[at].lower() in MISSING
                metric = Metric(column, units.get(column, unit), labels=("device",))
                if key:
                    metric = metric._replace(name=key) if column == "value" else metric.of(key)
                values[metric] = value
            if not is_sound:
                lines.reject(line)
            if time is not None:
                yield Row(time, values)


def _plain(key: str) -> str:
    whole = _WHOLE_NUMBER.fullmatch(key)
    return whole[1] if whole else key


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


def _headed(lines: Lines, delimiter: str) -> Iterator[Line]:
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


class _Layout(NamedTuple):
    time: int | None
    date: int | None
    scale: float
    keys: list[int]
    values: dict[int, tuple[str, str]]  # the name and the unit, by place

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
        for column in zip(*rows[:_SAMPLE_ROWS], strict=True)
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
    stamps = [] if time is None else [row[time] for row in rows[:_SAMPLE_ROWS]]
    lowered = [name.lower().lstrip("# ") for name in header]
    is_sadf = {"interval", "timestamp"} <= set(lowered)
    rest = [
        at
        for at, name in enumerate(header)
        if name and at != time and at not in stamped and not (is_sadf and lowered[at] in _SADF)
    ]
    texts = [at for at in rest if 4 * sum(map(_is_datum, columns[at])) < len(columns[at])]
    ids = [at for at in rest if columns[at] and all(map(_WHOLE_NUMBER.fullmatch, columns[at]))]
    # nvidia-smi, and any script that asks one device after another, stamps each row anew.
    in_turn = [
        at
        for at in texts + [at for at in ids if lowered[at] in _KEYS or _ID.fullmatch(header[at])]
        if stamps and header[at] != "unit" and _takes_turns([row[at] for row in rows], stamps)
    ]
    is_staggered = bool(in_turn) and 2 * len(set(stamps)) > len(stamps) + 1
    repeats = len(set(stamps)) < len(stamps) or bool(in_turn)

    def is_key(at: int) -> bool:
        if header[at] in _DEVICES or at in in_turn:
            return True
        if at in ids:
            return lowered[at] in _KEYS and (repeats or is_sadf or _plain(columns[at][0]) in _WHOLE)
        if at not in texts or not repeats or header[at] == "unit":
            return False
        # Beside a device that is stamped by itself, a text that changes is only its state.
        pairs = {(row[at], *(row[one] for one in in_turn)) for row in rows}
        is_state = len(pairs) > len({pair[1:] for pair in pairs}) and is_staggered
        return len(set(columns[at])) > 1 and not is_state

    keys, names = list(filter(is_key, rest)), distinct(header)
    measures = {at: _name_and_unit(names[at]) for at in rest if at not in keys + texts}
    apart = zip(measures, distinct(name for name, _ in measures.values()), strict=True)
    values = {at: (name, measures[at][1]) for at, name in apart}
    return _Layout(time, date, scale, keys, values)


def _takes_turns(column: list[str], stamps: list[str]) -> bool:
    """Whether the same few things come round again and again, in any order."""
    turns: list[set[str]] = [set()]
    for cell in column:
        if cell in turns[-1]:
            turns.append(set())
        turns[-1].add(cell)
    first, again = len(turns[0]), sum(len(one & other) for one, other in pairwise(turns))
    if len(column) < 3 * first:  # too short to tell a cycle from a counter, or from chance
        return 1 < first <= 16 and max(_gaps(stamps[:first]), default=1) < _AT_ONCE
    return len(column) >= 1.75 * len(turns) and again >= 0.9 * (len(column) - first)


def _gaps(stamps: Iterable[str]) -> list[float]:
    times = [time for time in map(Clock().read, stamps) if time is not None]
    return [abs(after - before) for before, after in pairwise(times)]


def _burst_size(gaps: list[float]) -> int | None:
    """How many rows come hard upon each other each time, if that is always the same few."""
    pause = max(gaps, default=0) / 10
    ends = [at for at, gap in enumerate(gaps) if gap > pause]
    sizes = {after - before for before, after in pairwise([-1, *ends])}
    is_regular = len(ends) > 1 and len(sizes) == 1 and any(0 < gap < pause for gap in gaps)
    return sizes.pop() if is_regular else None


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

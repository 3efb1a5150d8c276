"""What each column of a table is: the time, the host, the device, or a measure."""

import re
from collections.abc import Iterable
from itertools import chain, pairwise
from statistics import mode
from typing import NamedTuple

from fleetprof.formats.columns import MISSING, distinct, name_and_unit
from fleetprof.formats.dates import DAY
from fleetprof.formats.lines import number
from fleetprof.formats.records import TIME, Header, is_datum
from fleetprof.formats.stamps import ZONE, Clock, are_serial, is_date, is_stamp

SAMPLE_ROWS = 200
_SECONDS = {"ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9, "min": 60.0, "h": 3600.0}
# Columns that say what a row is about, although they may hold numbers.
_KEYS = (
    *("cpu", "core", "node", "socket", "gpu", "index", "intr", "pid", "tid", "uid", "domain"),
    *("host", "run", "trial", "round"),
)
_ID = re.compile(
    r"(.*[\W_])?(id|idx|index|number|serial|dev|device|disk|port|rank|slot|worker|channel|sensor)",
    re.I,
)
_DEVICES = ("IFACE", "DEV", "FILESYSTEM", "MOUNTPOINT", "TTY")
_NAMES = ("metric", "name", "sensor", "device", "disk", "interface")
_HOSTS = ("host", "hostname", "host name", "host_name")
_WHOLE = ("all", "-1")
_AT_ONCE = 0.05  # seconds between rows of one moment


class Layout(NamedTuple):
    time: int | None
    date: int | None
    zone: str  # which a heading names
    scale: float
    is_serial: bool  # the time is a spreadsheet's count of days
    host: int | None
    keys: list[int]
    unit: int | None
    values: dict[int, tuple[str, str]]  # the name and the unit, by place
    others: dict[int, str]  # the names of the columns that are left out

    def stamp(self, cells: list[str]) -> str:
        return " ".join(cells[at] for at in (self.date, self.time) if at is not None)

    def seconds(self, cells: list[str], clock: Clock) -> float | None:
        stamp = self.stamp(cells)
        if self.scale != 1 and (amount := number(stamp)) is not None:
            return amount * self.scale
        return clock.read(stamp)

    def key(self, cells: list[str]) -> str:
        parts = (_plain(cells[at]) for at in self.keys)
        return ",".join(part for part in parts if part not in _WHOLE)


def layout_of(header: Header, rows: list[list[str]]) -> Layout:
    columns = [
        [cell for cell in column if cell.lower() not in MISSING]
        for column in zip(*rows[:SAMPLE_ROWS], strict=True)
    ]
    stamped = [at for at, column in enumerate(columns) if _mostly(map(is_stamp, column))]
    time, date, is_serial = _time_columns(header, columns, stamped)
    heading = "" if time is None else header[time]
    unit = TIME.fullmatch(heading)
    scale = _SECONDS.get((unit[1] or "").lower(), 1.0) if unit else 1.0
    # `vmstat -t` heads its stamps with their zone.
    zone = heading if time in stamped and re.fullmatch(ZONE, heading) else ""
    rest = [at for at in range(len(header)) if at not in (time, date) and at not in stamped]
    texts = {at for at in rest if 4 * sum(map(is_datum, columns[at])) < len(columns[at])}
    host = next(
        (at for at in rest if header[at].lower().lstrip("# ") in _HOSTS and at in texts), None
    )
    units = next((at for at in sorted(texts) if header[at].lower() == "unit"), None)
    rest = [at for at in rest if at not in (host, units)]
    stamps = [" ".join(row[at] for at in (date, time) if at is not None) for row in rows]
    if is_serial:
        stamps = list(map(str, map(Clock(is_serial=True).read, stamps)))
    # Each host has its own devices and moments.
    busiest = None if host is None else mode(row[host] for row in rows)
    own = [at for at, row in enumerate(rows) if host is None or row[host] == busiest]
    keys = _keys(
        header,
        {at: [rows[row][at] for row in own] for at in rest},
        [] if time is None else [stamps[row] for row in own],
        texts,
    )
    names = [name or f"column{at + 1}" for at, name in enumerate(header)]
    unmeasured = {*keys, *texts}
    measured = [at for at in rest if at not in unmeasured and (header[at] or columns[at])]
    measures = {at: name_and_unit(names[at]) for at in measured}
    apart = zip(measures, distinct(name for name, _ in measures.values()), strict=True)
    values = {at: (name, measures[at][1]) for at, name in apart}
    used = {time, date, host, *keys, *values}
    if units is not None and any(name.lower() == "value" for name, _ in values.values()):
        used.add(units)
    others = {at: name for at, name in enumerate(names) if at not in used}
    return Layout(time, date, zone, scale, is_serial, host, keys, units, values, others)


def _time_columns(
    header: Header, columns: list[list[str]], stamped: list[int]
) -> tuple[int | None, int | None, bool]:
    """The places of the time and of a date apart from it, and whether they count days."""
    dates = [at for at in stamped if is_date(columns[at][0])]
    named = [
        at
        for at, name in enumerate(header)
        if TIME.fullmatch(name) and _mostly(map(is_datum, columns[at]))
    ]
    # Beside Unix time, a column `time` is how long something took.
    named.sort(key=lambda at: (number(columns[at][0]) or 0) < 1e9)
    clocks = [at for at in stamped if at not in dates]
    # A start or a duration may stand before the column that is called the time.
    time = next(chain((at for at in clocks if at in named), clocks, named, dates), None)
    serials = [at for at in named if _are_serial(header[at], columns[at])]
    if serials and serials[0] != time and time in clocks and not _has_date(columns[time][0]):
        return time, serials[0], True
    if time in serials:
        fractions = [at for at in named if all(0 <= (number(c) or 0) < 1 for c in columns[at])]
        return (fractions[0], time, True) if fractions else (time, None, True)
    is_apart = time in clocks and dates and not _has_date(columns[time][0])
    return time, dates[0] if is_apart else None, False


def _has_date(stamp: str) -> bool:
    return (Clock().read(stamp) or 0) > 2 * DAY


def _are_serial(heading: str, cells: list[str]) -> bool:
    match = TIME.fullmatch(heading)
    has_unit = match and (match[1] or "utc").lower() != "utc"
    return not has_unit and are_serial(cells, is_date="date" in heading.lower())


def _keys(
    header: Header, columns: dict[int, list[str]], stamps: list[str], texts: set[int]
) -> list[int]:
    """The columns that tell the rows of one device from another's."""
    lowered = [name.lower().lstrip("# ") for name in header]
    known = {at: {cell for cell in columns[at] if cell.lower() not in MISSING} for at in columns}
    ids = {at for at in columns if _are_whole(columns[at])}
    # nvidia-smi, and any script that asks one device after another, stamps each row anew.
    in_turn = [
        at
        for at in columns
        if at in texts or (at in ids and (lowered[at] in _KEYS or _ID.fullmatch(header[at])))
        if stamps and _takes_turns(columns[at], stamps)
    ]
    is_staggered = bool(in_turn) and 2 * len(set(stamps)) > len(stamps) + 1
    repeats = len(set(stamps)) < len(stamps) or bool(in_turn)

    def is_key(at: int) -> bool:
        if header[at] in _DEVICES or at in in_turn:
            return True
        if at in ids:
            is_id = lowered[at] in _KEYS or (_ID.fullmatch(header[at]) and tells_apart(at))
            return bool(is_id) and (repeats or _plain(columns[at][0]) in _WHOLE)
        if at not in texts or len(known[at]) < 2:
            return False
        if lowered[at] in _NAMES:
            return True
        # Beside a device that is stamped by itself, a text that changes is only its state.
        pairs = set(zip(columns[at], *(columns[one] for one in in_turn), strict=True))
        is_state = len(pairs) > len({pair[1:] for pair in pairs}) and is_staggered
        return repeats and not is_state and (bool(in_turn) or tells_apart(at))

    def tells_apart(at: int) -> bool:
        is_counter = at in ids and len(known[at]) == len(stamps) > 2
        return not is_counter and len(set(zip(stamps, columns[at], strict=False))) > len(
            set(stamps)
        )

    return list(filter(is_key, columns))


def _are_whole(column: list[str]) -> bool:
    """But for a stray cell."""
    numbers = [one for one in map(number, column) if one is not None]
    is_numeric = 4 * (len(numbers) + column.count("all")) >= 3 * len(column)
    return is_numeric and all(one.is_integer() for one in numbers)


def _plain(key: str) -> str:
    """pandas and spreadsheets write 1 as 1.0."""
    is_respelt = re.fullmatch(r"-?\d+(?:[.,]0+|(?:[.,]\d+)?E\+\d\d)", key)
    return f"{number(key):.15g}" if is_respelt and number(key) is not None else key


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


def burst_size(stamps: Iterable[str]) -> int | None:
    """How many rows come hard upon each other each time, if that is always the same few."""
    gaps = _gaps(stamps)
    pause = max(gaps, default=0) / 10
    ends = [at for at, gap in enumerate(gaps) if gap > pause]
    sizes = {after - before for before, after in pairwise([-1, *ends])}
    is_regular = len(ends) > 1 and len(sizes) == 1 and any(0 < gap < pause for gap in gaps)
    return sizes.pop() if is_regular else None


def _mostly(truths: Iterable[bool]) -> bool:
    found = list(truths)
    return any(found) and 2 * sum(found) >= len(found)

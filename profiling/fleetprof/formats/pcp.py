"""What Performance Co-Pilot's `pmdumptext` and `pmrep` print."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import islice, pairwise
from pathlib import Path

from fleetprof.formats.columns import MISSING, Columns, distinct
from fleetprof.formats.lines import Lines, number
from fleetprof.formats.pcp_rapl import rapl_series
from fleetprof.formats.stamps import STAMP, Clock, is_stamp
from fleetprof.model.readings import Reading
from fleetprof.model.series import Metric

_NAME = r"(?P<metric>[A-Za-z]\w*(?:\.\w+)+)"
_UNIT_AFTER = r"(?:\((?P<unit>[^()]*)\))?"
# `host:metric["instance"]`, `local::metric` or `archive/metric`.
_HEADING = re.compile(
    rf"(?:(?P<source>[^\[\"]*)[:/])?{_NAME}(?:\[\"?(?P<instance>.*?)\"?\])?{_UNIT_AFTER}"
)
_DASHED = re.compile(rf"(?P<source>){_NAME}-(?P<instance>.+?){_UNIT_AFTER}")  # older pmrep
_NUMBERED = re.compile(r"\[ *\d+\] +(\S.*)")  # pmdumptext -M
_UNIT_WORD = (
    r"(?:none|util|count|[KMGTPE]?i?(?:byte|B)|(?:nano|micro|milli)?sec(?:ond)?|[mun]?s|min|hour)"
)
_UNIT = re.compile(rf"/? ?{_UNIT_WORD}(?: x 10\^-?\d+|\^\d| ?/ ?{_UNIT_WORD})*")
_WORD = re.compile(rf"{STAMP}(?!\S)|{_UNIT.pattern}(?!\S)|(?:\"[^\"]*\"|\[[^\[\]]*\]|\S)+")
_CTIME = re.compile(
    r"[A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d[\t,; |]+(?:\?|-?\d+\.\d{3})"
)
_SCALED = re.compile(r"(-?\d+\.\d\d)([KMGT])")  # pmdumptext -F and -i
_SHORT_UNITS = {
    "none": "",
    "byte": "B",
    "Kbyte": "KiB",
    "Mbyte": "MiB",
    "Gbyte": "GiB",
    "Tbyte": "TiB",
    "nanosec": "ns",
    "microsec": "us",
    "millisec": "ms",
    "sec": "s",
    "second": "s",
}


@dataclass(frozen=True, slots=True)
class _Column:
    source: str
    metric: str
    instance: str = ""
    unit: str = ""

    @property
    def name(self) -> str:
        return f"{self.metric}[{self.instance}]" if self.instance else self.metric


def read_pcp(
    path: Path,
    *,
    units: Mapping[str, str] | None = None,
    start: float | None = None,
    interval: float | None = None,
    packages: Mapping[int, int] | None = None,
) -> Reading:
    """A gauge named `metric[instance]` for each column, and power and energy if there is RAPL.

    `units` is by metric, as from `read_units`; `packages` maps CPUs to sockets. `start` and
    `interval` are as for `read_table`. In a file about several hosts, names begin with `host:`.
    """
    readings = read_pcp_hosts(path, units=units, start=start, interval=interval, packages=packages)
    first = next(iter(readings.values()))
    if len(readings) > 1:
        first.series = [
            replace(series, metric=f"{host}:{series.metric}")
            for host, reading in readings.items()
            for series in reading.series
        ]
    return first


def read_pcp_hosts(
    path: Path,
    *,
    units: Mapping[str, str] | None = None,
    start: float | None = None,
    interval: float | None = None,
    packages: Mapping[int, int] | None = None,
) -> dict[str, Reading]:
    """As `read_pcp`, for each host that the header names; "" where it names none. Never empty."""
    # `-f` takes any format, so stamps that cannot be read are no reason to give up.
    for clock in (Clock(start), None):
        lines = Lines(path)
        parser = _Parser(lines, units or {}, clock, start, interval)
        for line in lines:
            parser.take(line)
        if parser.rows:
            break
    if not parser.header and lines.number > 1:
        lines.reject(1)
    if parser.columns.full:
        parser.notes.append(f"{path.name} is too large; only its beginning is read.")
    readings = {}
    for host, series in (parser.columns.by_source() or {"": []}).items():
        notes = list(dict.fromkeys(parser.notes))
        series += rapl_series(series, packages, notes)
        readings[host] = lines.judge(Reading(notes=notes, series=series))
    return readings


def read_units(path: Path) -> dict[str, str]:
    """From `pminfo -d`, the unit in which pmrep prints each metric: a counter becomes a rate."""
    units = {}
    metric = ""
    for line in Lines(path):
        if not line[0].isspace():
            metric = line.split()[0]
        elif match := re.search(r"Semantics: (\w+) +Units: (.*)", line):
            unit = _short(match[2])
            units[metric] = f"{unit or 1}/s" if match[1] == "counter" else unit
    return units


def is_pcp(head: list[str]) -> bool:
    """Do these first lines of a file look like either tool's?"""
    for line in islice(head, 50):
        if _CTIME.match(line):
            return True
        header = _header(line, _delimiter(line))
        # Any CSV can have dots in its headings; PCP's are deep, quoted or from a named source.
        if header and (
            line.startswith(('Time,"', "Time\t"))
            or any(one.source or one.instance for one in header)
            or (not line.startswith("time") and any(one.metric.count(".") > 1 for one in header))
        ):
            return True
    return False


def _short(unit: str) -> str:
    words = re.sub(r"[A-Za-z]+", lambda word: _SHORT_UNITS.get(word[0], word[0]), unit.strip())
    return re.sub(r"^/", "1/", re.sub(r" ?/ ?", "/", words))


def _delimiter(line: str) -> str:
    bare = re.sub(r'"[^"]*"|\[[^\[\]]*\]', "", line[:100_000])
    if re.search(r"\d,\d+ +\S", bare) and ", " not in bare and not re.search("[\t;|]", bare):
        return " "
    return next((delimiter for delimiter in "\t;|," if delimiter in bare), " ")


def _split(line: str, delimiter: str) -> list[str]:
    if delimiter == " ":
        return _WORD.findall(line)
    if '"' not in line and "[" not in line:
        return [cell.strip() for cell in line.split(delimiter)]
    # pmdumptext quotes only the instance, in the middle of its cell.
    cell = rf'((?:"[^"]*"|\[[^\[\]]*\]|[^{delimiter}])*+)[{delimiter}]'
    return [found.strip() for found in re.findall(cell, line + delimiter)]


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if cell[:1] == cell[-1:] == '"' else cell


def _header(line: str, delimiter: str) -> list[_Column]:
    if len(line) > 4096 and not re.search(r"[A-Za-z]\.\w", line[:4096]):
        return []
    cells = [_unquoted(cell) for cell in _split(line, delimiter) if cell]
    header = []
    for cell in cells[1:] if cells and cells[0].lower() == "time" else cells:
        match = len(cell) < 1000 and (_HEADING.fullmatch(cell) or _DASHED.fullmatch(cell))
        # In `filesys.free-/srv/a.b`, what precedes the last slash is no archive.
        if match and re.search(r"\.\w+-.*/", cell) and "[" not in cell and cell[0].isalpha():
            match = _DASHED.fullmatch(cell) or match
        if not match:
            return []
        source = (match["source"] or "").rstrip(":").rpartition("/")[2]
        unit = _short(match["unit"] or "")
        header.append(_Column(source, match["metric"], match["instance"] or "", unit))
    return header


class _Parser:
    def __init__(
        self,
        lines: Lines,
        units: Mapping[str, str],
        clock: Clock | None,
        start: float | None,
        interval: float | None,
    ) -> None:
        self.columns = Columns()
        self.notes: list[str] = []
        self.header: list[_Column] = []
        self.rows = 0
        self._lines, self._units, self._start, self._interval = lines, units, start, interval
        self._clock = clock
        self._delimiter = ""
        self._in_header = False
        self._stamped = False
        self._numbered: list[str] = []
        self._ends: list[int] = []  # where each heading ends, in pmrep's aligned table
        self._names: list[str] = []

    def take(self, line: str) -> None:
        if line.startswith("#") or not line.strip(' \t,;|"'):
            return
        line = line.replace("\u00a0", " ")
        if not self._in_header and self._names and self._take_row(line):
            return
        if match := _NUMBERED.fullmatch(line):
            self._numbered.append(match[1])
            named = self.header if len(self._numbered) > 1 else []
            named += _header(match[1], "\t") or [_Column("", match[1])]
            self._begin(named, "")
        elif header := _header(line, delimiter := _delimiter(line)):
            self._begin(header, delimiter if len(header) > 1 or "Time" in line else "")
            if line.startswith(" ") and delimiter == " ":
                self._ends = [word.end() for word in _WORD.finditer(line)]
        elif not self._take_subheader(line) and not self._take_row(line) and self.header:
            self._lines.reject()

    def _begin(self, header: list[_Column], delimiter: str) -> None:
        self.header, self._delimiter, self._ends, self._in_header = header, delimiter, [], True

    def _take_subheader(self, line: str) -> bool:
        """The rows of instances, divisors, column numbers and units that can follow the names."""
        if self._ends and self._in_header:
            cells = [line[a:b].strip() for a, b in pairwise([0, *self._ends])][-len(self.header) :]
            words = line.split()
            if all(_is_value(word) or is_stamp(word) for word in words) and (
                is_stamp(words[0]) or not self._lacks_instances()
            ):
                return False
            is_units = all(_UNIT.fullmatch(cell) for cell in cells if cell)
            self.header = [
                replace(one, unit=_short(cell)) if is_units else replace(one, instance=cell)
                for one, cell in zip(self.header, cells, strict=True)
            ]
            return True
        cells = _split(line.rstrip(" \t,;|"), self._delimiter or _delimiter(line))
        cells = list(map(_unquoted, cells))
        if cells and all(map(_UNIT.fullmatch, cells)):
            if not self._in_header:
                self.header = _unnamed(len(cells) - (cells[0] == "none" and len(cells) > 1))
                self._in_header = True
            if len(cells) >= len(self.header):
                units = map(_short, cells[-len(self.header) :])
                self.header = [replace(c, unit=u) for c, u in zip(self.header, units, strict=True)]
            return True
        is_numbering = self._numbered and cells[-1:] == [str(len(self.header))]
        is_divisors = cells[:1] == ["?"] and len(cells) > len(self.header)
        return self._in_header and bool(is_numbering or is_divisors)

    def _lacks_instances(self) -> bool:
        return len({column.name for column in self.header}) < len(self.header)

    def _take_row(self, line: str) -> bool:
        delimiter = self._delimiter or _delimiter(line)
        cells = _split(line, delimiter)
        header = self.header
        if not header:
            if not cells or not is_stamp(cells[0]) or len(cells) < 2:
                return False
            header = _unnamed(len(cells) - 1)
        while len(cells) > len(header) + 1 and not cells[-1]:
            cells.pop()
        stamps, values = cells[: -len(header)], cells[-len(header) :]
        # With -o, an offset precedes the stamp.
        fits = len(values) == len(header) and len(stamps) <= 1 + is_stamp("".join(stamps[1:]))
        if not fits or not any(map(_is_value, values)) or (not stamps and is_stamp(values[0])):
            return False
        if not self._in_header and self._names and bool(stamps) != self._stamped:
            return False
        if stamps and self._clock:
            time = self._clock.read(_unquoted(stamps[-1]))
            if time is None:
                return False
        else:
            if not all(map(_is_value, values)):
                return False
            time = (self._start or 0.0) + self.rows * (self._interval or 1.0)
            if not self._interval and not self.rows:
                self.notes.append("The rows have no readable times, and are taken as 1 s apart.")
        if self._in_header or not self._names:
            self._end_header(header, delimiter)
        self.rows += 1
        self._stamped = bool(stamps)
        sound = True
        for column, name, cell in zip(header, self._names, values, strict=True):
            value = _number(cell)
            if value is None and cell.startswith('"') and _unquoted(cell).lower() not in MISSING:
                continue  # a metric whose values are strings
            sound &= value is not None or _is_value(cell)
            unit = column.unit or self._units.get(column.metric, "")
            metric = Metric(name, unit)
            if column.instance and name == column.name:
                metric = Metric(column.metric, unit, "gauge", ("instance",), (column.instance,))
            self.columns.add(column.source, metric, time, value)
        if not sound:
            self._lines.reject(self._lines.number)
        return True

    def _end_header(self, header: list[_Column], delimiter: str) -> None:
        self.header, self._delimiter, self._in_header, self._numbered = header, delimiter, False, []
        qualified = distinct(f"{column.source}\n{column.name}" for column in header)
        self._names = [name.partition("\n")[2] for name in qualified]
        if header[0].metric == "column1":
            self.notes.append("The columns have no names; record with `pmdumptext -m -u`.")
        if self._ends:
            self.notes.append("pmrep shortens the names in its table; record with `pmrep -o csv`.")


def _unnamed(count: int) -> list[_Column]:
    return [_Column("", f"column{n + 1}") for n in range(count)]


def _number(cell: str) -> float | None:
    value = number(_unquoted(cell))
    if value is None and (scaled := _SCALED.fullmatch(cell)):
        return float(scaled[1]) * 1000.0 ** ("KMGT".index(scaled[2]) + 1)
    return value


def _is_value(cell: str) -> bool:
    return _number(cell) is not None or cell.lower() in MISSING or cell.startswith('"')

"""What Performance Co-Pilot's `pmdumptext` and `pmrep` print."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from fleetprof.formats.columns import MISSING, gathered
from fleetprof.formats.lines import Lines, number
from fleetprof.formats.pcp_rapl import rapl_series
from fleetprof.formats.stamps import STAMP, Clock, is_stamp
from fleetprof.model.readings import Measured, Metric, Note, Reading, Row, Series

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


class _Column(NamedTuple):
    source: str
    metric: str
    instance: str = ""
    unit: str = ""

    @property
    def name(self) -> str:
        return f"{self.metric}[{self.instance}]" if self.instance else self.metric


def read_pcp_hosts(
    path: Path,
    start: float | None = None,
    units: Mapping[str, str] | None = None,
    packages: Mapping[int, int] | None = None,
) -> dict[str, Reading]:
    """For each host that the header names, or else for "": its gauges, and its power and energy.

    `start` is as for `read_table`; `units` as from `read_units`; `packages` maps CPUs to sockets.
    """
    # `-f` takes any format, so stamps that cannot be read are no reason to give up.
    for clock in (Clock(start), None):
        lines, parser = Lines(path), Parser(units or {}, clock, start)
        whole = gathered(parser.rows(lines), path.name)
        if parser.count:
            break
    if not parser.header and lines.number > 1:
        lines.reject(1)
    hosts: dict[str, list[Series]] = {}
    for one in whole.series:
        one.labels = labels = dict(one.labels)
        hosts.setdefault(labels.pop("host", ""), []).append(one)
    readings = {
        host: Reading(notes=[*whole.notes], series=hosts.get(host, [])) for host in hosts or [""]
    }
    for reading in readings.values():
        reading.series += rapl_series(reading.series, packages, reading.notes)
        lines.judge(reading)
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
    for line in head[:50]:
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


class Parser:
    def __init__(self, units: Mapping[str, str], clock: Clock | None, start: float | None) -> None:
        self.header: list[_Column] = []
        self.count = 0  # of rows
        self._units, self._clock, self._start = units, clock, start
        self._delimiter = ""
        self._in_header = self._stamped = False
        self._numbered: list[str] = []
        self._ends: list[int] = []  # where each heading ends, in pmrep's aligned table
        self._metrics: list[Metric] = []

    def rows(self, lines: Lines) -> Iterator[Row]:
        for line in lines:
            if line.startswith("#") or not line.strip(' \t,;|"'):
                continue
            line = line.replace("\u00a0", " ")
            row = self._row(line, lines) if self._metrics and not self._in_header else None
            if not row and self._take_header(line):
                continue
            if row := row or self._row(line, lines):
                yield row
            elif self.header:
                lines.reject()

    def _take_header(self, line: str) -> bool:
        if match := _NUMBERED.fullmatch(line):
            self._numbered.append(match[1])
            named = self.header if len(self._numbered) > 1 else []
            named += _header(match[1], "\t") or [_Column("", match[1])]
            self._begin(named, "")
        elif header := _header(line, delimiter := _delimiter(line)):
            self._begin(header, delimiter if len(header) > 1 or "Time" in line else "")
            if line.startswith(" ") and delimiter == " ":
                self._ends = [word.end() for word in _WORD.finditer(line)]
        else:
            return self._take_subheader(line)
        return True

    def _begin(self, header: list[_Column], delimiter: str) -> None:
        self.header, self._delimiter, self._ends, self._in_header = header, delimiter, [], True

    def _take_subheader(self, line: str) -> bool:
        """The rows of instances, divisors, column numbers and units that can follow the names."""
        if self._ends and self._in_header:
            cells = [line[a:b].strip() for a, b in pairwise([0, *self._ends])][-len(self.header) :]
            words = line.split()
            are_data = all(_is_value(word) or is_stamp(word) for word in words)
            lacks_instances = len({column.name for column in self.header}) < len(self.header)
            if are_data and (is_stamp(words[0]) or not lacks_instances):
                return False
            is_units = all(_UNIT.fullmatch(cell) for cell in cells if cell)
            self.header = [
                one._replace(unit=_short(cell)) if is_units else one._replace(instance=cell)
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
                self.header = [c._replace(unit=u) for c, u in zip(self.header, units, strict=True)]
            return True
        is_numbering = self._numbered and cells[-1:] == [str(len(self.header))]
        is_divisors = cells[:1] == ["?"] and len(cells) > len(self.header)
        return self._in_header and bool(is_numbering or is_divisors)

    def _row(self, line: str, lines: Lines) -> Row | None:
        delimiter = self._delimiter or _delimiter(line)
        cells = _split(line, delimiter)
        header = self.header
        if not header:
            if len(cells) < 2 or not is_stamp(cells[0]):
                return None
            header = _unnamed(len(cells) - 1)
        while len(cells) > len(header) + 1 and not cells[-1]:
            cells.pop()
        stamps, values = cells[: -len(header)], cells[-len(header) :]
        # With -o, an offset precedes the stamp.
        fits = len(values) == len(header) and len(stamps) <= 1 + is_stamp("".join(stamps[1:]))
        if not fits or not any(map(_is_value, values)) or (not stamps and is_stamp(values[0])):
            return None
        is_first = self._in_header or not self._metrics
        if stamps and self._clock:
            time = self._clock.read(_unquoted(stamps[-1]))
        else:
            time = (self._start or 0.0) + self.count if all(map(_is_value, values)) else None
        if time is None or (not is_first and bool(stamps) != self._stamped):
            return None
        if not self.count and not (stamps and self._clock):
            lines.notes.append("The rows have no readable times, and are taken as 1 s apart.")
        if is_first:
            self._end_header(header, delimiter, lines.notes)
        self.count, self._stamped = self.count + 1, bool(stamps)
        found: Measured = {}
        for metric, cell in zip(self._metrics, values, strict=True):
            value = _number(cell)
            is_string = cell.startswith('"') and _unquoted(cell).lower() not in MISSING
            if value is not None or not is_string:
                found[metric] = value
        if None in found.values() and not all(map(_is_value, values)):
            lines.reject(lines.number)
        return Row(time, found)

    def _end_header(self, header: list[_Column], delimiter: str, notes: list[str]) -> None:
        self.header, self._delimiter, self._in_header, self._numbered = header, delimiter, False, []
        self._metrics = []
        seen: Counter[tuple[str, str]] = Counter()
        for one in header:
            name, labels = one.metric, {"host": one.source, "instance": one.instance}
            seen[one.source, one.name] += 1
            if (times := seen[one.source, one.name]) > 1:  # a repeated heading
                name, labels["instance"] = f"{one.name}#{times}", ""
            labels = {label: value for label, value in labels.items() if value}
            unit = one.unit or self._units.get(one.metric, "")
            self._metrics.append(Metric(name, unit, labels=tuple(labels)).of(*labels.values()))
        if header[0].metric == "column1":
            notes.append(Note("The columns have no names", "record with `pmdumptext -m -u`."))
        if self._ends:
            notes.append(
                Note("pmrep shortens the names in its table", "record with `pmrep -o csv`.")
            )


def _unnamed(count: int) -> list[_Column]:
    return [_Column("", f"column{n + 1}") for n in range(count)]


def _number(cell: str) -> float | None:
    value = number(_unquoted(cell))
    if value is None and (scaled := _SCALED.fullmatch(cell)):
        return float(scaled[1]) * 1000.0 ** ("KMGT".index(scaled[2]) + 1)
    return value


def _is_value(cell: str) -> bool:
    return _number(cell) is not None or cell.lower() in MISSING or cell.startswith('"')

"""What Performance Co-Pilot's `pmdumptext` and `pmrep` print."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise
from pathlib import Path

from fleetprof.formats.columns import MISSING, Numbers, decimal_mark
from fleetprof.formats.date_order import DateOrder, habit_of
from fleetprof.formats.decimal_marks import DecimalMarks
from fleetprof.formats.gathering import by_host, gathered
from fleetprof.formats.lines import Lines, narrow, number
from fleetprof.formats.pcp_headings import (
    UNIT,
    WORD,
    Column,
    column_of,
    delimiter_of,
    header_of,
    short_unit,
    split_cells,
    unquoted,
)
from fleetprof.formats.pcp_rapl import rapl_series
from fleetprof.formats.stamps import Clock, are_serial, is_stamp
from fleetprof.model.readings import Measured, Metric, Note, Reading, Row

# The legends of `pmdumptext -M` and of `pmrep -g`.
_NUMBERED = re.compile(
    rf"\[ *(?P<place>\d+)\] +(?:- )?(?P<name>\S.*?)(?: - (?P<unit>{UNIT.pattern}))?\s*"
)
_SETTING = re.compile(
    r" *(archive|host|timezone|start|end|metrics|samples|interval|duration): (.*)"
)
_WITH_HOST = re.compile(r'"?Host"?([\t,;|])"?Interval"?\1(?="?Time)')  # pmrep -k
_CTIME = re.compile(
    r"[A-Z][a-z]{2} [A-Z][a-z]{2} [ \d]\d \d\d:\d\d:\d\d[\t,; |]+(?:\?|-?\d+\.\d{3})"
)
_SCALED = re.compile(r"(-?\d+\.\d\d)([KMGT])")  # pmdumptext -F and -i


def read_pcp_hosts(
    path: Path,
    start: float | None = None,
    units: Mapping[str, str] | None = None,
    packages: Mapping[int, int] | None = None,
) -> dict[str, Reading]:
    """For each host that the header names, or else for "": its gauges, and its power and energy.

    `start` is as for `read_table`; `units` as from `read_units`; `packages` maps CPUs to sockets.
    """
    head = list(islice(Lines(path), 50))
    # A spreadsheet may have saved the file again, with dates and numbers in its own way.
    rows = [list(map(unquoted, split_cells(line, delimiter_of(line))[:100])) for line in head]
    is_serial = (
        head[:1] != [] and "time" in head[0][:6].lower() and are_serial([r[0] for r in rows if r])
    )
    mark = decimal_mark(cell for row in rows for cell in row if number(cell) is not None)
    marks = DecimalMarks(path, delimiter_of("".join(head[-1:])), mark)
    order, numbers = DateOrder(path, start, habit_of(mark)), Numbers([], "", marks.reader())
    # `-f` takes any format, so stamps that cannot be read are no reason to give up.
    for clock in (Clock(start, order, is_serial=is_serial), None):
        lines, parser = Lines(path), Parser(units or {}, clock, start, mark, numbers)
        whole = gathered(parser.rows(lines), path.name)
        if parser.count:
            break
    if not (parser.header or parser.count) and lines.number > 1:
        lines.reject(1)
    if parser.header and not parser.count:
        lines.notes.append(f"{path.name} has no rows, only a header.")
    lines.notes += [*marks.notes, *order.notes]
    lines.notes += clock.notes(path.name) if clock else []
    readings = by_host(lines.judge(whole))
    for reading in readings.values():
        reading.series += rapl_series(reading.series, packages, reading.notes)
    return readings


def read_units(path: Path) -> dict[str, str]:
    """From `pminfo -d`, the unit in which pmrep prints each metric: a counter becomes a rate."""
    units = {}
    metric = ""
    for line in Lines(path):
        if not line[0].isspace():
            metric = line.split()[0]
        elif match := re.search(r"Semantics: (\w+) +Units: (.*)", line):
            unit = short_unit(match[2])
            units[metric] = f"{unit or 1}/s" if match[1] == "counter" else unit
    return units


def is_pcp(head: list[str]) -> bool:
    """Do these first lines of a file look like either tool's?"""
    for line in head[:50]:
        numbered = _NUMBERED.fullmatch(line[:2000])
        if (
            _CTIME.match(line)
            or _WITH_HOST.match(line)
            or (numbered and column_of(numbered["name"]))
        ):
            return True
        header = header_of(line, delimiter_of(line))
        # Any CSV can have dots in its headings; PCP's are deep, quoted or from a named source.
        if header and (
            line.startswith(('Time,"', "Time\t"))
            or any(one.source or one.instance for one in header)
            or (not line.startswith("time") and any(one.metric.count(".") > 1 for one in header))
        ):
            return True
    return False


class Parser:
    def __init__(
        self,
        units: Mapping[str, str],
        clock: Clock | None,
        start: float | None,
        mark: str | None = None,
        numbers: Numbers | None = None,
    ) -> None:
        self.header: list[Column] = []
        self.count = 0  # of rows
        self._units, self._clock, self._start = units, clock, start
        self._mark, self._numbers = mark, numbers
        self._delimiter = ""
        self._in_header = self._stamped = False
        self._numbered = False  # a legend names the columns
        self._host = self._host_ends = ""  # the latter is the delimiter, if each row names its host
        self._time: float | None = None
        self._ends: list[int] = []  # where each heading ends, in pmrep's aligned table
        self._metrics: list[Metric] = []

    def rows(self, lines: Lines) -> Iterator[Row]:
        for line in lines:
            if line.startswith("#") or not line.strip(' \t,;|"'):
                continue
            line = self._without_host(narrow(line).replace("\u00a0", " "))
            row = self._row(line, lines) if self._metrics and not self._in_header else None
            if not row and (self._take_header(line) or self._take_setting(line)):
                continue
            if row := row or self._row(line, lines):
                yield row
            elif _is_blank(line):
                continue
            elif self.header or self.count:
                lines.reject()
                if line.startswith("Time"):  # the rows below it are not of the columns above it
                    self._begin([], "")
            elif re.search(r"\d", line):
                lines.leave_out("above the header")

    def _without_host(self, line: str) -> str:
        if match := _WITH_HOST.match(line):
            self._host_ends = match[1]
            return line[match.end() :]
        if not self._host_ends or line.count(self._host_ends) < 2:
            return line
        host, _, line = line.split(self._host_ends, 2)
        if unquoted(host) != self._host:
            self._host, self._in_header = unquoted(host), True
        return line

    def _take_setting(self, line: str) -> bool:
        """What `pmrep -x` prints first."""
        match = _SETTING.fullmatch(line)
        if match and match[1] == "host":
            self._host = match[2].partition(",")[0]
        elif match and match[1] == "start" and self._clock:
            self._clock.read(match[2])
        return bool(match)

    def _take_header(self, line: str) -> bool:
        if len(line) < 2000 and (match := _NUMBERED.fullmatch(line)):
            column = column_of(match["name"]) or Column("", match["name"])
            named = self.header if self._numbered and match["place"] != "1" else []
            # With -m a second line has the column's labels.
            if int(match["place"]) != len(named):
                named.append(column._replace(unit=short_unit(match["unit"] or "") or column.unit))
            self._begin(named, "")
            self._numbered = True
        elif header := header_of(line, delimiter := delimiter_of(line)):
            self._begin(header, delimiter if len(header) > 1 or "Time" in line else "")
            if line.startswith(" "):
                words = WORD.finditer(line.replace(delimiter, " "))
                self._ends = [word.end() for word in words]
        else:
            return self._take_subheader(line)
        return True

    def _begin(self, header: list[Column], delimiter: str) -> None:
        self.header, self._delimiter, self._ends, self._in_header = header, delimiter, [], True

    def _take_subheader(self, line: str) -> bool:
        """The rows of instances, divisors, column numbers and units that can follow the names."""
        if self._ends and self._in_header:
            line = line.replace(self._delimiter or " ", " ")
            cells = [line[a:b].strip() for a, b in pairwise([0, *self._ends])][-len(self.header) :]
            words = split_cells(line, " ")
            are_data = all(_is_value(word) or is_stamp(word) for word in words)
            lacks_instances = len({column.name for column in self.header}) < len(self.header)
            if not words or is_stamp(words[0]) or (are_data and not lacks_instances):
                return not words
            is_units = all(UNIT.fullmatch(cell) for cell in cells if cell)
            self.header = [
                one._replace(unit=short_unit(cell)) if is_units else one._replace(instance=cell)
                for one, cell in zip(self.header, cells, strict=True)
            ]
            return True
        cells = split_cells(line.rstrip(" \t,;|"), self._delimiter or delimiter_of(line))
        cells = list(map(unquoted, cells))
        if cells and all(map(UNIT.fullmatch, cells)):
            if not (self._in_header and self.header):
                self.header = _unnamed(len(cells) - (cells[0] == "none" and len(cells) > 1))
                self._in_header = True
            if len(cells) >= len(self.header):
                units = map(short_unit, cells[-len(self.header) :])
                self.header = [c._replace(unit=u) for c, u in zip(self.header, units, strict=True)]
            return True
        is_numbering = self._numbered and cells[-len(self.header) :] == [
            str(n + 1) for n in range(len(self.header))
        ]
        if is_numbering:
            self._numbered = False
        is_divisors = cells[:1] == ["?"] and len(cells) > len(self.header)
        return self._in_header and bool(is_numbering or is_divisors)

    def _row(self, line: str, lines: Lines) -> Row | None:
        delimiter = self._delimiter or delimiter_of(line)
        cells = split_cells(line, delimiter)
        header = self.header
        if not header:
            if len(cells) < 2 or not is_stamp(cells[0]) or self.count or _is_blank(line):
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
            time = self._clock.read(unquoted(stamps[-1]))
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
            if self._numbers and (self._mark == "," or "," in cell):
                value = self._numbers.read(unquoted(cell))
            else:
                value = _number(cell)
            is_string = cell.startswith('"') and unquoted(cell).lower() not in MISSING
            if value is not None or not is_string:
                found[metric] = value
        if None in found.values() and not all(map(_is_value, values)):
            lines.reject(lines.number)
        # Columns that a new header brings did not exist before the row above.
        since, self._time = self._time if is_first else None, time
        return Row(time, found, since if since is not None and since < time else None)

    def _end_header(self, header: list[Column], delimiter: str, notes: list[str]) -> None:
        self.header, self._delimiter, self._in_header, self._numbered = (
            header,
            delimiter,
            False,
            False,
        )
        self._metrics = []
        seen: Counter[tuple[str, str]] = Counter()
        for one in header:
            name, labels = one.metric, {"host": one.source or self._host, "instance": one.instance}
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


def _unnamed(count: int) -> list[Column]:
    return [Column("", f"column{n + 1}") for n in range(count)]


def _is_blank(line: str) -> bool:
    """A stamp alone, as pmrep prints it while no metric has an instance."""
    first, *rest = split_cells(line, delimiter_of(line)) or [""]
    is_time = is_stamp(first) or (number(first) or 0) > 1e9
    return (is_time or first == "N/A") and all(cell.lower() in MISSING for cell in rest)


def _number(cell: str) -> float | None:
    value = number(unquoted(cell))
    if value is None and (scaled := _SCALED.fullmatch(cell)):
        return float(scaled[1]) * 1000.0 ** ("KMGT".index(scaled[2]) + 1)
    return value


def _is_value(cell: str) -> bool:
    return _number(cell) is not None or cell.lower() in MISSING or cell.startswith('"')

"""Cells of a text table, and its rows gathered into series."""

import csv
import operator
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import groupby, islice

from fleetprof.formats.lines import number
from fleetprof.model.readings import Note, Reading, Row, Series

MISSING = frozenset(
    {"", "?", "-", "--", "~", "\u2013", "\u2014", "na", "n/a", "#n/a", "[n/a]", "nan", "-nan"}
    | {"null", "none", "inf", "-inf", "unavailable", "unassigned", "error", "[not supported]"}
    | {"<not counted>", "<not supported>"}
)
_MOST_VALUES = 10_000_000
_MOST_SERIES = 20_000
_DECIMAL_COMMA = re.compile(r"(?:,\d\d?|,\d{4,}|(?:^-?0|\d{4}|\.\d{3}),\d{3})$")
_DECIMAL_POINT = re.compile(r"(?:\.\d\d?|\.\d{4,}|(?:^-?0|\d{4}|,\d{3})\.\d{3})$")
_POINT_GROUPED = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_AMBIGUOUS = re.compile(r"-?[1-9]\d{0,2},\d{3}")


def split_csv(line: str, delimiter: str) -> list[str]:
    """One line's cells. An unclosed quote ends with the line, so it spoils no other."""
    cells = line.split(delimiter)
    if '"' in line:
        # The module refuses a very long cell; the plain split then stands.
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def number_reader(
    sample: Iterable[str], delimiter: str, notes: list[str]
) -> Callable[[str], float | None]:
    """Reads `1,234` and `1.234` as the other numbers in the sample suggest."""
    cells = list(sample)
    comma, point = (any(map(mark.search, cells)) for mark in (_DECIMAL_COMMA, _DECIMAL_POINT))
    if comma and not point:
        return lambda text: number(
            text.replace(".", "") if _POINT_GROUPED.fullmatch(text) else text
        )
    decimal_comma = not point and delimiter != ","
    if not point and (doubtful := next(filter(_AMBIGUOUS.fullmatch, cells), None)):
        problem = f"{doubtful} is read as {number(doubtful, decimal_comma):g}"
        remedy = "if that is wrong, write numbers with a decimal point and no grouping."
        notes.append(Note(problem, remedy, "decimal mark"))
    return lambda text: number(text, decimal_comma)


def gathered(rows: Iterable[Row], name: str) -> Reading:
    """The rows of the file `name` as series and scalars, in bounded memory."""
    reading, found, room = Reading(), dict[object, Series](), _MOST_VALUES
    # Rows of the same metrics are turned into columns together, which is far faster.
    for (metrics, is_whole), alike in groupby(rows, lambda row: ([*row.values], row.time is None)):
        while block := list(islice(alike, 1000)):
            times = [row.time for row in block if row.time is not None]
            columns = zip(*[row.values.values() for row in block], strict=True)
            for metric, column in zip(metrics, columns, strict=True):
                key, room = (metric.name, metric.things), room - len(column)
                if room < 0 or (key not in found and len(found) >= _MOST_SERIES):
                    reading.notes = [f"{name} is too large; only its beginning is read."]
                elif is_whole:
                    reading.scalars += map(metric.scalar, column)
                else:
                    series = found.get(key) or metric.series([], [], block[0].start)
                    series.times += times
                    series.values.extend(column)
                    found[key] = series
    reading.series = list(found.values())
    for series in reading.series:
        if any(map(operator.ge, series.times, series.times[1:])):
            _put_in_order(series)
    return reading


def _put_in_order(series: Series) -> None:
    """Sort by time. Of rows for one instant, as from a file joined to itself, the first stands."""
    rows: dict[float, float | None] = {}
    for time, group in groupby(zip(series.times, series.values, strict=True), lambda row: row[0]):
        values = [value for _, value in group]
        # Stamps in whole seconds hide a faster pace; a finer stamp that repeats is a repeated row.
        for n, value in enumerate(values if time == int(time) else values[:1]):
            rows.setdefault(time + n / len(values), value)
    series.times = sorted(rows)
    series.values = [rows[time] for time in series.times]


def distinct(names: Iterable[str]) -> list[str]:
    """`a, a` as `a, a#2`."""
    seen: dict[str, int] = {}
    result = []
    for name in names:
        seen[name] = seen.get(name, 0) + 1
        result.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
    return result

"""The cells of a text table."""

import csv
import re
from collections.abc import Iterable
from contextlib import suppress

from fleetprof.formats.lines import number
from fleetprof.model.readings import Note

MISSING = frozenset(
    {"", "?", "-", "--", "~", "\u2013", "\u2014", "na", "n/a", "#n/a", "[n/a]", "nan", "-nan"}
    | {"null", "none", "inf", "-inf", "unavailable", "unassigned", "error", "[not supported]"}
    | {"<not counted>", "<not supported>"}
)
_DECIMAL_COMMA = re.compile(r"(?:,\d\d?|,\d{4,}|(?:^-?0|\d{4}|[. ]\d{3}),\d{3}|\.\d{3}\.\d{3})$")
_DECIMAL_POINT = re.compile(r"(?:\.\d\d?|\.\d{4,}|(?:^-?0|\d{4}|[, ]\d{3})\.\d{3}|,\d{3},\d{3})$")
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_METRIC = {"m": 1e-3, "": 1, "k": 1e3, "K": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
# The unit's base, and how many of those it is.
_UNITS: dict[str, tuple[str, float]] = {
    **{p + base: (base, size) for p, size in _METRIC.items() for base in ("W", "J", "B", "Hz")},
    **{f"{prefix}iB": ("B", 1024.0**n) for n, prefix in enumerate("KMGT", 1)},
    **{"s": ("s", 1), "ms": ("s", 1e-3), "us": ("s", 1e-6), "µs": ("s", 1e-6), "ns": ("s", 1e-9)},
    **{"min": ("s", 60), "%": ("%", 1), "°C": ("°C", 1)},
}
_WITH_UNIT = re.compile(rf"(.*\d)\s?({'|'.join(_UNITS)})")


def split_csv(line: str, delimiter: str) -> list[str]:
    """One line's cells. An unclosed quote ends with the line, so it spoils no other."""
    cells = line.split(delimiter)
    if '"' in line:
        # The module refuses a very long cell; the plain split then stands.
        with suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def without_unit(cell: str) -> tuple[str, str]:
    """`45.5 W` as its figure and its unit."""
    match = not cell[-1:].isdigit() and _WITH_UNIT.fullmatch(cell)
    return (match[1], match[2]) if match else (cell, "")


def is_quantity(cell: str) -> bool:
    return number(without_unit(cell)[0]) is not None


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The one that these numbers prove, if they agree."""
    figures = [without_unit(cell)[0] for cell in cells]
    comma, point = (any(map(mark.search, figures)) for mark in (_DECIMAL_COMMA, _DECIMAL_POINT))
    return None if comma == point else "," if comma else "."


class Numbers:
    """Reads one column in one unit: that of its heading, or else of its first cell that has one.

    `1,234` and `1.234` are read as the sample suggests, or else by `mark`, that of the whole file.
    """

    def __init__(self, sample: list[str], unit: str, mark: str | None, delimiter: str) -> None:
        self.unit = unit or next(filter(None, (without_unit(cell)[1] for cell in sample)), "")
        self.doubt: Note | None = None
        mark = decimal_mark(sample) or mark
        self._comma = mark == "," if mark else delimiter != ","
        self._point = mark != ","
        # A program that prints three decimals prints them always; grouping begins at 1000.
        has_whole = any(without_unit(cell)[0].isdecimal() for cell in sample)
        self._doubted = "" if mark else ",." if has_whole and delimiter != "," else ","

    def read(self, cell: str) -> float | None:
        figure, unit = without_unit(cell)
        if figure[-4:-3] in (".", ",") and (match := _AMBIGUOUS.fullmatch(figure)):
            is_decimal = self._comma if match[1] == "," else self._point
            value = number(figure.replace(match[1], "." if is_decimal else ""))
            if match[1] in self._doubted and not self.doubt:
                remedy = "if that is wrong, write numbers with a decimal point and no grouping."
                self.doubt = Note(f"{figure} is read as {value:g}", remedy, "decimal mark")
        else:
            value = number(figure, self._comma)
        if value is None or unit in ("", self.unit):
            return value
        (base, size), (own_base, own_size) = _UNITS[unit], _UNITS.get(self.unit, ("", 1))
        if not self.unit:
            self.unit = unit
            return value
        return value * size / own_size if base == own_base else None


def name_and_unit(heading: str) -> tuple[str, str]:
    if match := re.fullmatch(r"(.+?)(?: ?\(([^()]{1,20})\)| \[([^\[\]]{1,20})\])", heading):
        return match[1], match[2] or match[3]
    if heading.startswith("%") or heading.endswith("%"):
        return heading, "%"
    if heading.endswith("/s"):
        is_bytes = re.search(r"([kM]B)/s$|^([kM]B)_", heading)
        return heading, f"{is_bytes[1] or is_bytes[2]}/s" if is_bytes else "1/s"
    return heading, "kB" if heading.startswith("kb") else ""


def distinct(names: Iterable[str]) -> list[str]:
    """`a, a` as `a, a#2`."""
    seen: dict[str, int] = {}
    result = []
    for name in names:
        apart = name
        while apart in seen:
            seen[name] += 1
            apart = f"{name}#{seen[name]}"
        seen[apart] = 1
        result.append(apart)
    return result

"""The cells of a text table."""

import csv
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from fleetprof.formats.lines import number

MISSING = frozenset(
    {"", "?", "-", "--", "~", "\u2013", "\u2014", "na", "n/a", "#n/a", "[n/a]", "nan", "-nan"}
    | {"null", "none", "inf", "-inf", "unavailable", "unassigned", "error", "[not supported]"}
    | {"<not counted>", "<not supported>"}
)
_DECIMAL_COMMA = re.compile(r"(?:,\d\d?|,\d{4,}|(?:^-?0|\d{4}|[. ]\d{3}),\d{3}|\.\d{3}\.\d{3})$")
_DECIMAL_POINT = re.compile(r"(?:\.\d\d?|\.\d{4,}|(?:^-?0|\d{4}|[, ]\d{3})\.\d{3}|,\d{3},\d{3})$")
LIKE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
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


def by_mark(figure: str, mark: str) -> float:
    """`1,234` or `1.234`, where `mark` is the decimal one."""
    return float(figure.replace(figure[-4], "." if figure[-4] == mark else ""))


class Numbers:
    """Reads one column in one unit: that of its heading, or else of its first cell that has one.

    `either` reads a figure like `1,234` or `1.234`, unless the sample shows the decimal mark.
    """

    def __init__(self, sample: list[str], unit: str, either: Callable[[str], float]) -> None:
        self.unit = unit or next(filter(None, (without_unit(cell)[1] for cell in sample)), "")
        self._mark, self._either = decimal_mark(sample), either

    def read(self, cell: str) -> float | None:
        figure, unit = without_unit(cell)
        value: float | None
        if figure[-4:-3] in (".", ",") and LIKE_THOUSANDS.fullmatch(figure):
            value = by_mark(figure, self._mark) if self._mark else self._either(figure)
        else:
            value = number(figure)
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

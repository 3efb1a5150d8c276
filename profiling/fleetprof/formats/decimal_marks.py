"""Whether a file's `1,250` and `1.250` are thousands or fractions, by all of its lines."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from fleetprof.formats.columns import (
    LIKE_THOUSANDS,
    by_mark,
    decimal_mark,
    is_quantity,
    without_unit,
)
from fleetprof.formats.lines import AMBIGUOUS, Lines
from fleetprof.formats.records import split_lines
from fleetprof.model.readings import Note

_DOTTED_DATE = re.compile(r"\d\d?\.\d\d?\.\d\d(\d\d)?( |$)")


class DecimalMarks:
    """`mark` is that which the first rows show. The file is read only if a figure calls for it."""

    def __init__(self, path: Path, delimiter: str, mark: str | None = None) -> None:
        self.notes: list[Note] = []
        self._path, self._delimiter, self._mark = path, delimiter, mark
        self._is_scanned = self._has_dotted_dates = False
        self._shown = defaultdict[int | None, set[str]](set)  # by column, and None for all
        self._have_wholes: set[int | None] = set()
        self._firsts: dict[int | None, tuple[int, str]] = {}  # a doubtful figure, and its line

    def reader(self, column: int | None = None) -> Callable[[str], float]:
        """For the figures at this place of a row, or else at any."""
        return partial(self._read, column)

    def _read(self, column: int | None, figure: str) -> float:
        sign = figure[-4]
        # Only a spreadsheet groups with dots, and it then parts cells by semicolons or tabs.
        is_plain = sign == "." and self._mark is None and self._delimiter not in ";\t"
        if is_plain or sign == self._mark == ".":
            return float(figure)
        if not self._is_scanned:
            self._scan()
        shown = self._shown[column] or self._shown[None]
        return by_mark(
            figure, next(iter(shown)) if len(shown) == 1 else self._guess(column, figure)
        )

    def _guess(self, column: int | None, figure: str) -> str:
        sign = figure[-4]
        mark = "." if sign in (".", self._delimiter) else ","
        # A program that prints three decimals prints them always; grouping begins at 1000.
        has_wholes = column in self._have_wholes
        if sign == ".":
            is_doubted = is_open = has_wholes or self._has_dotted_dates
        else:
            is_doubted = True
            is_open = self._delimiter != "," and (has_wholes or self._delimiter != ";")
        name, other = self._path.name, "," if sign == "." else "."
        if is_doubted and not self.notes:
            problem = f"In {name}, {figure} is read as {by_mark(figure, mark):g}"
            remedy = "if that is wrong, write numbers with a decimal point and no grouping."
            self.notes.append(Note(problem, remedy, "decimal mark"))
        if is_open and len(self.notes) == 1:
            line, first = self._firsts.get(column, (0, ""))
            problem = (
                f"{name}{f', line {line}' if first == figure else ''}: {figure} may be "
                f"{by_mark(figure, other):g} or {by_mark(figure, sign):g}, "
                "and nothing in the file tells"
            )
            remedy = f"write it as {figure}{other}0 or as {figure}0; its column will follow."
            self.notes.append(Note(problem, remedy, AMBIGUOUS))
        return mark

    def _scan(self) -> None:
        self._is_scanned, lines = True, Lines(self._path)
        for row in split_lines(((lines.number, line) for line in lines), self._delimiter):
            if not row.is_comment:
                self._take(row.number, row.cells)

    def _take(self, line: int, cells: Iterable[str]) -> None:
        for at, cell in enumerate(cells):
            if self._shown[at]:
                continue
            figure = without_unit(cell)[0]
            if figure.lstrip("-").isdecimal():
                self._have_wholes.add(at)
            elif LIKE_THOUSANDS.fullmatch(figure):
                for column in (at, None):
                    self._firsts.setdefault(column, (line, figure))
            elif _DOTTED_DATE.match(figure):
                self._has_dotted_dates = True
            elif is_quantity(figure) and (mark := decimal_mark([figure])):
                self._shown[at].add(mark)
                self._shown[None].add(mark)

"""Whether a file's dates begin with the day, the month or the year, by all of its lines."""

import re
from itertools import pairwise
from pathlib import Path

from fleetprof.formats.dates import DAY, iso, midnights
from fleetprof.formats.lines import AMBIGUOUS, Lines, narrow
from fleetprof.model.readings import Note

_IN_FIGURES = re.compile(r"(?<!\d)(?<!\d[-/.])\d\d?([-/.]) ?\d\d?\1 ?\d{1,4}(?![-/\d]|\.\d)")
_TIME = re.compile(r"(?<![\d:])(\d\d?):(\d\d)(?:[:.,\d]*\s?([AP])M)?")
_LONGEST_LOOK = 2000  # characters of a line
_SHORT_STEP = 3600  # seconds; no rows are a month apart but for so little
# No country puts the month first between dots.
_ORDERS = {"/": ["mdy", "dmy"], "-": ["dmy", "mdy"], ".": ["dmy"]}


def habit_of(decimal_mark: str | None) -> str | None:
    """No country that writes a decimal comma puts the month first."""
    return "dmy" if decimal_mark == "," else None


class DateOrder:
    """`near` is a Unix time at which the file may have been written, and `habit` the order of the
    locale that wrote it, if that is known. The file is read only if a date calls for it.
    """

    def __init__(self, path: Path, near: float | None, habit: str | None = None) -> None:
        self.notes: list[Note] = []
        self._path, self._near, self._habit = path, near, habit
        self._orders: list[str] = []  # that nothing rules out, the likeliest first
        self._lines: dict[str, int] = {}  # where each date first stands
        self._midnights: set[tuple[str, str]] = set()  # the dates that rows run across, in pace
        self._first: list[float] = []  # the first date that was asked for, in each order
        self._question = ""

    def of(self, date: str) -> str:
        """The order in which to read it; `notes` tells if that is a guess."""
        if not (match := _IN_FIGURES.match(date)):
            return "ymd"
        self._orders = self._orders or self._possible(match[0], match[1])
        days = [day for order in self._orders for day in midnights(date, order, None)]
        if len(days) == len(self._orders) > 1:
            self._doubt(match[0], days)
        return self._orders[0]

    def _doubt(self, date: str, days: list[float]) -> None:
        name, remedy = self._path.name, "write the file's dates as YYYY-MM-DD."
        self._first = self._first or days
        if not self.notes and len(set(days)) > 1:
            one, other = map(iso, list(dict.fromkeys(days))[:2])
            problem = f"In {name}, {date} could be {other}, and is read as {one}"
            self.notes.append(Note(problem, remedy, "date order"))
            place = f"{name}, line {self._lines[date]}" if date in self._lines else name
            self._question = f"{place}: {date} may be {one} or {other}"
        # A wrong guess moves the rows of one day together, but those of several apart.
        moves = {day - first for day, first in zip(days, self._first, strict=True)}
        if len(moves) > 1 and len(self.notes) == 1:
            problem = f"{self._question}, and nothing in the file tells"
            self.notes.append(Note(problem, remedy, AMBIGUOUS))

    def _possible(self, date: str, mark: str) -> list[str]:
        orders = [one for one in (*_ORDERS[mark], "ymd") if midnights(date, one, None)]
        if len(orders) < 2:
            return orders or _ORDERS[mark][:1]
        self._scan(mark)
        days = {
            order: {one: day for one in (*self._lines, date) for day in midnights(one, order, None)}
            for order in orders
        }

        def distance(order: str) -> float:
            near = self._near
            return 0 if near is None else min(abs(near - d - DAY / 2) for d in days[order].values())

        def keeps_pace(order: str) -> bool:
            at = days[order]
            return any(abs(at.get(a, 0) - at.get(b, 0)) == DAY for a, b in self._midnights)

        def is_sorted(order: str) -> bool:
            return len({a < b for a, b in pairwise(days[order].values())}) == 1

        most = max(map(len, days.values()))
        orders = [order for order in orders if len(days[order]) == most]
        # Nearly any day-first date with a short year is also a year-first one.
        if len(orders) > 1 and "ymd" in orders and min(orders, key=distance) != "ymd":
            orders.remove("ymd")
        for fits in (
            keeps_pace,
            lambda order: self._near is not None and distance(order) < 1.5 * DAY,
            lambda order: order == self._habit,
            is_sorted,
        ):
            orders = list(filter(fits, orders)) or orders
        return sorted(orders, key=lambda one: max(days[one].values()) - min(days[one].values()))

    def _scan(self, mark: str) -> None:
        lines = Lines(self._path)
        date, before, pace = "", ("", 0), 0
        for line in lines:
            line = narrow(line[:_LONGEST_LOOK])
            found = [match[0] for match in _IN_FIGURES.finditer(line) if match[1] == mark]
            for date in reversed(found):  # the first holds until the next line that has one
                self._lines.setdefault(date, lines.number)
            if not (clock := _TIME.search(line)):
                continue
            hour = int(clock[1]) % 12 + 12 * (clock[3] == "P") if clock[3] else int(clock[1])
            time = 3600 * hour + 60 * int(clock[2])
            step = abs(time - before[1])
            if date == before[0]:
                pace = step or pace
            elif DAY - step <= max(_SHORT_STEP, 1.5 * pace):
                self._midnights.add((before[0], date))
            before = date, time

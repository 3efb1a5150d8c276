"""Timestamps, as monitoring tools and spreadsheets write them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import pairwise
from statistics import median

from fleetprof.formats.date_order import DateOrder
from fleetprof.formats.dates import DATE, DAY, iso, midnights
from fleetprof.formats.lines import number
from fleetprof.model.readings import Note

HOUR = 3600
UNDATED = "undated"  # the topic of a note that is void where the time of recording is known
# Hours east of UTC. CST and IST are missing, since each names several zones.
_ZONES = {
    **{"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2},
    **{"EEST": 3, "MSK": 3, "HKT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12},
    **{"NZDT": 13, "EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8},
}
ZONE = "|".join([*_ZONES, "CST", "IST"])
_HALF = r"[AP]\.? ?M\.?|午前|午後|上午|下午|오전|오후"
_AFTERNOON = re.compile("p|午後|下午|오후", re.I)
_IDEOGRAPHIC = r"\d\d?[時时點시] ?\d\d[分분] ?\d\d[秒초]"
# For finding a stamp in a line whose cells are split at spaces.
STAMP = (
    rf"(?i:(?:(?:{DATE})[T_ ] *)?(?:(?:{_HALF}) ?)?"
    rf"(?:\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?|{_IDEOGRAPHIC})(?:\s?(?:{_HALF}))?"
    rf"(?: ?(?-i:{ZONE}))?(?:[-+]\d\d?(?::?\d\d)?| [-+][01]\d:?[034][05](?= ))?)"
)
_PARTS = re.compile(
    rf"(?:(?P<date>{DATE})(?:[T_ ,] *|$))?(?:(?P<before>{_HALF}) ?)?"
    # Dots part the hours from the minutes only after a date, where they cannot be a number's.
    r"(?:(?P<hour>[01]?\d|2[0-4])(?:[:時时點시] ?|(?(date)\.|(?!)))(?P<minute>[0-5]\d)"
    r"(?:(?:[:分분] ?|(?(date)\.|(?!)))(?P<second>[0-6]\d(?:[.,]\d+)?)[秒초]?)?"
    rf"(?:\s?(?P<half>{_HALF}))?(?: ?(?P<zone>Z|[A-Z]{{3,4}}))?"
    r"(?: ?(?P<offset>[-+]\d\d?(?::?\d\d)?))?(?: (?-i:[A-Z]{3,4}))?(?: (?P<year>\d{4}))?)?",
    re.I,
)
# 20240301120000. As Unix time in any unit, it would be before 1971 or after 2600.
_COMPACT = re.compile(r"(20\d\d)([01]\d)([0-3]\d)[T_ -]?([0-2]\d)([0-5]\d)([0-5]\d(?:\.\d+)?Z?)")
# Spreadsheets count days from the end of 1899. These are the years 2000 to 2050, and 1970.
_SERIAL_DAYS, _SERIAL_EPOCH = (36526, 55153), 25569
_SUNDAY = 6
_DATE_THEM = "write times as YYYY-MM-DD HH:MM:SS."
LONGEST_STEP_BACK = 2 * HOUR  # for a time of day; beyond it, the next day has begun


def _parts(text: str) -> re.Match[str] | None:
    if compact := _COMPACT.fullmatch(text):
        text = compact.expand(r"\1-\2-\3 \4:\5:\6")
    match = _PARTS.fullmatch(text)
    return match if match and (match["date"] or match["hour"]) else None


def is_stamp(text: str) -> bool:
    """A date, a time of day, or both; not a bare number."""
    return bool(_parts(text)) and not text.isdecimal()


def is_date(text: str) -> bool:
    """A date with no time of day."""
    return bool((match := _parts(text)) and not match["hour"])


def are_serial(cells: Sequence[str], is_date: bool = False) -> bool:
    """Whether these are a spreadsheet's counts of days.

    Seconds since boot can be as large, but do not creep in steps of a few millionths.
    """
    days = [day for day in map(number, cells) if day is not None]
    if not days or not all(_SERIAL_DAYS[0] < day < _SERIAL_DAYS[1] for day in days):
        return False
    steps = [abs(after - before) for before, after in pairwise(days) if after != before]
    is_fine = any(re.search(r"[.,]\d{5}", cell) for cell in cells)
    return is_date or (is_fine and median(steps or [0]) < 0.05)


class Clock:
    """Reads a file's stamps, in order, as seconds. A stamp without a zone is in `zone`, or UTC.

    `near` is a Unix time close to the first stamp; it supplies a missing date or year.
    `doubts` gathers what had to be assumed, but for the `order` of dates, which has its own notes.
    """

    def __init__(
        self,
        near: float | None = None,
        order: DateOrder | None = None,
        zone: str = "",
        is_serial: bool = False,
    ) -> None:
        self.doubts: dict[str, Note] = {}
        self._near, self._order, self._is_serial = near, order, is_serial
        self._last: float | None = None  # as the clock showed it
        self._after: float | None = None
        self._first = self._step = 0.0
        self._changes: list[tuple[float, int]] = []  # of daylight saving: from when, and the cure
        self._days: dict[str, float] = {}
        self._is_dated = False
        self._own_east = self._east(zone, None) or 0

    def resume(self, time: float) -> None:
        """Take the first time of day to follow this one, which is of a known date."""
        self._after, self._is_dated = time, True

    def read(self, text: str) -> float | None:
        if self._is_serial:
            return self._serial(text)
        match = _parts(text)
        if not match:
            time = number(text)
            while time is not None and abs(time) > 1e11:
                time /= 1000  # Unix time in milli-, micro- or nanoseconds
            return time
        hour, half = int(match["hour"] or 0), match["half"] or match["before"]
        if half and hour <= 12:
            hour = hour % 12 + (12 if _AFTERNOON.match(half) else 0)
        time = hour * HOUR + int(match["minute"] or 0) * 60 + (number(match["second"] or "0") or 0)
        east = self._east(match["zone"], match["offset"])
        time -= east or 0
        day = self._day(match["date"], match["year"]) if match["date"] else self._guess(time, text)
        if day is None:
            return None
        time += day
        cure = self._daylight_saving(time, text) - self._own_east if east is None else 0
        self._last = time
        return time + cure

    def _serial(self, stamp: str) -> float | None:
        """Days, and perhaps a time of day or a day's fraction."""
        first, _, rest = stamp.partition(" ")
        days, fraction = number(first), number(rest or "0")
        seconds = Clock().read(rest) if fraction is None else fraction * DAY
        if days is None or seconds is None or not _SERIAL_DAYS[0] < days + seconds / DAY < 1e5:
            return None
        time = (days - _SERIAL_EPOCH) * DAY + seconds
        # A whole second has no exact decimal form in days.
        error = DAY * 10.0 ** -len(re.split("[.,]", stamp)[-1])
        time = float(round(time)) if abs(time - round(time)) < error else round(time, 3)
        if not self.doubts:
            problem = f"{stamp} is read as a spreadsheet's date, on {iso(time)}"
            self._doubt("serial", problem, "if it is seconds, call the column `time (s)`.")
        self._is_dated = True
        cure, self._last = self._daylight_saving(time, stamp), time
        return time + cure

    def _east(self, zone: str | None, offset: str | None) -> int | None:
        if offset:
            digits = offset[1:].replace(":", "")
            hours, minutes = (digits[:-2], digits[-2:]) if len(digits) > 2 else (digits, "0")
            return (int(hours) * HOUR + int(minutes) * 60) * (-1 if offset[0] == "-" else 1)
        if zone and zone.upper() not in _ZONES:
            problem = f"the time zone {zone} is unknown or has several meanings; it is taken as UTC"
            self._doubt("zone", problem, "record with TZ=UTC.")
            return None
        return _ZONES[zone.upper()] * HOUR if zone else None

    def _day(self, date: str, year: str | None) -> float | None:
        date = f"{date} {year}" if year else date
        if date not in self._days:
            near = self._near if self._last is None else self._last
            if self._order:
                starts = midnights(date, self._order.of(date), near)
            else:
                starts = midnights(date, "dmy", near) or midnights(date, "mdy", near)
            if not starts:
                return None
            day = min(starts, key=lambda start: abs(start - (near or 0)))
            if len(re.findall(r"\d+", date)) < 2:
                self._doubt(UNDATED, f"{date} has no year, and is taken as {iso(day)}", _DATE_THEM)
                return day
            self._days[date] = day
        self._is_dated = True
        return self._days[date]

    def _guess(self, time: float, text: str) -> float:
        """The day of a time that has no date."""
        last = self._after if self._last is None else self._last
        if last is not None:
            day = -((time - last + LONGEST_STEP_BACK) // DAY) * DAY
            is_leap = day + time - last > max(2 * self._step, DAY / 2)
            if is_leap and day > last and not self._is_dated:
                self._doubt("next day", f"{text} is taken to be of the next day", _DATE_THEM)
            return day
        if self._near is None:
            return 0
        day = round((self._near - time) / DAY) * DAY
        problem = f"the times have no date, so the file's own gives it: {iso(day)}"
        self._doubt(UNDATED, problem, _DATE_THEM)
        return day

    def _daylight_saving(self, time: float, text: str) -> int:
        """What to add to a local time, to keep it on the clock of the first row."""
        if self._last is None:
            self._first = time
        leap = 0 if self._last is None else time - self._last
        if cure := abs(leap) > HOUR / 2 and self._change(time, leap):
            self._changes.append((time - time % HOUR, cure))
            way = "back" if cure > 0 else "forward"
            problem = (
                f"the clock goes {way} an hour at {text}, as for daylight saving; "
                "later rows are kept on the earlier clock"
            )
            self._doubt(f"clock {way}", problem, "record with TZ=UTC.")
        elif leap > 0:
            self._step = leap if leap >= 1 else max(leap, self._step)
        while self._changes and time < self._changes[-1][0]:  # the next device's rows begin
            self._changes.pop()
        return sum(cure for _, cure in self._changes)

    def _change(self, time: float, leap: float) -> int:
        """Clocks change at night, on the hour; the rows then keep their pace."""
        cure = HOUR if leap < 0 else -HOUR
        step = leap + cure
        is_in_pace = not self._step or abs(step - self._step) <= max(2, self._step / 2)
        if not (0 <= time % HOUR < step <= HOUR and is_in_pace and time % DAY < 5 * HOUR):
            return 0
        # An hour may also be missing, or come again, for other reasons.
        if not self._is_dated:
            return cure if cure > 0 and time % DAY >= HOUR and time > self._first else 0
        date = datetime.fromtimestamp(time, UTC)
        fits = date.month in (4, 10, 11) if cure > 0 else date.month in (3, 9, 10) and date.hour > 1
        is_new = time != self._first if cure > 0 else self._step
        return cure if date.weekday() == _SUNDAY and fits and is_new else 0

    def _doubt(self, topic: str, problem: str, remedy: str) -> None:
        self.doubts.setdefault(topic, Note(problem, remedy, topic))

    def notes(self, name: str) -> list[str]:
        """The doubts, as those of the file `name`."""
        doubts = self.doubts.values()
        return [Note(f"In {name}, {one.problem}", one.remedy, one.topic) for one in doubts]

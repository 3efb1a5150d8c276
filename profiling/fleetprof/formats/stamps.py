"""Timestamps, as monitoring tools and spreadsheets write them."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime

from fleetprof.formats.lines import number

DAY = 86400
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]*"
_DATE = (
    rf"\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|(?:[a-z]{{3}},? )?{_MONTH} +\d\d?(?:,? \d{{4}})?"
    rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}"
)
# For finding a stamp in a line whose cells are split at spaces.
STAMP = (
    rf"(?i:(?:(?:{_DATE})[T_ ] *)?\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[AP]M)?"
    r"(?: ?(?:Z|UTC|GMT)|[-+]\d\d(?::?\d\d)?)?)"
)
DATE = re.compile(_DATE, re.I)
_PARTS = re.compile(
    rf"(?:(?P<date>{_DATE})(?:[T_ ,] *|$))?"
    r"(?:(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-6]\d(?:[.,]\d+)?))?"
    r"(?: ?(?P<half>[AP])M)?(?: ?(?:Z|[A-Z]{3,4}))?(?: ?(?P<zone>[-+]\d\d(?::?\d\d)?))?"
    r"(?: (?P<year>\d{4}))?)?",
    re.I,
)


def is_stamp(text: str) -> bool:
    """A date, a time of day, or both; not a bare number."""
    return bool(text and _PARTS.fullmatch(text))


class Clock:
    """Reads one file's stamps, in order, as seconds. A stamp without a zone is UTC.

    `near` is a Unix time close to the first stamp; it supplies a missing date or year.
    """

    def __init__(self, near: float | None = None, sample: Iterable[str] = ()) -> None:
        self._last = near
        pairs = [match for text in sample if (match := re.match(r"(\d\d?)(\D)(\d\d?)\2\d", text))]
        pairs = [match for match in pairs if match[2] != ":"]
        firsts, seconds = ({int(match[group]) for match in pairs} for group in (1, 3))
        # In 01/02/2024 the day is what passes 12, or what changes; else a slash is American.
        self._day_first = bool(pairs) and max(seconds) <= 12
        self.guessed_order = self._day_first and max(firsts) <= 12 and firsts != seconds
        if self.guessed_order:
            same = len(firsts) == len(seconds)
            self._day_first = pairs[0][2] != "/" if same else len(firsts) > len(seconds)

    def read(self, text: str) -> float | None:
        time = number(text)
        if time is not None:
            # Unix time in milli-, micro- or nanoseconds.
            while abs(time) > 1e11:
                time /= 1000
            return time
        match = _PARTS.fullmatch(text) if text else None
        if not match:
            return None
        hour = int(match["hour"] or 0)
        if match["half"]:
            hour = hour % 12 + (12 if match["half"] in "Pp" else 0)
        time = hour * 3600 + int(match["minute"] or 0) * 60 + (number(match["second"] or "0") or 0)
        if zone := match["zone"]:
            minutes = int(zone[1:3]) * 60 + int(zone[3:].lstrip(":") or 0)
            time += minutes * (60 if zone[0] == "-" else -60)
        if match["date"]:
            starts = self._midnights(match["date"], match["year"])
        elif self._last is None:
            starts = [0]
        else:
            starts = [round((self._last - time) / DAY) * DAY]
        if not starts:
            return None
        last = self._last or 0
        self._last = float(time + min(starts, key=lambda start: abs(start - last)))
        return self._last

    def _midnights(self, date: str, year: str | None) -> list[float]:
        """When the date begins: in several years, if it names none."""
        numbers = re.findall(r"\d+", date) + ([year] if year else [])
        if named := re.search(_MONTH, date, re.I):
            day, years = numbers[0], numbers[1:]
            month = str(_MONTHS.index(named[0][:3].lower()) + 1)
        elif len(numbers[0]) == 4:
            day, month, years = numbers[2], numbers[1], numbers[:1]
        else:
            day, month = numbers[:2] if self._day_first else numbers[1::-1]
            years = numbers[2:3]
        # 1972 is a leap year, so every date exists in it.
        around = 1972 if self._last is None else datetime.fromtimestamp(self._last, UTC).year
        nearby = [around] if self._last is None else [around - 1, around, around + 1]
        starts = []
        for one in [int(one) + (2000 if len(one) < 3 else 0) for one in years] or nearby:
            if 1900 < one < 3000:
                with suppress(ValueError):  # no such date
                    starts.append(datetime(one, int(month), int(day), tzinfo=UTC).timestamp())
        return starts

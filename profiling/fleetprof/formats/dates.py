"""Calendar dates, in any order of day, month and year."""

import re
from contextlib import suppress
from datetime import UTC, datetime

DAY = 86400
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]*\.?"
DATE = (
    r"\d{1,4}[-/.]\d\d?[-/.]\d{1,4}\.?|\d{1,4}\. \d\d?\. \d{1,4}\.?"
    r"|\d{4}[年년] ?\d\d?[月월] ?\d\d?[日일]"
    rf"|(?:[a-z]{{3,9}},? )?(?:{_MONTH} +\d\d?(?:,? \d{{4}})?|\d\d?\.?[- ]{_MONTH},?[- ]\d{{2,4}})"
)
_NAMED_MONTH = re.compile(rf"\b{_MONTH}", re.I)


def midnights(date: str, order: str, near: float | None) -> list[float]:
    """When the date begins: in several years, if it names none, and never, if there is no such day.

    `order` is that of a date in figures that does not begin with a whole year: "dmy".
    """
    numbers = re.findall(r"\d+", date)
    if named := _NAMED_MONTH.search(date):
        parts = dict(zip("dy", numbers, strict=False))
        parts["m"] = str(_MONTHS.index(named[0][:3].lower()) + 1)
    else:
        parts = dict(zip("ymd" if len(numbers[0]) == 4 else order, numbers, strict=False))
    if year := parts.get("y"):
        years = [int(year) + (0 if len(year) > 2 else 2000 if int(year) < 69 else 1900)]
    elif near is None:
        years = [1972]  # a leap year, so every date exists in it
    else:
        years = [datetime.fromtimestamp(near, UTC).year + off for off in (-1, 0, 1)]
    starts = []
    for one in years:
        if 1900 < one < 3000:
            with suppress(ValueError):
                starts.append(datetime(one, int(parts["m"]), int(parts["d"]), tzinfo=UTC))
    return [start.timestamp() for start in starts]


def iso(time: float) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d}"

"""Calendar dates, in any order of day, month and year."""

import re
from collections.abc import Iterable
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
_IN_FIGURES = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{1,4})\.?")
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


def date_order(
    dates: Iterable[str], near: float | None, has_decimal_comma: bool = False
) -> tuple[str, str | None]:
    """The likeliest order of one file's dates, and a date that another order would read otherwise.

    `near` is a Unix time at which the file may have been written.
    """
    found = {date: match for date in dates if (match := _IN_FIGURES.fullmatch(date))}
    if not found:
        return "dmy", None
    # No country puts the month first between dots.
    mark = next(iter(found.values()))[2]
    orders = {"/": ["mdy", "dmy"], "-": ["dmy", "mdy"], ".": ["dmy"]}[mark]
    if has_decimal_comma:  # nor do those that write a decimal comma
        orders.sort()
    days = {
        order: [day for date in found for day in midnights(date, order, near)]
        for order in [*orders, "ymd"]
    }
    most = max(map(len, days.values()))
    days = {order: these for order, these in days.items() if these and len(these) == most}

    def distance(order: str) -> float:
        return 0 if near is None else min(abs(near - day - DAY / 2) for day in days[order])

    # Nearly any day-first date with a short year is also a year-first one.
    if len(days) > 1 and min(days, key=distance) != "ymd":
        days.pop("ymd", None)
    if recent := [order for order in days if near is not None and distance(order) < 1.5 * DAY]:
        days = {order: days[order] for order in recent}
    if not days:
        return orders[0], None
    best = min(days, key=lambda order: max(days[order]) - min(days[order]))
    is_sure = all(these == days[best] for these in days.values())
    return best, None if is_sure else next(iter(found))

"""A table's lines as cells, each row under its header."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from fleetprof.formats.columns import MISSING, is_quantity, split_csv
from fleetprof.formats.lines import SUMMARIES, Lines, narrow
from fleetprof.formats.stamps import STAMP, is_stamp
from fleetprof.formats.sysstat import is_sadf
from fleetprof.text import uncoloured

TIME = re.compile(
    r"(?:t|ts|time|time[ _]?stamp|date[ _/]?time|date|epoch|unix[ _]?time|elapsed|seconds)"
    r"(?:[ _]*[(\[]?(s|sec|seconds|ms|us|µs|ns|min|h|utc)[)\]]?)?",
    re.I,
)
MOST_LINES_IN_ROW = 50
_WORD = re.compile(rf"{STAMP}(?!\S)|\"[^\"]*\"|\S+")
_COMPACT_DATE = re.compile(r"^(20\d\d)([01]\d)([0-3]\d)$")  # a number, but for its heading
_FOOTER = re.compile(r"(average|avg|summary|total|sum|mean|median|min(imum)?|max(imum)?|last):?")

Header = tuple[str, ...]
Record = tuple[Header, int, list[str]]  # with its line's number


class Split(NamedTuple):
    number: int
    cells: list[str]
    is_comment: bool


def is_datum(cell: str) -> bool:
    return is_quantity(cell) or is_stamp(cell)


def split_lines(lines: Iterable[tuple[int, str]], delimiter: str) -> Iterator[Split]:
    """A quoted cell may hold line breaks. A quote that never closes spoils only its own line."""
    source, ahead = iter(lines), deque[tuple[int, str]]()
    while numbered := ahead.popleft() if ahead else next(source, None):
        number, line = numbered
        if delimiter != " " and line.count('"') % 2 and not _is_whole(line, delimiter):
            ahead.extend(islice(source, MOST_LINES_IN_ROW - 1 - len(ahead)))
            last = next((at for at, (_, one) in enumerate(ahead) if one.count('"') % 2), None)
            if last is not None:
                joined = " ".join([line, *(one for _, one in islice(ahead, last + 1))])
                if _is_whole(joined, delimiter):
                    line, ahead = joined, deque(islice(ahead, last + 1, None))
        if any(cells := _split(line, delimiter)):
            yield Split(number, cells, line.startswith("#"))


def _is_whole(line: str, delimiter: str) -> bool:
    try:
        next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return False
    return True


def _split(line: str, delimiter: str) -> list[str]:
    line = uncoloured(line).removeprefix("#")
    if delimiter != " ":
        cells = split_csv(line, delimiter)
        return cells if line.isascii() else list(map(_plain, cells))
    if re.match(r"\s*date\s+time\s", line, re.I):
        line = line.lstrip()[4:]
    return [word.strip('"') for word in _WORD.findall(narrow(line))]


def _plain(cell: str) -> str:
    return narrow(cell).replace("\u00a0", " ").replace("\u202f", " ").strip(" \u200b\ufeff")


def is_header(cells: list[str]) -> bool:
    if TIME.fullmatch(cells[0]):
        return True
    return not any(map(is_datum, cells)) and any(name.lower() not in MISSING for name in cells)


def fitted(cells: list[str], width: int) -> list[str] | None:
    return cells[:width] if len(cells) >= width and not any(cells[width:]) else None


def records(lines: Lines, delimiter: str) -> Iterator[Record]:
    """Every line that holds a number is a record, or is counted."""
    header: Header = ()
    words: list[Split] = []  # the lines without data since the last row
    preamble: set[Header] = set()
    for split in split_lines(((lines.number, line) for line in lines), delimiter):
        number, cells, is_comment = split
        if all(cell in ("", "-", "--") for cell in cells) and delimiter != " ":
            continue
        if is_header(cells):
            if len(words) > MOST_LINES_IN_ROW and header:
                _reject_words(lines, [words.pop(0)], preamble)
            words = [*words[-MOST_LINES_IN_ROW:], split]
            continue
        if is_comment:
            lines.leave_out("of comments with numbers", number=number)
            continue
        if _is_footer(cells, header):
            lines.leave_out("of totals", SUMMARIES, number)
            continue
        if words:
            if not header:
                preamble.update(_names(one.cells) for one in words)
            header = header_of(cells, [one.cells for one in words], header)
        if not header:
            lines.leave_out("above the header", number=number)
            continue
        _reject_words(lines, words, preamble | {header} if words else preamble)
        words.clear()
        if (at := _date_column(header)) is not None and at < len(cells):
            cells[at] = _COMPACT_DATE.sub(r"\1-\2-\3", cells[at])
        is_cut = not lines.ended and number == lines.number
        if is_sadf(header) and len(cells) > 3:
            yield header, number, cells[: max(len(_names(cells)), 4)]
        elif row := fitted(cells, len(header)):
            yield header, number, row
        elif delimiter != " " and not is_cut and 1 < len(cells) < len(header) and _is_timed(header):
            # Some writers leave out the empty cells that end a row.
            yield header, number, cells + [""] * (len(header) - len(cells))
        else:
            lines.reject(None if is_cut else number)
    if header:
        _reject_words(lines, words, preamble | {header})
    elif lines.number > 1:
        lines.reject(1)


@lru_cache(16)
def _date_column(header: Header) -> int | None:
    return next((at for at, name in enumerate(header) if name.lower() == "date"), None)


def _is_timed(header: Header) -> bool:
    return bool(TIME.fullmatch(header[0]))


def _names(cells: list[str]) -> Header:
    return tuple(cells[: max(at for at, cell in enumerate(cells) if cell) + 1])


def _is_footer(cells: list[str], header: Header) -> bool:
    """A device may be called `total` too, but its row has a time."""
    if not _FOOTER.fullmatch(next(filter(None, cells)).lower()):
        return False
    times = (cell for name, cell in zip(header, cells, strict=False) if TIME.fullmatch(name))
    return not any(map(is_stamp, cells)) and not any(map(is_datum, times))


def header_of(cells: list[str], words: list[list[str]], header: Header) -> Header:
    """Of the lines of words above a row, its header is the last that is as wide."""
    above = [_names(one) for one in words if any(one)]
    fitting = [names for names in above if fitted(cells, len(names)) or is_sadf(names)]
    if timed := [names for names in fitting if any(map(TIME.fullmatch, names))]:
        return timed[-1]
    if fitting and not any(map(TIME.fullmatch, header)):
        return fitting[-1]
    # Its first row may be a short one.
    short = (names for names in above[-1:] if _is_timed(names) and 1 < len(cells) < len(names))
    return next(short, header)


def _reject_words(lines: Lines, words: list[Split], known: set[Header]) -> None:
    for one in words:
        if not one.is_comment and _names(one.cells) not in known:
            lines.reject(one.number)

"""Lines and numbers from text files that any tool, locale or editor may have written."""

import codecs
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, cast

from fleetprof.model.readings import Note, Reading
from fleetprof.text import as_text, count

LONGEST_LINE = 1 << 20
SUMMARIES = "summaries"  # the topic of a note on rows that other rows make needless
AMBIGUOUS = "ambiguous"  # that of a note on a guess for which an import is refused
# East Asian input methods type these forms of ASCII, and typographers this minus.
_NARROW = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {0x3000: 0x20, 0x2212: 0x2D}
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,. '\u00a0\u202f\u2019])\d{3}(?:\1\d{3})*([.,]\d+)?")
_IN_LAKHS = re.compile(r"[-+]?[1-9]\d?(?:,\d\d)+,\d{3}(?:\.\d+)?")


@contextmanager
def as_utf8(path: Path) -> Iterator[BinaryIO]:
    """The file's bytes as UTF-8 without a mark, for a reader that is too hot to decode text."""
    with as_text(path.open("rb"), "replace") as file:
        raw = cast(BinaryIO, file.buffer)
        recoded = codecs.EncodedFile(raw, "utf-8", file.encoding, errors="replace")
        yield raw if file.encoding == "utf-8" else cast(BinaryIO, recoded)


class Lines:
    """A file's lines that are not blank, and a count of those that its reader could not use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: list[str] = []  # the reader's doubts
        self.number = 0
        self.ended = True  # False while the current line lacks its newline
        self.unreadable = self._first_unreadable = 0
        self._left_out: dict[tuple[str, str], list[int]] = {}  # how many, and the first
        self._cut_short = False
        self._error: str | None = None

    def __iter__(self) -> Iterator[str]:
        self.number = 0
        try:
            with as_text(self.path.open("rb"), "replace") as file:
                while line := file.readline(LONGEST_LINE):
                    self.number += 1
                    self.ended = line.endswith("\n")
                    if not self.ended and len(line) == LONGEST_LINE:
                        while line and not line.endswith("\n"):
                            line = file.readline(LONGEST_LINE)
                        self.reject()
                    elif not line.isspace():
                        yield line.rstrip("\n")
        except OSError as error:
            self._error = error.strerror or str(error)

    def reject(self, number: int | None = None) -> None:
        """Count the current line, or an earlier one, as unreadable."""
        if number is None and not self.ended:
            self._cut_short = True
            return
        self.unreadable += 1
        number = number or self.number
        self._first_unreadable = min(self._first_unreadable or number, number)

    def leave_out(self, what: str, topic: str = "", number: int | None = None) -> None:
        """Count a line that is understood, but has no place in the tables: "of averages"."""
        self._left_out.setdefault((what, topic), [0, number or self.number])[0] += 1

    def judge(self, reading: Reading) -> Reading:
        """Add what was wrong with the file itself to the reading made from it."""
        name, notes = self.path.name, [*reading.notes, *dict.fromkeys(self.notes)]
        for (what, topic), (lines, first) in self._left_out.items():
            problem = f"{name} has {count(lines, 'line')} {what}, the first at line {first}"
            notes.append(Note(f"{problem}; such lines are left out.", topic=topic or what))
        if self._error:
            notes.append(f"{name} cannot be read: {self._error}.")
        if self._cut_short:
            notes.append(f"{name} is cut short; its last line is left out.")
        if self.unreadable:
            some, first = count(self.unreadable, "unreadable line"), self._first_unreadable
            notes.append(Note(f"{name} has {some}, the first at line {first}.", topic=name))
        if self._error or self._cut_short or (self.unreadable and not reading.has_data):
            reading.status = "damaged"
        elif not reading.has_data:
            reading.status = "empty"
            notes.append(f"{name} holds no measurements.")
        reading.notes = notes
        return reading


def narrow(text: str) -> str:
    """With full-width digits and marks as ASCII's."""
    return text if text.isascii() else text.translate(_NARROW)


def number(text: str, decimal_comma: bool = True) -> float | None:
    """A finite number, or None. `1,234` is 1.234 with `decimal_comma`, and otherwise 1234."""
    try:
        value = float(text)
    except ValueError:
        text = narrow(text).strip()
        grouped = _GROUPED.fullmatch(text)
        if grouped and not (
            decimal_comma and text.count(",") == 1 and grouped[1] == "," and not grouped[2]
        ):
            text = text.replace(grouped[1], "")
        elif _IN_LAKHS.fullmatch(text):
            text = text.replace(",", "")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            return None
    return value if math.isfinite(value) and "_" not in text else None

"""Lines and numbers from text files that any tool, locale or editor may have written."""

import codecs
import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO, TextIO, cast

from fleetprof.model.readings import Reading

LONGEST_LINE = 1 << 20
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([,. '\u00a0\u202f\u2019])\d{3}(?:\1\d{3})*([.,]\d+)?")


def encoding_of(path: Path) -> str:
    """PowerShell's `>` and spreadsheets write UTF-16, or put a mark before UTF-8."""
    with path.open("rb") as file:
        start = file.read(4)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if len(start) == 4 and start[1::2] == b"\0\0" and all(start[::2]):
        return "utf-16-le"
    return "utf-8-sig"


def open_text(path: Path) -> TextIO:
    return io.TextIOWrapper(path.open("rb"), encoding=encoding_of(path), errors="replace")


@contextmanager
def as_utf8(path: Path) -> Iterator[BinaryIO]:
    """The file's bytes as UTF-8 without a mark, for a reader that is too hot to decode text."""
    encoding = encoding_of(path)
    with path.open("rb") as file:
        if encoding != "utf-8-sig":
            yield cast(BinaryIO, codecs.EncodedFile(file, "utf-8", encoding, errors="replace"))
            return
        if file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        yield file


class Lines:
    """A file's lines that are not blank, and a count of those that its reader could not use."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.number = 0
        self.ended = True  # False while the current line lacks its newline
        self.unreadable = 0
        self._first_unreadable = 0
        self._cut_short = False
        self._error: str | None = None

    def __iter__(self) -> Iterator[str]:
        self.number = 0
        try:
            with open_text(self.path) as file:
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

    def judge(self, reading: Reading) -> Reading:
        """Add what was wrong with the file itself to the reading made from it."""
        name = self.path.name
        has_data = reading.has_data
        if self._error:
            reading.notes.append(f"{name} cannot be read: {self._error}.")
        if self._cut_short:
            reading.notes.append(f"{name} is cut short; its last line is left out.")
        if self.unreadable:
            reading.notes.append(
                f"{name} has {count(self.unreadable, 'unreadable line')}, "
                f"the first at line {self._first_unreadable}."
            )
        if self._error or self._cut_short or (self.unreadable and not has_data):
            reading.status = "damaged"
        elif not has_data:
            reading.status = "empty"
            reading.notes.append(f"{name} holds no measurements.")
        return reading


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def number(text: str, decimal_comma: bool = True) -> float | None:
    """A finite number, or None. `1,234` is 1.234 with `decimal_comma`, and otherwise 1234."""
    try:
        value = float(text)
    except ValueError:
        text = text.strip().replace("\u2212", "-")
        grouped = _GROUPED.fullmatch(text)
        if grouped and not (
            decimal_comma and text.count(",") == 1 and grouped[1] == "," and not grouped[2]
        ):
            text = text.replace(grouped[1], "")
        try:
            value = float(text.replace(",", "."))
        except ValueError:
            return None
    return value if math.isfinite(value) and "_" not in text else None

"""A program that finds the matches of users' patterns in files, in bounded time and memory.

`re` has no timeout, and only a main thread can be interrupted, so this is a process of its own. It
takes a `Job` on standard input, and prints a list of `Found` for each of its outputs.
"""

import contextlib
import json
import math
import os
import re
import resource
import signal
import sys
import time
from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import BinaryIO, Literal, TypedDict

from fleetprof.model import units
from fleetprof.protocol import ARRIVALS
from fleetprof.store import printed
from fleetprof.text import uncoloured

# The CPU seconds that a pattern may take: this many, and more for each piece and MiB searched.
SPARE_SECONDS = 2.0
SECONDS_A_PIECE = 0.01
SECONDS_A_MIB = 0.5
MOST_OVERRUNS = 20  # after which it is not tried on further outputs
MEMORY = 1 << 30
LONGEST_LINE = 64 << 20
MOST_POINTS = 10_000
# Where only the last match counts, the search goes back no further than these for the series.
ENOUGH_MATCHES, ENOUGH_BYTES = 200_000, 256 << 20
STREAMS = ("stdout", "stderr")
NO_NUMBER = "?"  # with the topic of a note, it stands in the place of a unit
_MOST_UNITS = 100
_PIECE = 1 << 20
_OVERLAP = 1 << 16  # so that a match of several lines may cross from one piece to the next
_ASKS_FOR_COLOURS = re.compile(r"\x1b|\\(?:x1b|033|u001b)", re.IGNORECASE)
_ASKS_FOR_RETURNS = re.compile(r"\r|\\r(?![?*]|\\n)")
# `[\d.]+ ops/s` takes time in the square of such a run, which is no number. Its ends are enough.
_LONG_RUN = re.compile(r"([0-9.,]{50})[0-9.,]+([0-9.,]{50})")
_NOT_FINITE = re.compile(r"\b(?:nan|inf|infinity)\b", re.IGNORECASE)
_DIGIT = re.compile(r"\d")

Failure = Literal["slow", "memory", "long-line", "unreadable"]
Stretch = tuple[int, int | None]  # of a file's bytes


class Rule(TypedDict):
    pattern: str
    unit: str
    needs_all: bool  # not only the last match counts


class Output(TypedDict):
    folder: str
    rules: list[Rule]
    stamp: str | None  # a pattern for what was put before each line
    # Of each stream, its size when measuring began, when that ended, and at the app's signal.
    measured: list[tuple[int | None, ...]]
    is_service: bool
    windows: list[list[Stretch]]  # of each, its part of each stream


class Tally(TypedDict):
    """Of the matches in one unit."""

    count: int
    sum: float
    min: float
    max: float
    last: float
    order: int  # of the last, among those of all units


class Matches(TypedDict):
    whole: dict[str, Tally]  # by unit, as printed
    windows: list[dict[str, Tally]]
    points: list[tuple[float, float, str]]  # the time on the host's clock, a value and its unit
    notes: dict[str, str]  # by topic
    takes_units: bool
    has_unmeasured: bool
    is_cut: bool  # the points begin late


Job = list[Output]
Found = Matches | Failure


class _Overrun(Exception):
    pass


class _LongLine(Exception):
    pass


def _pieces(file: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """Whole lines, from the end of the file back, and where they begin."""
    end, later = file.seek(0, os.SEEK_END), b""
    while end:
        start, size = None, _PIECE
        while start is None:
            if size > LONGEST_LINE:
                raise _LongLine
            first = file.seek(max(0, end - size))
            data, size = file.read(end - first), 2 * size
            breaks = (data.find(sign, 0, -2) + 1 for sign in (b"\n", b"\r"))
            start = next(filter(None, breaks), None) if first else 0
        yield first + start, data[start:] + later
        end, later = first + start, data[start : start + _OVERLAP]
        later = later[: later.rfind(b"\n") + 1]


def _offsets(data: bytes, text: str) -> Callable[[int], int]:
    """From a place in the text as shown to one in the bytes. In a changed line, it is its end."""
    if len(data) == len(text):
        return lambda place: place
    lines = data.splitlines(keepends=True)
    raw = [0, *accumulate(map(len, lines))]
    shown = [0, *accumulate(len(line) + 1 for line in text.replace("\r", "\n").split("\n"))]

    def offset(place: int) -> int:
        line = min(bisect_right(shown, place), len(lines)) - 1
        length = len(lines[line].rstrip(b"\r\n"))
        is_same = length == shown[line + 1] - shown[line] - 1
        return raw[line] + (place - shown[line] if is_same else length - 1)

    return offset


class _Series:
    """A pattern's matches in one stream. They are added from the last back, and then turned."""

    def __init__(self) -> None:
        self.offsets, self.values, self.kinds = array("q"), array("d"), array("B")
        self.units: dict[str, int] = {}
        self.notes: dict[str, str] = {}
        self.takes_units = self.has_unmeasured = self.is_cut = False

    def add(self, offset: int, found: printed.Printed) -> None:
        unit = found.unit
        if found.note:
            self.notes.setdefault(found.note.topic, str(found.note))
            unit = NO_NUMBER + found.note.topic if found.value is None else unit
        if unit not in self.units and len(self.units) >= _MOST_UNITS:
            unit = "too many units"
        self.takes_units |= found.is_taken
        self.offsets.append(offset)
        self.values.append(found.value or 0.0)
        self.kinds.append(self.units.setdefault(unit, len(self.units)))

    def result(self, windows: Sequence[Stretch], path: str) -> Matches:
        for column in (self.offsets, self.values, self.kinds):
            column.reverse()
        return {
            "whole": self._tallies(0, None),
            "windows": [self._tallies(*stretch) for stretch in windows],
            "points": self._points(*_arrivals(path)) if self.offsets else [],
            "notes": self.notes,
            "takes_units": self.takes_units,
            "has_unmeasured": self.has_unmeasured,
            "is_cut": self.is_cut,
        }

    def _tallies(self, start: int, end: int | None) -> dict[str, Tally]:
        first = bisect_left(self.offsets, start)
        last = len(self.offsets) if end is None else bisect_left(self.offsets, end)
        by_kind, order = defaultdict[int, "array[float]"](lambda: array("d")), {}
        for index in range(first, last):
            by_kind[self.kinds[index]].append(self.values[index])
            order[self.kinds[index]] = index
        return {
            unit: Tally(
                count=len(own),
                sum=sum(own),
                min=min(own),
                max=max(own),
                last=own[-1],
                order=order[kind],
            )
            for unit, kind in self.units.items()
            if (own := by_kind.get(kind))
        }

    def _points(self, sizes: list[int], times: list[float]) -> list[tuple[float, float, str]]:
        """Of too many, the lowest and highest of each stretch stay, so that a dip still shows."""
        names = list(self.units)
        known = next((unit for unit in names if units.parse(unit) and unit), "")
        scales = [units.factor(unit, known) or 1 for unit in names]
        first = bisect_left(self.offsets, sizes[0]) if sizes else len(self.offsets)
        kept: Sequence[int] = range(first, len(self.offsets))
        if len(kept) > MOST_POINTS:
            step = math.ceil(2 * len(kept) / MOST_POINTS)

            def size(index: int) -> float:
                return self.values[index] * scales[self.kinds[index]]

            parts = (range(*one) for one in pairwise([*kept[::step], len(self.offsets)]))
            kept = [i for part in parts for i in sorted({min(part, key=size), max(part, key=size)})]
        return [
            (times[bisect_right(sizes, self.offsets[i]) - 1], self.values[i], names[self.kinds[i]])
            for i in kept
        ]


def _arrivals(path: str) -> tuple[list[int], list[float]]:
    """The sizes that a stream had when more of it came, and the times."""
    sizes: list[int] = []
    times: list[float] = []
    with contextlib.suppress(OSError), open(path + ARRIVALS, "rb") as file:
        for line in file:
            if found := re.fullmatch(rb"(\d{1,15}\.\d+) (\d{1,18})\n", line):
                times.append(float(found[1]))
                sizes.append(int(found[2]))
    return sizes, times


class _Searcher:
    def __init__(self, pattern: str) -> None:
        # Blanks at the end of a line cannot be seen, so nobody writes them into a pattern.
        lenient = re.sub(r"(?<!\\)\$\Z", lambda _: r"(?=[ \t]*$)", pattern)
        self._pattern = re.compile(lenient, re.MULTILINE)
        self._group = printed.value_group(self._pattern)
        self._allowance, self._overruns = SPARE_SECONDS, 0

    def search(self, output: Output, rule: Rule) -> Found:
        """In standard output, or else in standard error. Words count only if no number does."""
        words, has_unmeasured = _Series(), False
        try:
            for number, stream in enumerate(STREAMS):
                if os.path.isfile(path := f"{output['folder']}/{stream}"):
                    with open(path, "rb") as file:
                        series = self._series(file, output, rule, number, words)
                    if series.offsets:
                        return series.result([one[number] for one in output["windows"]], path)
                    has_unmeasured |= series.has_unmeasured
        except _Overrun:
            self._overruns += 1
            return "slow"
        except MemoryError:
            self._overruns += 1
            return "memory"
        except _LongLine:
            return "long-line"
        except OSError:
            return "unreadable"
        words.has_unmeasured = has_unmeasured
        return words.result([], "")

    def _series(
        self, file: BinaryIO, output: Output, rule: Rule, stream: int, words: _Series
    ) -> _Series:
        series, spare, measured = _Series(), _Series(), output["measured"][stream]
        # `spare` counts only for want of others, as a summary. A service may report on as it
        # drains, and a command may finish its work just as its time is up.
        waiting, stopping = (None, spare) if output["is_service"] else (spare, series)
        edges = [math.inf if edge is None else edge for edge in measured]
        size, seen = os.fstat(file.fileno()).st_size, math.inf
        for start, data in _pieces(file):
            text = self._as_shown(data, output["stamp"])
            matches, later = self._timed(text), seen
            offset_of = _offsets(data, text) if matches else int
            for match in reversed(matches):
                offset = start + offset_of(match.end(self._group) - 1)
                if offset >= later:  # the piece after this one had it
                    continue
                seen, taken = offset, text[slice(*match.span(self._group))]
                if (into := (None, series, waiting, stopping)[bisect_right(edges, offset)]) is None:
                    series.has_unmeasured = True
                elif match.string is text and _DIGIT.search(taken):
                    into.add(offset, printed.read(match, self._group, rule["unit"]))
                elif _NOT_FINITE.search(taken):
                    into.add(offset, printed.no_number(taken))
                elif not words.offsets:
                    words.add(offset, printed.no_number(taken))
            has_enough = len(series.offsets) >= ENOUGH_MATCHES or size - start >= ENOUGH_BYTES
            if start and series.offsets and has_enough and not rule["needs_all"]:
                series.is_cut = True
                break
        return spare if spare.offsets and not series.offsets else series

    def _as_shown(self, data: bytes, stamp: str | None) -> str:
        """As a terminal shows it, unless the pattern spells out what that would hide."""
        text = data.decode(errors="replace").replace("\r\n", "\n")
        text = re.sub(stamp, "", text) if stamp else text
        if not _ASKS_FOR_COLOURS.search(self._pattern.pattern):
            text = uncoloured(text)
        if not _ASKS_FOR_RETURNS.search(self._pattern.pattern):
            text = text.replace("\r", "\n")
        return _LONG_RUN.sub(r"\1\2", text)

    def _timed(self, text: str) -> list[re.Match[str]]:
        if self._overruns >= MOST_OVERRUNS:
            raise _Overrun
        allowed = self._allowance + SECONDS_A_PIECE + SECONDS_A_MIB * len(text) / (1 << 20)
        began = time.process_time()
        try:
            signal.setitimer(signal.ITIMER_PROF, allowed)
            return self._matches(text)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            self._allowance = min(SPARE_SECONDS, max(0, allowed + began - time.process_time()))

    def _matches(self, text: str) -> list[re.Match[str]]:
        group = self._group
        found = {one.end(group): one for one in self._pattern.finditer(text) if one[group]}
        # A pattern for digits passes over `nan`, and would give the value before it.
        if spans := {one.span() for one in _NOT_FINITE.finditer(text)}:
            in_digits = _NOT_FINITE.sub(lambda word: "1" * len(word[0]), text)
            for one in self._pattern.finditer(in_digits):
                if one.span(group) in spans:
                    found.setdefault(one.end(group), one)
        return [found[end] for end in sorted(found)]


def _overrun(*_: object) -> None:
    raise _Overrun


def main() -> None:
    job: Job = json.load(sys.stdin)
    with contextlib.suppress(ValueError, OSError):  # the limit is lower already
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, _overrun)
    patterns = {rule["pattern"] for output in job for rule in output["rules"]}
    searchers = {pattern: _Searcher(pattern) for pattern in patterns}
    for output in job:
        found = [searchers[rule["pattern"]].search(output, rule) for rule in output["rules"]]
        print(json.dumps(found), flush=True)

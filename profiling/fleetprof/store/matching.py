"""A program that finds the last match of users' patterns in files, in bounded time and memory.

`re` has no timeout, and only a main thread can be interrupted, so this is a process of its own. It
takes a `Job` on standard input, and prints a list of `Found` for each of its outputs.
"""

import contextlib
import json
import os
import re
import resource
import signal
import sys
import time
from collections.abc import Iterator
from typing import BinaryIO, Literal, TypedDict

# The CPU seconds that a pattern may take: this many, and more for each piece and MiB searched.
SPARE_SECONDS = 2.0
SECONDS_A_PIECE = 0.01
SECONDS_A_MIB = 0.5
MOST_OVERRUNS = 20  # after which it is not tried on further outputs
MEMORY = 1 << 30
LONGEST_LINE = 64 << 20
CONTEXT = 40  # characters on either side of what a pattern took
_PIECE = 1 << 20
_OVERLAP = 1 << 16  # so that a match of several lines may cross from one piece to the next
_COLOURS = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\a\x1b\n]*(?:\a|\x1b\\)|[()][0-~])")
_ASKS_FOR_COLOURS = re.compile(r"\x1b|\\(?:x1b|033|u001b)", re.IGNORECASE)
_ASKS_FOR_RETURNS = re.compile(r"\r|\\r(?![?*]|\\n)")
# `[\d.]+ ops/s` takes time in the square of such a run, which is no number. Its ends are enough.
_LONG_RUN = re.compile(r"([0-9.,]{50})[0-9.,]+([0-9.,]{50})")
_NO_NUMBER = re.compile(r"\b(?:nan|inf|infinity)\b", re.IGNORECASE)
_STAND_IN = "314159265358"

Failure = Literal["slow", "memory", "long-line", "unreadable"]


class Output(TypedDict):
    folder: str
    patterns: list[str]
    stamp: str | None  # a pattern for what was put before each line


class Taken(TypedDict):
    """What a pattern's group took, and what stands around that."""

    text: str
    before: str
    after: str
    matched_before: bool  # the pattern goes on, on that side of its group
    matched_after: bool


Job = list[Output]
Found = Taken | Failure | None


class _Overrun(Exception):
    pass


class _LongLine(Exception):
    pass


def _pieces(file: BinaryIO) -> Iterator[bytes]:
    """Whole lines, from the end of the file back."""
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
        yield data[start:] + later
        end, later = first + start, data[start : start + _OVERLAP]
        later = later[: later.rfind(b"\n") + 1]


class _Searcher:
    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern, re.MULTILINE)
        self._allowance, self._overruns = SPARE_SECONDS, 0

    def last_in(self, output: Output) -> Found:
        """In standard output, or else in standard error. Words count only if no number does."""
        words = None
        try:
            for stream in ("stdout", "stderr"):
                if os.path.isfile(path := f"{output['folder']}/{stream}"):
                    with open(path, "rb") as file:
                        for data in _pieces(file):
                            taken = self._timed(self._as_shown(data, output["stamp"]))
                            if taken and _is_figure(taken["text"]):
                                return taken
                            words = words or taken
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
        return words

    def _as_shown(self, data: bytes, stamp: str | None) -> str:
        """As a terminal shows it, unless the pattern spells out what that would hide."""
        text = data.decode(errors="replace").replace("\r\n", "\n")
        text = re.sub(stamp, "", text) if stamp else text
        if not _ASKS_FOR_COLOURS.search(self._pattern.pattern):
            text = _COLOURS.sub("", text)
        if not _ASKS_FOR_RETURNS.search(self._pattern.pattern):
            text = text.replace("\r", "\n")
        return _LONG_RUN.sub(r"\1\2", text)

    def _timed(self, text: str) -> Taken | None:
        if self._overruns >= MOST_OVERRUNS:
            raise _Overrun
        allowed = self._allowance + SECONDS_A_PIECE + SECONDS_A_MIB * len(text) / (1 << 20)
        began = time.process_time()
        try:
            signal.setitimer(signal.ITIMER_PROF, allowed)
            return self._last(text)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)
            self._allowance = min(SPARE_SECONDS, max(0, allowed + began - time.process_time()))

    def _last(self, text: str) -> Taken | None:
        last, is_figure = None, False
        for match in self._pattern.finditer(text):
            if (better := _is_figure(match[1] or "")) or (match[1] and not is_figure):
                last, is_figure = match, better
        # A pattern for digits passes over a later `nan`, and would give the value before it.
        rest, changes = _NO_NUMBER.subn(_STAND_IN, text[last.end() if last else 0 :])
        if changes and any(match[1] == _STAND_IN for match in self._pattern.finditer(rest)):
            return Taken(text="nan", before="", after="", matched_before=True, matched_after=True)
        if last is None:
            return None
        start, end = last.span(1)
        return {
            "text": last[1][:200],
            "before": text[max(0, start - CONTEXT) : start],
            "after": text[end : end + CONTEXT],
            "matched_before": last.start() < start,
            "matched_after": last.end() > end,
        }


def _is_figure(text: str) -> bool:
    return any(map(str.isdigit, text)) or bool(_NO_NUMBER.search(text))


def _overrun(*_: object) -> None:
    raise _Overrun


def main() -> None:
    job: Job = json.load(sys.stdin)
    with contextlib.suppress(ValueError, OSError):  # the limit is lower already
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    signal.signal(signal.SIGPROF, _overrun)
    patterns = {pattern for output in job for pattern in output["patterns"]}
    searchers = {pattern: _Searcher(pattern) for pattern in patterns}
    for output in job:
        print(json.dumps([searchers[pattern].last_in(output) for pattern in output["patterns"]]))


if __name__ == "__main__":
    main()

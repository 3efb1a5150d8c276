"""The lines of a file of waits, checked. docs/run-format.md has the layout."""

from array import array
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from fleetprof.agent.waits.log import NO_STACK, OURS, ROW, SAMPLE
from fleetprof.formats.context_lines import MOST_CPUS
from fleetprof.formats.stack_header import header_of
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.wall_time import TIME_CAUSES, Activity, Endpoint, Party, Thread

DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
NO_ACTIVITY = -1  # of a wait that is damaged
_LONGEST_LINE, _LARGEST_FILE = 64 << 20, 1 << 30
_LONGEST_TEXT = 4096
_LATEST = 10**14  # microseconds: three years
_LATEST_ORIGIN = 1e10
# In microseconds. Counts are read after a look's time is, and a spell in the queue may be older
# than the recording.
_MOST_LATE, _LONGEST_SPELL = 10**7, 10**9
_BRIEF_SLACK = 10**6


@dataclass(slots=True)
class Segment:
    """What one recorder wrote. Another begins where that one was killed."""

    origin: float
    cpus: int
    is_sound: bool = True
    has_ended: bool = False
    looks: int = 0
    denied: set[str] = field(default_factory=set)
    dropped: set[str] = field(default_factory=set)
    threads: list[Thread] = field(default_factory=list)
    activities: list[Activity] = field(default_factory=list)
    frames: list[Any] = field(default_factory=list)
    stacks: list[list[int]] = field(default_factory=list)
    # Each wait's activity, and then its stack.
    waits: "array[int]" = field(default_factory=lambda: array("q"))
    rows: "array[int]" = field(default_factory=lambda: array("q"))
    samples: "array[int]" = field(default_factory=lambda: array("q"))
    # A thread, start, end and time running.
    brief: "array[int]" = field(default_factory=lambda: array("q"))
    # For each line: the end of its slice, and how many rows, samples and brief tasks it has.
    lines: list[tuple[int, int, int, int]] = field(default_factory=list)
    is_last_in_doubt: bool = False

    @property
    def last(self) -> int:
        """The end of its last slice."""
        return self.lines[-1][0] if self.lines else 0

    def add(self, line: dict[str, Any]) -> None:
        """Raises one of DAMAGE, and has then taken no part of it."""
        if self.has_ended or line["n"] != len(self.lines):
            raise ValueError("a line is missing")
        last = _id(line.get("end", line.get("t")), _LATEST)
        if last < self.last or ("end" in line and last != self.last):
            self.is_last_in_doubt = True  # either of the two times may be the wrong one
            raise ValueError("time")
        if "end" in line:
            self.has_ended = True
            return
        threads = [_thread(*one) for one in line.get("threads", ())]
        activities = [_activity(*one) for one in line.get("activities", ())]
        rows, samples = _numbers(line, "rows", len(ROW)), _numbers(line, "samples", len(SAMPLE))
        waits, brief = _numbers(line, "waits", 2), _numbers(line, "brief", 4)
        frames = list(line.get("frames", ()))
        stacks = [list(array("q", one)) for one in line.get("stacks", ())]
        denied, dropped = set(line.get("denied", ())), set(line.get("dropped", ()))
        self.looks += _id(line["looks"])
        counts = len(rows) // len(ROW), len(samples) // len(SAMPLE), len(brief) // 4
        self.lines.append((last, *counts))
        self.denied |= denied
        self.dropped |= dropped
        self.threads += threads
        self.activities += activities
        self.frames += frames
        self.stacks += stacks
        self.waits += waits
        self.rows += rows
        self.samples += samples
        self.brief += brief

    def columns(self) -> "Columns":
        """Of the lines that are sound."""
        rows, samples, waits, brief = (
            np.array(values, np.int64).reshape(-1, width).T
            for values, width in (
                (self.rows, len(ROW)),
                (self.samples, len(SAMPLE)),
                (self.waits, 2),
                (self.brief, 4),
            )
        )
        ends, *counts = np.array(self.lines, np.int64).T
        starts = np.concatenate([[0], ends[:-1]])
        of_row, of_sample, of_brief = (np.repeat(np.arange(len(ends)), one) for one in counts)
        is_row = self._fits(rows, 0, ends[of_row]) & _within(rows[-1], OURS, waits.shape[1] - 1)
        is_row &= _within(rows[3], 0, ends[of_row] + _MOST_LATE)
        is_row &= _within(rows[4], 0, ends[of_row] + _LONGEST_SPELL)
        is_row[_overlapping(rows, np.flatnonzero(is_row))] = False
        is_sample = _within(samples[0], 0, counts[0][of_sample] - 1)
        is_sample &= _within(samples[1], 0, waits.shape[1] - 1) | (samples[1] == OURS)
        is_sample &= _within(samples[2], 1, _LATEST)
        # A parent may learn of its children's time late, but all must fit on the host's CPUs.
        most = self.cpus * (ends[of_brief] + _BRIEF_SLACK)
        is_brief = self._fits(brief, starts[of_brief], ends[of_brief]) & _within(brief[3], 0, most)
        is_brief &= (brief[3] * is_brief).cumsum(dtype=float) <= most
        is_kept = np.ones(len(ends), bool)
        for bad in (of_row[~is_row], of_sample[~is_sample], of_brief[~is_brief]):
            is_kept[bad] = False
        is_kept[-1] &= not self.is_last_in_doubt
        is_wait = _within(waits[0], 0, len(self.activities) - 1) & (waits[1] >= NO_STACK)
        waits[:, ~is_wait] = [[NO_ACTIVITY], [NO_STACK]]
        self.is_sound &= bool(is_kept.all() and is_wait.all())
        kept = counts[0] * is_kept
        samples[0] += (kept.cumsum() - kept)[of_sample]
        return Columns(
            rows[:, is_kept[of_row]],
            samples[:, is_kept[of_sample]],
            waits,
            brief[:, is_kept[of_brief]],
            np.append(starts[~is_kept], self.last),
        )

    def _fits(self, rows: IntArray, earliest: "IntArray | int", latest: IntArray) -> IntArray:
        """Whether each one's thread, start and end may be."""
        is_known = _within(rows[0], 0, len(self.threads) - 1)
        return np.asarray(is_known & _within(rows[1], earliest, rows[2]) & (rows[2] <= latest))


class Columns(NamedTuple):
    rows: IntArray
    samples: IntArray
    waits: IntArray
    brief: IntArray
    breaks: IntArray  # the times after which no sleeper is known to sleep on


def segments_in(path: Path) -> tuple[list[Segment], bool]:
    """And whether all was read. Numbers build on earlier lines, so a lost one ends its segment."""
    found: list[Segment] = []
    is_whole, is_open = True, False
    with path.open("rb") as file:
        while text := file.readline(_LONGEST_LINE):
            if file.tell() > _LARGEST_FILE:
                return found, False
            try:
                line: Any = {} if text.isspace() else header_of(text)
                if "origin" in line:
                    found.append(_segment(line, found[-1].origin if found else 0.0))
                    is_open = True
                elif "named" in line:
                    _name(found, line["named"])
                elif line != {}:
                    if not is_open:
                        raise ValueError("no header")
                    found[-1].add(line)
            except DAMAGE:
                is_whole = is_open = False
    # Only a recorder that another took over from has cause to lack its end.
    return found, is_whole and (not found or found[-1].has_ended)


def _segment(header: dict[str, Any], earliest: float) -> Segment:
    if not earliest <= header["origin"] <= _LATEST_ORIGIN:
        raise ValueError("origin")
    return Segment(float(header["origin"]), _id(header["cpus"], MOST_CPUS + 1))


def _name(segments: list[Segment], named: list[Any]) -> None:
    """Put frames of JIT code in the place of those that have their map and address."""
    known = {(frame[1], frame[-1]): [*frame[:-1], None] for frame in named}
    for segment in segments:
        segment.frames = [known.get((one[1], one[-1]), one) for one in segment.frames]


def _within(values: IntArray, low: "IntArray | int", high: "IntArray | int") -> IntArray:
    return (low <= values) & (values <= high)


def _overlapping(rows: IntArray, among: IntArray) -> IntArray:
    """Those that start before their thread's last row has ended."""
    order = among[rows[0, among].argsort(kind="stable")]
    thread, start, end = rows[:3, order]
    return np.asarray(order[1:][(start[1:] < end[:-1]) & (thread[1:] == thread[:-1])])


def _numbers(line: dict[str, Any], name: str, width: int) -> "array[int]":
    values = line.get(name, [])
    if type(values) is not list or len(values) % width:
        raise ValueError(name)
    return array("q", values)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("no text")
    return value[:_LONGEST_TEXT]


def _id(value: object, limit: int = 2**31) -> int:
    if type(value) is not int or not 0 <= value < limit:
        raise ValueError("no id")
    return value


def _thread(pid: object, tid: object, process: object, name: object) -> Thread:
    return Thread(_id(pid), _id(tid), _text(process), _text(name))


def _activity(
    cause: Any, call: object, target: object, holder: Any, peer: Any, is_idle: object
) -> Activity:
    if cause not in TIME_CAUSES:
        raise ValueError("no cause")
    return Activity(
        "blocked",
        cause,
        None if call is None else _text(call),
        None if target is None else _text(target),
        None if holder is None else Party(_text(holder[0]), _id(holder[1])),
        None if peer is None else Endpoint(_text(peer[0]), _id(peer[1])),
        is_idle is True,
    )

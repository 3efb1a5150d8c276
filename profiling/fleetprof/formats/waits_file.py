"""The lines of a file of waits, checked. docs/run-format.md has the layout."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fleetprof.agent.waits.log import NO_STACK, OURS, ROW, SAMPLE
from fleetprof.formats.stack_header import header_of
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.wall_time import TIME_CAUSES, Activity, Endpoint, Party, Thread

DAMAGE = (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)
_LONGEST_LINE, _LARGEST_FILE = 64 << 20, 1 << 30
_LONGEST_TEXT = 4096
_LATEST = 10**14  # microseconds: three years


@dataclass(slots=True)
class Segment:
    """What one recorder wrote. Another begins where that one was killed."""

    origin: float
    last: int = 0  # the end of its last slice
    looks: int = 0
    denied: set[str] = field(default_factory=set)
    threads: list[Thread] = field(default_factory=list)
    activities: list[Activity] = field(default_factory=list)
    frames: list[Any] = field(default_factory=list)
    stacks: list[list[int]] = field(default_factory=list)
    waits: list[int] = field(default_factory=list)  # each one's activity, and then its stack
    rows: list[int] = field(default_factory=list)
    samples: list[int] = field(default_factory=list)
    brief: list[int] = field(default_factory=list)  # thread, start, end, running
    # For each line, how many rows came before it and how many samples it has.
    offsets: list[tuple[int, int]] = field(default_factory=list)

    def add(self, line: dict[str, Any]) -> None:
        """Raises one of DAMAGE, and has then taken no part of it."""
        threads = [_thread(*one) for one in line.get("threads", ())]
        activities = [_activity(*one) for one in line.get("activities", ())]
        rows, samples = _numbers(line, "rows", len(ROW)), _numbers(line, "samples", len(SAMPLE))
        waits, brief = _numbers(line, "waits", 2), _numbers(line, "brief", 4)
        frames, stacks = list(line.get("frames", ())), list(map(list, line.get("stacks", ())))
        last, looks, denied = int(line["t"]), int(line["looks"]), set(line.get("denied", ()))
        if not self.last <= last < _LATEST:
            raise ValueError("time")
        self.last, self.looks = last, self.looks + looks
        self.offsets.append((len(self.rows) // len(ROW), len(samples) // len(SAMPLE)))
        self.denied |= denied
        self.threads += threads
        self.activities += activities
        self.frames += frames
        self.stacks += stacks
        self.waits += waits
        self.rows += rows
        self.samples += samples
        self.brief += brief

    def columns(self) -> tuple[IntArray, IntArray, IntArray, IntArray]:
        """Of rows, samples, waits and brief tasks. Raises one of DAMAGE."""
        rows, samples, waits, brief = (
            np.array(values, np.int64).reshape(-1, width).T
            for values, width in (
                (self.rows, len(ROW)),
                (self.samples, len(SAMPLE)),
                (self.waits, 2),
                (self.brief, 4),
            )
        )
        samples[0] += np.repeat(*np.array(self.offsets, np.int64).reshape(-1, 2).T)
        for one in (rows, brief):
            _check(one[0], 0, len(self.threads))
            _check(one[1:3], -_LATEST, self.last + 1)
            _check(one[2] - one[1], 0, _LATEST)
            _check(one[3:5], 0, _LATEST)
        _check(rows[-1], OURS, waits.shape[1])
        _check(samples[0], 0, rows.shape[1])
        _check(samples[1], OURS, waits.shape[1])
        _check(samples[1][samples[1] != OURS], 0, waits.shape[1])
        _check(samples[2], 1, _LATEST)
        _check(waits[0], 0, len(self.activities))
        _check(waits[1], NO_STACK, _LATEST)
        return rows, samples, waits, brief


def segments_in(path: Path) -> tuple[list[Segment], bool]:
    """And whether all was read. Numbers build on earlier lines, so a bad one ends its segment."""
    found: list[Segment] = []
    is_whole, is_open = True, False
    with path.open("rb") as file:
        while text := file.readline(_LONGEST_LINE):
            if file.tell() > _LARGEST_FILE:
                return found, False
            try:
                line: Any = {} if text.isspace() else header_of(text)
                if "origin" in line and math.isfinite(line["origin"]):
                    found.append(Segment(float(line["origin"])))
                    is_open = True
                elif "named" in line:
                    _name(found, line["named"])
                elif line != {}:
                    if not is_open:
                        raise ValueError("no header")
                    found[-1].add(line)
            except DAMAGE:
                is_whole = is_open = False
    return found, is_whole


def _name(segments: list[Segment], named: list[Any]) -> None:
    """Put frames of JIT code in the place of those that have their map and address."""
    known = {(frame[1], frame[-1]): [*frame[:-1], None] for frame in named}
    for segment in segments:
        segment.frames = [known.get((one[1], one[-1]), one) for one in segment.frames]


def _check(values: IntArray, low: int, high: int) -> None:
    if values.size and not low <= values.min() <= values.max() < high:
        raise ValueError("out of range")


def _numbers(line: dict[str, Any], name: str, width: int) -> list[int]:
    values = line.get(name, [])
    if type(values) is not list or len(values) % width:
        raise ValueError(name)
    return values


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError("no text")
    return value[:_LONGEST_TEXT]


def _id(value: object) -> int:
    if type(value) is not int or not 0 <= value < 2**31:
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

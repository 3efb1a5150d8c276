"""A Perfetto trace with a process for each host; or, in a `.json` file, Chrome's trace events."""

import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import dropwhile, pairwise
from pathlib import Path
from typing import Any

from fleetprof.analysis.pools import lanes
from fleetprof.errors import UsageError
from fleetprof.exports.protobuf import double, integer, message, string
from fleetprof.exports.stacks import no_waits
from fleetprof.model.arrays import np
from fleetprof.model.profiles import numbered
from fleetprof.model.run import Capture, Execution, StoredRun, Window
from fleetprof.model.selection import Selection, grouped
from fleetprof.model.wall_profiles import wall_times
from fleetprof.store.gaps import caveats
from fleetprof.store.totals import first_start

# The fields of TracePacket, and the types of TrackEvent.
_TIMESTAMP, _SEQUENCE, _TRACK_EVENT, _TRACK_DESCRIPTOR = 8, 10, 11, 60
_BEGIN, _END, _COUNTER = 1, 2, 4
CLUSTER = "(cluster)"
# A viewer holds a value until the next. Perfetto reads this one as null, and draws nothing.
_GAP = math.nan
_MOST_STEPS = 2000  # of one execution's threads in one state


@dataclass(frozen=True, slots=True)
class Slice:
    name: str
    start: float
    end: float
    details: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Track:
    """Slices that never overlap, or a counter's steps."""

    group: str
    name: str
    slices: list[Slice] = field(default_factory=list)
    steps: list[tuple[float, float]] = field(default_factory=list)  # (from when, value)
    unit: str = ""


def tracks(selection: Selection) -> list[Track]:
    run = selection.run
    # A trace shows all that happened, warm-ups too.
    every_round = {execution.round for execution in run.executions}
    by_host = grouped(replace(selection, rounds=every_round).executions, lambda one: one.host)
    found = []
    phases = _phases(run)
    for host in [selection.host] if selection.host else run.hosts:
        found += _lanes(host, "phases", phases)
        windows = (Slice(one.name, *one.span(host), one.labels) for one in run.windows)
        found += _lanes(host, "windows", windows)
        timed = (one for one in by_host[host] if one.app and one.seconds is not None)
        for app, executions in grouped(timed, lambda one: one.app or "").items():
            found += _lanes(host, app, map(_slice, executions))
        found += _counters(host, [(_name(one), c) for one in by_host[host] for c in one.captures])
        found += _metrics(host, by_host[host])
        if selection.kind != "cpu":
            found += _threads(host, by_host[host], with_running=selection.kind == "wall")
    if not selection.host:
        found += _counters(CLUSTER, [(capture.collector, capture) for capture in run.cluster])
    if selection.windows:
        found = [_within(track, selection.windows) for track in found]
    return [track for track in found if track.slices or track.steps]


def _name(execution: Execution) -> str:
    rank = None if execution.rank is None else f"rank {execution.rank}"
    return " ".join(filter(None, (execution.app, rank, execution.task)))


def _slice(execution: Execution) -> Slice:
    details = {"status": execution.status, "exit": execution.exit, "command": execution.command}
    known = {key: str(value) for key, value in details.items() if value is not None}
    return Slice(_name(execution), execution.start or 0.0, execution.end or 0.0, known)


def _phases(run: StoredRun) -> list[Slice]:
    times = [one.time for one in run.events] + [one.end for one in run.executions if one.end]
    edges = pairwise([*run.phases, (max(times, default=0.0), "")])
    return [Slice(name, start, end) for (start, name), (end, _) in edges]


def _lanes(group: str, name: str, slices: Iterable[Slice]) -> list[Track]:
    """Slices that overlap, as pool tasks and nested windows do, go on further tracks."""
    ordered = sorted(slices, key=lambda one: (one.start, -one.end))
    found: dict[int, Track] = {}
    for one, lane in zip(ordered, lanes((one.start, one.end) for one in ordered), strict=True):
        track = found.setdefault(lane, Track(group, f"{name} {lane + 1}" if lane else name))
        track.slices.append(one)
    return list(found.values())


def _counters(group: str, captures: list[tuple[str, Capture]]) -> Iterator[Track]:
    found: dict[tuple[str, str], Track] = {}
    for owner, capture in captures:
        for series in capture.reading.series:
            if not series.times:
                continue
            name = f"{owner} {series.name}".strip()
            blank = Track(group, name, unit=series.unit)
            track = found.setdefault((capture.collector, name), blank)
            # A viewer's value covers the time after it, whereas ours covers the time before.
            starts, values = [first_start(series), *series.times], [*series.values, None]
            is_measuring = False
            for start, value in zip(starts, values, strict=True):
                if is_known := value is not None and math.isfinite(value):
                    track.steps.append((start, value or 0.0))
                elif is_measuring:
                    track.steps.append((start, _GAP))
                is_measuring = is_known
    for track in found.values():
        track.steps.sort(key=lambda step: (step[0], step[1] is not _GAP))
        yield track


def _metrics(host: str, executions: list[Execution]) -> Iterable[Track]:
    """What the apps printed. Each value holds until the next, or until its app ends."""
    found: dict[str, Track] = {}
    for execution in executions:
        for series in (one for one in execution.metric_series if one.times):
            name = f"{_name(execution)} {series.name}"
            steps = found.setdefault(name, Track(host, name, unit=series.unit)).steps
            points = zip(series.times, series.values, strict=True)
            steps += [(time, _GAP if value is None else value) for time, value in points]
            steps.append((max(series.times[-1], execution.end or 0.0), _GAP))
    return found.values()


def _threads(host: str, executions: list[Execution], with_running: bool) -> Iterable[Track]:
    """How many threads were in each state, so that the area below a track is thread-seconds."""
    found: dict[str, Track] = {}
    for execution in sorted(executions, key=lambda one: one.start or 0.0):
        for wall in (one for one in wall_times([execution]) if one.span):
            edges = np.unique(np.concatenate([wall.start, wall.end]).round(3))
            if len(edges) > _MOST_STEPS:
                edges = np.linspace(edges[0], edges[-1], _MOST_STEPS)
            states = [
                one.state if one.state == "running" else f"{one.state}: {one.cause}"
                for one in wall.activities
            ]
            names = list(dict.fromkeys(states))
            seconds = wall.binned(edges, numbered(states)[wall.activity], len(names))
            for state, own in zip(names, seconds, strict=True):
                if own.any() and (with_running or state != "running"):
                    name = f"{_name(execution)} {state}".strip()
                    steps = found.setdefault(name, Track(host, name, unit="threads")).steps
                    levels = (own / np.diff(edges)).round(6).tolist()
                    steps += zip(edges.tolist(), [*levels, _GAP], strict=True)
    return found.values()


def _within(track: Track, windows: Iterable[Window]) -> Track:
    parts = [_cut(track, *span) for span in sorted(one.span(track.group) for one in windows)]
    slices = [one for part in parts for one in part.slices]
    return replace(track, slices=slices, steps=[step for part in parts for step in part.steps])


def _cut(track: Track, start: float, end: float) -> Track:
    slices = [
        Slice(one.name, max(one.start, start), min(one.end, end), one.details)
        for one in track.slices
        if one.start < end and one.end > start
    ]
    before = [(start, value) for time, value in track.steps if time <= start]
    steps = before[-1:] + [step for step in track.steps if start < step[0] < end]
    steps = [*dropwhile(lambda step: step[1] is _GAP, steps)]
    steps += [(end, _GAP)] if steps and steps[-1][1] is not _GAP else []
    return Track(track.group, track.name, slices, steps, track.unit)


def write_perfetto(selection: Selection, path: Path) -> list[str]:
    if selection.kind != "cpu" and not any(wall_times(selection.executions)):
        raise no_waits(selection)
    found = tracks(selection)
    if not found:
        raise UsageError(
            f"{selection.run.id}: has nothing with a time. Export it as folded, pprof or csv."
        )
    # Viewers show times as they are, so they count from the first.
    origin = min(track.steps[0][0] if track.steps else track.slices[0].start for track in found)
    last = max(track.steps[-1][0] if track.steps else track.slices[-1].end for track in found)
    found += _lanes(CLUSTER, "caveats", (Slice(one, origin, last) for one in caveats(selection)))
    groups = {name: pid for pid, name in enumerate(dict.fromkeys(t.group for t in found), 1)}
    if path.suffix == ".json":
        document = {"traceEvents": list(_events(found, groups, origin))}
        path.write_text(json.dumps(document, separators=(",", ":")), encoding="ascii")
    else:
        with path.open("wb") as file:
            file.writelines(_packets(found, groups, origin))
    return []


def _packets(found: list[Track], groups: dict[str, int], origin: float) -> Iterator[bytes]:
    sequence = integer(_SEQUENCE, 1)

    def descriptor(uuid: int, *fields: bytes) -> bytes:
        return message(1, sequence, message(_TRACK_DESCRIPTOR, integer(1, uuid), *fields))

    def event(time: float, *fields: bytes) -> bytes:
        stamp = integer(_TIMESTAMP, round((time - origin) * 1e6) * 1000)
        return message(1, sequence, stamp, message(_TRACK_EVENT, *fields))

    for name, pid in groups.items():
        yield descriptor(pid, message(3, integer(1, pid), string(6, name)))
    for uuid, track in enumerate(found, len(groups) + 1):
        counter = message(8, string(6, track.unit)) if track.steps else b""
        yield descriptor(uuid, string(2, track.name), integer(5, groups[track.group]), counter)
        begin, end, step = (
            integer(9, kind) + integer(11, uuid) for kind in (_BEGIN, _END, _COUNTER)
        )
        for one in track.slices:
            details = [message(4, string(10, k), string(6, v)) for k, v in one.details.items()]
            yield event(one.start, begin, string(23, one.name), *details)
            yield event(max(one.start, one.end), end)
        for time, value in track.steps:
            yield event(time, step, double(44, value))


def _events(found: list[Track], groups: dict[str, int], origin: float) -> Iterator[dict[str, Any]]:
    def micros(time: float) -> int:
        return round((time - origin) * 1e6)

    for name, pid in groups.items():
        yield {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}
    for tid, track in enumerate(found, len(groups) + 1):
        on = {"pid": groups[track.group], "tid": tid}
        if track.slices:
            yield {"ph": "M", "name": "thread_name", **on, "args": {"name": track.name}}
        for one in track.slices:
            when = {"ts": micros(one.start), "dur": max(0, micros(one.end) - micros(one.start))}
            yield {"ph": "X", "name": one.name, **on, **when, "args": one.details}
        for time, value in track.steps:
            args = {track.unit or "value": "NaN" if value is _GAP else value}  # JSON has none
            yield {"ph": "C", "name": track.name, **on, "ts": micros(time), "args": args}

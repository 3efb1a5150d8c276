"""A run as tracks of slices and counters, grouped by host."""

import heapq
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from fleetprof.model.run import Capture, Execution
from fleetprof.model.selection import Selection
from fleetprof.store.totals import first_start

CLUSTER = "(cluster)"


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
    by_host: dict[str, list[Execution]] = {}
    # A trace shows all that happened, warm-ups too.
    every_round = {execution.round for execution in run.executions}
    for unit in replace(selection, rounds=every_round).executions:
        by_host.setdefault(unit.host, []).append(unit)
    found = []
    phases = _phases(selection)
    for host in [selection.host] if selection.host else run.hosts:
        found += _lanes(host, "phases", phases)
        windows = (Slice(one.name, *one.span(host), one.labels) for one in run.windows)
        found += _lanes(host, "windows", windows)
        apps: dict[str, list[Slice]] = {}
        for unit in by_host.get(host, ()):
            if unit.app is not None and unit.start is not None and unit.end is not None:
                details = {"status": unit.status, "exit": unit.exit, "command": unit.command}
                known = {key: str(value) for key, value in details.items() if value is not None}
                apps.setdefault(unit.app, []).append(
                    Slice(_name(unit), unit.start, unit.end, known)
                )
        for app, slices in apps.items():
            found += _lanes(host, app, slices)
        found += _counters(host, [(_name(u), c) for u in by_host.get(host, ()) for c in u.captures])
    if not selection.host:
        found += _counters(CLUSTER, [(capture.collector, capture) for capture in run.cluster])
    if selection.window:
        found = [_cut(track, *selection.window.span(track.group)) for track in found]
    return [track for track in found if track.slices or track.steps]


def _name(unit: Execution) -> str:
    rank = None if unit.rank is None else f"rank {unit.rank}"
    return " ".join(filter(None, (unit.app, rank, unit.task)))


def _phases(selection: Selection) -> list[Slice]:
    run = selection.run
    events = sorted((one for one in run.events if one.name == "phase"), key=lambda one: one.time)
    if not events:
        return []
    last = max([one.time for one in run.events] + [one.end for one in run.executions if one.end])
    ends = [*(one.time for one in events[1:]), last]
    return [
        Slice(str(event.detail.get("phase")), event.time, end)
        for event, end in zip(events, ends, strict=True)
    ]


def _lanes(group: str, name: str, slices: Iterable[Slice]) -> list[Track]:
    """Slices that overlap, as pool tasks and nested windows do, go on further tracks."""
    lanes: list[Track] = []
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    for one in sorted(slices, key=lambda one: (one.start, -one.end)):
        while busy and busy[0][0] <= one.start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        if not free:
            free.append(len(lanes))
            lanes.append(Track(group, f"{name} {len(lanes) + 1}" if lanes else name))
        lane = heapq.heappop(free)
        lanes[lane].slices.append(one)
        heapq.heappush(busy, (one.end, lane))
    return lanes


def _counters(group: str, captures: list[tuple[str, Capture]]) -> Iterator[Track]:
    found: dict[tuple[str, str], Track] = {}
    for owner, capture in captures:
        for series in capture.reading.series:
            if not series.times:
                continue
            name = f"{owner} {series.name}".strip()
            track = found.setdefault(
                (capture.collector, name), Track(group, name, unit=series.unit)
            )
            # A viewer holds a value until the next, whereas ours covers the time before it.
            starts = [first_start(series), *series.times]
            track.steps.extend(
                (start, value)
                for start, value in zip(starts, series.values, strict=False)
                if value is not None and math.isfinite(value)
            )
    for track in found.values():
        track.steps.sort()
        yield track


def _cut(track: Track, start: float, end: float) -> Track:
    slices = [
        Slice(one.name, max(one.start, start), min(one.end, end), one.details)
        for one in track.slices
        if one.start < end and one.end > start
    ]
    before = [(start, value) for time, value in track.steps if time <= start]
    steps = before[-1:] + [step for step in track.steps if start < step[0] < end]
    return Track(track.group, track.name, slices, steps, track.unit)

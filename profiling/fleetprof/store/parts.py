"""Recordings that were parted: at the edges of windows, or by a daemon's restart."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from fleetprof.formats.waits_rows import in_one
from fleetprof.model.arrays import np
from fleetprof.model.profiles import Profile, joined_owners
from fleetprof.model.readings import Note, Reading, Series
from fleetprof.model.run import Capture
from fleetprof.model.selection import grouped
from fleetprof.store.totals import first_start


class Part(NamedTuple):
    capture: Capture
    cut: float | None  # the window's edge that ended it
    follows_restart: bool


def align(series: Series, edges: Mapping[float, float]) -> None:
    """Move the rows whose times are keys of `edges` onto the edges for which they were made.

    A tool ends its interval just outside the window. This puts each wholly inside or outside it.
    """
    rows, latest = [], math.inf
    for time, value in zip(reversed(series.times), reversed(series.values), strict=True):
        latest = edges.get(time, latest)
        rows.append((latest if time in edges else min(time, latest), value))
    series.times, series.values = [], []
    for time, value in reversed(rows):
        _append(series, time, value)


def joined(parts: list[Part]) -> list[Capture]:
    """As one capture, unless they have figures without times, which cannot be added up."""
    captures = [part.capture for part in parts]
    readings = [one.reading for one in captures]
    profiles = [one for reading in readings for one in reading.profiles]
    if any(one.scalars for one in readings) or any(len(p.time) < len(p.weight) for p in profiles):
        return [replace(one, window=None) for one in captures if one.began]
    lost = [one for one in readings if one.status in ("damaged", "failed")]
    telling = next((one for one in readings if one.missed_work), readings[0])
    good = next((one for one in readings if one.status == "ok"), telling)
    notes = [note for one in (*lost, good) for note in one.notes]
    topics = {Note.of(note).topic for note in notes}
    later = {Note.of(note).topic: note for one in readings if one.estimated for note in one.notes}
    notes += [note for topic, note in later.items() if topic not in topics]
    for part, reading in zip(parts[1:], readings[1:], strict=True):
        if reading.status == "skipped" and not part.follows_restart:
            notes.append(f"some windows' counts are estimates: {reading.notes[0]}")
        elif reading.status == "skipped" and good.status != "skipped":
            notes.append(f"it could not go on after a restart: {reading.notes[0]}")
            lost.append(reading)
    whole = Reading("damaged" if lost else good.status, list(dict.fromkeys(notes)))
    whole.series, whole.slots_per_cycle = _series(parts), good.slots_per_cycle
    alike = grouped(profiles, lambda one: (one.kind, one.event, one.seconds_per_weight, one.modes))
    whole.profiles = list(map(_profile, alike.values()))
    whole.wall_time = in_one([one.wall_time for one in readings if one.wall_time])
    # That of the daemon's longest life, since limits and counts of two cannot be added up.
    whole.context = max(readings, key=_seconds_seen).context
    whole.silent_when_idle = any(one.silent_when_idle for one in readings)
    whole.missed_work = good.missed_work
    whole.estimated = {name for one in readings for name in one.estimated}
    whole.gave_way = any(one.gave_way for one in readings)
    whole.lacks_processes = any(one.lacks_processes for one in readings)
    kinds = [one.interpreted for one in readings if one.interpreted]
    whole.interpreted = "gil" if "gil" in kinds else next(iter(kinds), None)
    whole.unfolded = tuple(file for one in readings for file in one.unfolded)
    cost = sum(one.cpu_seconds or 0 for one in captures) or None
    return [replace(captures[0], reading=whole, cpu_seconds=cost, window=None)]


def _seconds_seen(reading: Reading) -> float:
    start, end = (reading.wall_time and reading.wall_time.span) or (0.0, 0.0)
    return end - start


def _series(parts: list[Part]) -> list[Series]:
    by_metric: dict[str, Series] = {}
    edge = None
    for capture, cut, follows_restart in parts:
        edge = None if follows_restart else edge
        for more in capture.reading.series:
            fresh = replace(more, times=[], values=[], start=edge or more.start)
            series = by_metric.setdefault(more.name, fresh)
            if follows_restart and series.times and more.times:
                _append(series, first_start(more), None)
            # One tool takes over from another just outside the window, so as in `align`.
            times = [min(time, cut or time) for time in more.times]
            if cut and times and capture.reading.status == "ok":
                times[-1] = cut
            for time, value in zip(times, more.values, strict=True):
                _append(series, time, value)
        if cut:
            edge = cut
            for series in by_metric.values():
                _append(series, cut, None)  # what a part lacks is not the next one's to fill
    return list(by_metric.values())


def _append(series: Series, time: float, value: float | None) -> None:
    if not series.times or time > series.times[-1]:
        series.start = series.start and min(series.start, time)
        series.times.append(time)
        series.values.append(value)
    elif value is not None and series.kind == "delta":
        series.values[-1] = (series.values[-1] or 0) + value


def _profile(parts: list[Profile]) -> Profile:
    order = np.concatenate([one.time for one in parts]).argsort(kind="stable")

    def column(name: str) -> Any:
        values = np.concatenate([getattr(one, name) for one in parts])
        return values[order] if len(values) == len(order) else values[:0]

    columns = {name: column(name) for name in ("stack", "weight", "time", "samples")}
    period = next((one.period for one in parts if one.period), None)
    build_ids = {name: id for one in parts for name, id in one.build_ids.items()}
    owners, owner = joined_owners(parts)
    columns |= {"owners": owners, "owner": owner[order] if len(owner) else owner}
    return replace(parts[0], **columns, build_ids=build_ids, period=period)

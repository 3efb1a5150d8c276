"""A Perfetto trace with a process for each host; or, in a `.json` file, Chrome's trace events."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from fleetprof.errors import UsageError
from fleetprof.exports.protobuf import double, integer, message, string
from fleetprof.exports.tracks import Track, tracks
from fleetprof.model.selection import Selection

# The fields of TracePacket, and the types of TrackEvent.
_TIMESTAMP, _SEQUENCE, _TRACK_EVENT, _TRACK_DESCRIPTOR = 8, 10, 11, 60
_BEGIN, _END, _COUNTER = 1, 2, 4


def write_perfetto(selection: Selection, path: Path) -> list[str]:
    found = tracks(selection)
    if not found:
        raise UsageError(
            f"{selection.run.id}: has nothing with a time. Export it as folded, pprof or csv."
        )
    # Viewers show times as they are, so they count from the first.
    origin = min(track.steps[0][0] if track.steps else track.slices[0].start for track in found)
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
            args = {track.unit or "value": value}
            yield {"ph": "C", "name": track.name, **on, "ts": micros(time), "args": args}

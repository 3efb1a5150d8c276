"""Reading one recording, and judging it by how it ended as well as by what it holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fleetprof import collectors
from fleetprof.collectors.base import Collector, Recorded, last_words
from fleetprof.collectors.own import Own
from fleetprof.model.readings import CollectorStatus, Reading
from fleetprof.model.run import Capture
from fleetprof.model.series import Series
from fleetprof.model.stacks import StackTable
from fleetprof.protocol.layout import PARTS
from fleetprof.store.clocks import HostClock
from fleetprof.store.log import Entry


def read_captures(
    planned: Entry,
    recordings: list[Entry],
    folder: Path,
    clock: HostClock,
    facts: Mapping[str, Any],
    marks: Mapping[tuple[str, bool], Entry],
    stacks: StackTable,
) -> list[Capture]:
    """One collector's recordings of one unit, in the order in which they began."""
    ordered = sorted(recordings, key=_part_number)
    captures = [_read_capture(planned, told, folder, clock, facts, stacks) for told in ordered]
    if not any(map(_part_number, ordered)):
        return captures
    cuts = [marks.get(tuple(told.get("cut") or ()), {}).get("at") for told in ordered]
    return [_joined(captures, cuts)]


def recorded_as(planned: Entry, told: Entry, folder: Path, stacks: StackTable) -> Recorded:
    origin, wall = told.get("origin") or told["t"], told.get("wall", 0.0)
    return Recorded(folder / (told.get("window") or ""), planned["settings"], origin, wall, stacks)


def _read_capture(
    planned: Entry,
    told: Entry,
    folder: Path,
    clock: HostClock,
    facts: Mapping[str, Any],
    stacks: StackTable,
) -> Capture:
    """`planned` is the manifest's entry; `told` is all that the journal says of the recording."""
    name, settings = planned["name"], planned["settings"]
    collector = Own(name) if settings.get("own") else collectors.named(name)
    window = told.get("window")
    if collector is None:
        reading = Reading("skipped", [f"the package that reads {name} is not installed."])
    elif told.get("status") == "unarmed":
        status: CollectorStatus = (
            "failed" if told.get("required", planned["required"]) else "skipped"
        )
        reading = Reading(status, [collector.diagnose(told["words"], facts)])
    elif told.get("status") == "unused":
        reading = Reading("empty", [f"the app ended before {name} could record it."])
    elif not told.get("is_here"):
        reading = Reading("failed", ["its files are still on the host. Run `collect`."])
    else:
        reading = clock.move(_read(collector, recorded_as(planned, told, folder, stacks), told))
        reading.sheets = collector.sheets(reading)
        reading.notes += [*settings.get("notes", ()), *told.get("notes", ())]
    return Capture(name, reading, told.get("cpu"), window)


def _read(collector: Collector, recorded: Recorded, told: Entry) -> Reading:
    try:
        reading = collector.read(recorded)
    except Exception as error:  # a damaged file, or a plug-in's fault, costs only itself
        return Reading("damaged", [f"its files cannot be read: {error!r}."])
    for series in reading.series:
        _trim(series, told.get("enabled"), told.get("end"))
    if lead := told.get("lead"):
        # The microsecond keeps a bucket that begins on a window's edge inside it.
        reading.shift_profiles(lead + 1e-6)
    has_data = reading.has_data
    if fault := _fault(told):
        reading.notes = [fault, *(reading.notes if has_data else ())]
        reading.status = "damaged" if has_data or told.get("status") == "hung" else "failed"
    return reading


def _fault(told: Entry) -> str | None:
    status, words = told.get("status"), last_words(told.get("words") or "")
    if status == "died":
        code = told.get("exit")
        how = "stopped" if code is None else f"exited {code}"
        how = f"was killed by signal {code - 128}" if code and code > 128 else how
        return f"it {how} before the end" + (f": {words}" if words else ".")
    if status == "hung":
        return f"it had not finished after {told['waited']:g} s, and was ended. Raise --wait."
    if status == "orphaned":
        return "it was cut short, with the host's agent."
    return f"{told['failure']}: {words}" if told.get("failure") else None


def _trim(series: Series, enabled: float | None, end: float | None) -> None:
    """A tool prints intervals also while it is paused, and its last one a moment late."""
    if enabled is not None:
        early = 0
        while early < len(series.times) - 1 and series.times[early] <= enabled:
            if series.values[early]:
                break
            early += 1
        del series.times[:early], series.values[:early]
        series.start = min([enabled, *series.times[:1]])
    if end is not None and series.times:
        while len(series.times) > 1 and series.times[-2] >= end and series.values[-1] is None:
            del series.times[-1], series.values[-1]
        before = series.times[-2] if len(series.times) > 1 else series.start
        if before is not None and before < end < series.times[-1]:
            series.times[-1] = end


def _part_number(told: Entry) -> int:
    folder, _, number = str(told.get("window")).partition("/")
    return int(number) if folder == PARTS and number.isdecimal() else 0


def _joined(parts: list[Capture], cuts: list[float | None]) -> Capture:
    """The parts of one recording as one capture. `cuts` has the window's edge that ended each."""
    by_metric: dict[str, Series] = {}
    edge = None
    for part, cut in zip(parts, cuts, strict=True):
        for more in part.reading.series:
            fresh = Series(
                more.metric, more.unit, more.kind, start=edge or more.start, labels=more.labels
            )
            series = by_metric.setdefault(more.name, fresh)
            # Parts change over a moment outside a window. Meeting on its edge, they share no count.
            times = [min(time, cut or time) for time in more.times]
            if cut and times and part.reading.status == "ok":
                times[-1] = cut
            for time, value in zip(times, more.values, strict=True):
                _append(series, time, value)
        if cut:
            edge = cut
            for series in by_metric.values():
                _append(series, cut, None)  # what a part lacks is not the next one's to fill
    readings = [part.reading for part in parts]
    lost = [one for one in readings if one.status in ("damaged", "failed")]
    good = next((one for one in readings if one.status == "ok"), readings[0])
    notes = [note for one in (*lost, good) for note in one.notes]
    unarmed = (one for one in readings[1:] if one.status == "skipped")
    notes += [f"some windows' counts are estimates: {one.notes[0]}" for one in unarmed]
    whole = Reading("damaged" if lost else good.status, list(dict.fromkeys(notes)))
    whole.series, whole.slots_per_cycle = list(by_metric.values()), good.slots_per_cycle
    return Capture(parts[0].collector, whole, sum(part.cpu_seconds or 0 for part in parts) or None)


def _append(series: Series, time: float, value: float | None) -> None:
    if not series.times or time > series.times[-1]:
        series.start = series.start and min(series.start, time)
        series.times.append(time)
        series.values.append(value)
    elif value is not None and series.kind == "delta":
        series.values[-1] = (series.values[-1] or 0) + value

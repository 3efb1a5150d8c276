"""Reading one recording, and judging it by how it ended as well as by what it holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fleetprof import collectors
from fleetprof.agent.collecting import PARTS
from fleetprof.collectors.base import Collector, Recorded, last_words
from fleetprof.collectors.own import Own
from fleetprof.shapes import CollectorStatus, Reading, Series
from fleetprof.store.clocks import HostClock
from fleetprof.store.log import Entry
from fleetprof.store.model import Capture


def read_capture(
    planned: Entry, told: Entry, folder: Path, clock: HostClock, facts: Mapping[str, Any]
) -> Capture:
    """`planned` is the manifest's entry; `told` is all that the journal says of the recording."""
    name, settings = planned["name"], planned["settings"]
    collector = Own(name) if settings.get("own") else collectors.named(name)
    window = told.get("window")
    if collector is None:
        reading = Reading("skipped", [f"the package that reads {name} is not installed."])
    elif told.get("status") == "unarmed":
        status: CollectorStatus = "failed" if planned["required"] else "skipped"
        reading = Reading(status, [collector.diagnose(told["words"], facts)])
    elif told.get("status") == "unused":
        reading = Reading("empty", [f"the app ended before {name} could record it."])
    elif not told.get("is_here"):
        reading = Reading("failed", ["its files are still on the host. Run `collect`."])
    else:
        origin, wall = told.get("origin") or told["t"], told.get("wall", 0.0)
        recorded = Recorded(folder / (window or ""), settings, origin, wall)
        reading = clock.move(_read(collector, recorded, told))
        reading.notes += [*settings.get("notes", ()), *told.get("notes", ())]
    return Capture(name, reading, told.get("cpu"), window)


def _read(collector: Collector, recorded: Recorded, told: Entry) -> Reading:
    try:
        reading = collector.read(recorded)
    except Exception as error:  # a damaged file, or a plug-in's fault, costs only itself
        return Reading("damaged", [f"its files cannot be read: {error!r}."])
    for series in reading.series:
        _trim(series, told.get("enabled"), told.get("end"))
    has_data = bool(reading.series or reading.scalars or reading.stacks)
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
        before = series.times[-2] if len(series.times) > 1 else series.start
        if before is not None and before < end < series.times[-1]:
            series.times[-1] = end


def joined(captures: list[Capture]) -> list[Capture]:
    """The parts of one recording, which windows' edges cut, as one capture."""
    parts = [one for one in captures if (one.window or "").startswith(PARTS + "/")]
    if not parts:
        return captures
    whole = captures[0]
    by_metric = {series.metric: series for series in whole.reading.series}
    for part in sorted(parts, key=lambda one: int((one.window or "").partition("/")[2])):
        whole.cpu_seconds = (whole.cpu_seconds or 0) + (part.cpu_seconds or 0)
        if part.reading.status in ("damaged", "failed"):
            whole.reading.status = "damaged"
            whole.reading.notes += [n for n in part.reading.notes if n not in whole.reading.notes]
        elif part.reading.status == "ok" and whole.reading.status == "empty":
            whole.reading.status, whole.reading.notes = "ok", part.reading.notes
        for series in part.reading.series:
            if (so_far := by_metric.setdefault(series.metric, series)) is not series:
                so_far.times += series.times
                so_far.values += series.values
    whole.reading.series = list(by_metric.values())
    return [whole]

"""Reading one recording, and judging it by how it ended as well as by what it holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fleetprof import collectors
from fleetprof.collectors.base import Collector, Recorded, last_words
from fleetprof.collectors.own import Own
from fleetprof.shapes import CollectorStatus, Reading
from fleetprof.store.clocks import HostClock
from fleetprof.store.log import Entry
from fleetprof.store.model import Capture


def read_capture(
    planned: Entry, told: Entry, folder: Path, clock: HostClock, facts: Mapping[str, Any]
) -> Capture:
    """`planned` is the manifest's entry; `told` is all that the journal says of the recording."""
    name, settings = planned["name"], planned["settings"] | told.get("settings", {})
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
    _drop_before(reading, told.get("enabled") if told.get("deferred") else None)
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


def _drop_before(reading: Reading, enabled: float | None) -> None:
    """While a service started up, perf printed intervals in which it was not counting."""
    for series in reading.series if enabled else ():
        early = 0
        while early < len(series.times) and series.values[early] is None:
            if series.times[early] > (enabled or 0) + 0.005:
                break
            early += 1
        if early:
            series.start = series.times[early - 1]
            del series.times[:early], series.values[:early]

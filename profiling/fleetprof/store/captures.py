"""Reading one recording onto the controller's clock, and judging it by how it ended."""

from bisect import bisect_right
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from fleetprof import collectors
from fleetprof.collectors.base import Collector, Recorded
from fleetprof.collectors.own import Own
from fleetprof.model.arrays import FloatArray, np
from fleetprof.model.names import Names
from fleetprof.model.profiles import StackTable
from fleetprof.model.readings import Note, Reading, Series
from fleetprof.model.run import Capture, HostRecord
from fleetprof.protocol import PARTS
from fleetprof.protocol.events import Processed, Recording, RecordingResult, Unarmed
from fleetprof.store.entries import Clock
from fleetprof.store.manifest import PlannedCollector
from fleetprof.store.parts import Part, align, joined
from fleetprof.store.sums import Flaws


class HostClock:
    """From a host's monotonic time to the controller's.

    Between two measurements, the difference of the clocks is taken to drift evenly.
    """

    def __init__(self, syncs: list[Clock]) -> None:
        points = sorted((sync["t"] - sync["shift"], sync["shift"]) for sync in syncs)
        self._times, self._shifts = map(list[float], zip(*points or [(0.0, 0.0)], strict=True))

    def __call__(self, time: float) -> float:
        after = bisect_right(self._times, time)
        if after in (0, len(self._times)):
            return time + self._shifts[max(0, after - 1)]
        start, end = self._times[after - 1], self._times[after]
        first, last = self._shifts[after - 1], self._shifts[after]
        return time + first + (last - first) * (time - start) / (end - start)

    def maybe(self, time: float | None) -> float | None:
        return None if time is None else self(time)

    def move(self, reading: Reading) -> Reading:
        reading.profiles = [replace(one, time=self._all(one.time)) for one in reading.profiles]
        if wall := reading.wall_time:
            start, end = self._all(wall.start), self._all(wall.end)
            reading.wall_time = replace(wall, start=start, end=end)
        if context := reading.context:
            context.neighbours = [
                replace(one, start=self(one.start), end=self(one.end)) for one in context.neighbours
            ]
            context.connections = [
                replace(one, silences=[(self(start), self(end)) for start, end in one.silences])
                if one.silences
                else one
                for one in context.connections
            ]
        return reading.move_series(self)

    def _all(self, times: FloatArray) -> FloatArray:
        return times + np.interp(times, self._times, self._shifts)


@dataclass
class RecordingLog:
    """What a journal says of one recording."""

    window: str | None
    first: float  # the time of its first event
    began: Recording | None = None
    unarmed: Unarmed | None = None
    ended: RecordingResult | None = None
    processed: Processed | None = None
    edge_rows: Mapping[float, float] = field(default_factory=dict)  # see `parts.align`
    follows_restart: bool = False

    @property
    def status(self) -> str | None:
        return self.ended["status"] if self.ended else self.unarmed and "unarmed"

    @property
    def part(self) -> int:
        """Above 0 for one that took over from another after a restart, or at a window's edge."""
        folder, _, number = (self.window or "").partition("/")
        return int(number) if folder == PARTS and number.isdecimal() else 0


class CaptureReader(NamedTuple):
    """For the recordings of one host."""

    host: HostRecord
    clock: HostClock
    edges: Mapping[tuple[str, bool], float]  # the times at which windows began and ended there
    stacks: StackTable
    names: Names
    flaws: Flaws
    is_live: bool  # the run goes on, and so does the host

    def read(
        self, planned: PlannedCollector, logs: list[RecordingLog], folder: Path
    ) -> list[Capture]:
        """One collector's recordings of one execution, in the order in which they began."""
        logs = sorted(logs, key=lambda log: log.part)
        captures, collector = [], _collector(planned)
        for log in logs:
            reading, cpu = self._reading(planned, log, folder), log.ended and log.ended["cpu"]
            captures.append(Capture(planned["name"], reading, cpu, log.window))
            captures[-1].required, captures[-1].began = planned["required"], log.status != "unused"
            captures[-1].engine = (
                collector.engine(planned.get("settings", {})) if collector else None
            )
        if not any(log.part for log in logs):
            return captures
        parts, of_windows = [], []
        for log, capture in zip(logs, captures, strict=True):
            if log.window and not log.part:
                of_windows.append(capture)
            else:
                cut = log.ended and log.ended["cut"]
                edge = cut and self.edges.get((cut["window"], cut["begins"]))
                parts.append(Part(capture, edge, log.follows_restart))
        wholes = joined(parts)
        for whole in wholes:
            whole.reading.sheets = collector.sheets(whole.reading) if collector else {}
        return wholes + of_windows

    def _reading(self, planned: PlannedCollector, log: RecordingLog, folder: Path) -> Reading:
        name, settings = planned["name"], planned.get("settings", {})
        if (collector := _collector(planned)) is None:
            return Reading("skipped", [f"the package that reads {name} is not installed."])
        if log.status == "unarmed" and log.unarmed:
            why = log.unarmed["words"]
            if not log.unarmed.get("is_explained"):
                why = collector.diagnose(why, self.host.facts)
            return Reading("failed" if log.unarmed["required"] else "skipped", [why])
        if log.status == "unused":
            why = f"the app ended before {name} could record it."
            return Reading("empty", [why if planned["required"] else Note.quiet(why)])
        if self.is_live:
            return Reading("running")
        if not self.host.complete and self.host.is_gone:
            return Reading("failed", ["its files never came home."])
        if not self.host.complete:
            return Reading("failed", ["its files are still on the host. Run `collect`."])
        origin, wall = (log.began["origin"], log.began["wall"]) if log.began else (None, 0.0)
        recorded = Recorded(
            folder / (log.window or ""),
            settings,
            origin or log.first,
            wall,
            self.stacks,
            self.names,
        )
        reading = self.clock.move(_read(collector, recorded, log))
        if flaws := self.flaws.below(recorded.folder, _data_of(collector, settings.get("file"))):
            remedy = "restore it from a copy of the run."
            reading.status = "damaged"
            reading.notes = [*(Note(flaw, remedy) for flaw in flaws), *reading.notes]
        reading.sheets = collector.sheets(reading)
        if reading.status == "empty" and reading.silent_when_idle and not reading.missed_work:
            reading.notes = list(map(Note.quiet, reading.notes))
        told = [*settings.get("notes", ()), *(log.ended["notes"] if log.ended else ())]
        facts = {*settings.get("host_notes", ()), *collector.host_notes}
        reading.notes += [Note.quiet(note) if note in facts else note for note in told]
        return reading


def _collector(planned: PlannedCollector) -> Collector | None:
    is_own = planned.get("settings", {}).get("own")
    return Own(planned["name"]) if is_own else collectors.named(planned["name"])


def _data_of(collector: Collector, file: object) -> Callable[[str], bool]:
    """Whether a file in a recording's folder holds what the collector measured."""
    stems = tuple(collector.name + sign for sign in ".-")
    return lambda name: (
        name in (collector.live_file, file)
        or (name.startswith(stems) and "/" not in name and not name.endswith((".sh", ".log")))
    )


def _read(collector: Collector, recorded: Recorded, log: RecordingLog) -> Reading:
    try:
        reading = collector.read(recorded)
    except Exception as error:  # readers report damage themselves, so this is a bug
        return Reading("damaged", [collectors.blame(collector, error)])
    for series in reading.series if log.edge_rows else ():
        align(series, log.edge_rows)
    if log.ended:
        for series in reading.series:
            _trim(series, log.ended["enabled"], log.ended["end"])
    if lead := log.processed and log.processed["lead"]:
        # The microsecond keeps a bucket that begins on a window's edge inside it.
        reading.shift_profiles(lead + 1e-6)
    if switches := log.ended and log.ended.get("switches"):
        problem = (
            f"it stopped early, since counting would slow an app that switches context "
            f"{switches:,} times a second"
        )
        remedy = f"name {collector.name} in `collect` to count all the same."
        reading.notes.insert(0, Note(problem, remedy, "gave way", "hint"))
        reading.gave_way = True
    if missed := log.ended and log.ended.get("missed"):
        reading.notes.append(
            f"it lacks processes that joined the app later, which used {missed:.2f} s of CPU time "
            "or more."
        )
        reading.lacks_processes = True
    if fault := _fault(log, collector):
        reading.notes = [fault, *(reading.notes if reading.has_data else ())]
        reading.status = "damaged" if reading.has_data or log.status == "hung" else "failed"
    return reading


def _fault(log: RecordingLog, collector: Collector) -> str | None:
    ended, processed = log.ended, log.processed
    if ended and ended["status"] == "died":
        code, words = ended["exit"], collector.last_words(ended["words"])
        how = "stopped" if code is None else f"exited {code}"
        how = f"was killed by signal {code - 128}" if code and code > 128 else how
        return f"it {how} before the end" + (f": {words}" if words else ".")
    if ended and ended["status"] == "interrupted":
        why = f" ({collector.last_words(ended['words'])})" if ended["words"] else ""
        return f"it was killed{why} and started again, so up to 5 s of it are missing each time."
    if ended and ended["status"] == "hung":
        return f"it had not finished after {ended['waited'] or 0:g} s, and was ended. Raise --wait."
    if log.status == "orphaned":
        return "it was cut short, with the host's agent."
    if processed and processed["failure"]:
        return f"{processed['failure']}: {collector.last_words(processed['words'] or '')}"
    return None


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

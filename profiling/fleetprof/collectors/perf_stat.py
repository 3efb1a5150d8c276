"""`perf-stat`: counts for each interval. `tsc`: wall cycles, by the same tool."""

import re
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field

from fleetprof.collectors.base import Probe, Recorded, Settings, Unavailable, Use, retry
from fleetprof.collectors.perf import PerfCollector, find_perf, needs_counter, without_control
from fleetprof.formats.counters import SOFTWARE_EVENTS, default_events, zen_width
from fleetprof.formats.perf_stat import read_perf_stat
from fleetprof.model.readings import Reading
from fleetprof.protocol.workloads import CollectorSpec
from fleetprof.spec import fields
from fleetprof.spec.model import CollectorOptions

_TOP_LEVEL_EVENT = re.compile(r"(?:\{[^}]*\}|/[^/]*/|[^,])+")


def _events(value: Any) -> Any:
    if isinstance(value, str):
        return [event.strip() for event in _TOP_LEVEL_EVENT.findall(value)]
    return value


Interval = Annotated[fields.Period, Field(ge=0.01)]


class Options(CollectorOptions):
    events: Annotated[list[fields.Filled], BeforeValidator(_events), fields.ONE_OR_MORE] = []
    interval: Interval = 1
    args: fields.Arguments = []


class TscOptions(CollectorOptions):
    interval: Interval = 1


class PerfStat(PerfCollector):
    name = "perf-stat"
    options: ClassVar[type[CollectorOptions]] = Options

    def check(self, use: Use, host: Probe) -> Settings:
        perf, notes = find_perf(host)
        vendor, family, model = (
            host.facts.get(f"cpu_{key}", "") for key in ("vendor", "family", "model_number")
        )
        cpu = (
            vendor,
            int(family) if family.isdigit() else None,
            int(model) if model.isdigit() else None,
        )
        events = use.options.events or default_events(host.pmu_events, *cpu)
        target = [] if use.app else ["-a"]
        if events == list(SOFTWARE_EVENTS) and host.facts and not use.options.events:
            notes.append("this CPU shows no hardware counters, so there is no IPC or top-down.")
        if host.thorough or events != list(SOFTWARE_EVENTS):
            events = self._usable(host, perf, target, events, notes)
        return {
            "perf": perf,
            "events": events,
            "interval": use.options.interval,
            "target": target,
            "args": use.options.args,
            "harnessed": use.harnessed and not (use.app and use.app.pool),
            "zen_width": zen_width(*cpu),
            "notes": notes,
        }

    def _usable(
        self, host: Probe, perf: str, target: list[str], events: list[str], notes: list[str]
    ) -> list[str]:
        def trial(some: list[str]) -> str | None:
            code, words = host.run(perf, "stat", "-x;", *target, "-e", ",".join(some), "--", "true")
            return None if code == 0 and "<not supported>" not in words else words

        if trial(events) is None:
            return events
        if (words := trial(["task-clock"])) is not None:
            raise Unavailable(self.diagnose(words, host.facts))
        # One unknown name aborts perf stat, and one bad member its group.
        kept, dropped = [], []
        for event in events:
            if trial([event]) is None:
                kept.append(event)
                continue
            members = _events(event[1:-1]) if event[0] + event[-1] == "{}" else []
            good = [member for member in members if trial([member]) is None]
            kept += good
            dropped += [member for member in members or [event] if member not in good]
        if not kept:
            raise Unavailable(f"this host cannot count {', '.join(dropped)}. See `perf list`.")
        if dropped:
            notes.append(f"this host cannot count {', '.join(dropped)}; the rest is measured.")
        return kept

    def describe(self, settings: Settings, render: Callable[..., str]) -> CollectorSpec:
        return {
            **self.tool(),
            "armed": {"by": "control", "text": ""},
            "mode": "in-parts" if settings.get("harnessed") else "continuous",
            "tail": f"{self.name}.csv",
            "interval": settings["interval"],
            "fallbacks": [without_control(render), retry("No such process")],
        }

    def uses_counters(self, settings: Settings) -> bool:
        return any(map(needs_counter, settings["events"]))

    def read(self, recorded: Recorded) -> Reading:
        path = recorded.folder / f"{self.name}.csv"
        reading = read_perf_stat(path, recorded.settings.get("zen_width"))
        return reading.move_series(lambda time: time + recorded.origin)


class Tsc(PerfStat):
    name = "tsc"
    options = TscOptions

    def check(self, use: Use, host: Probe) -> Settings:
        perf, notes = find_perf(host)
        if host.facts and "msr/tsc" not in host.pmu_events:
            raise Unavailable("this CPU has no msr/tsc/ event, which only x86 offers.")
        # Counted on an app, the TSC would tick only while that runs, and once for each thread.
        target = ["-C", str(host.allowed_cpus[0])]
        events = self._usable(host, perf, target, ["msr/tsc/"], notes)
        interval = use.options.interval
        return {
            "perf": perf,
            "events": events,
            "interval": interval,
            "target": target,
            "notes": notes,
        }

    def read(self, recorded: Recorded) -> Reading:
        reading = super().read(recorded)
        for series in reading.series:
            series.metric, series.unit = "wall_cycle", "cycles"
        return reading


COLLECTORS = [PerfStat(), Tsc()]

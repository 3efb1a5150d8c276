"""`perf-stat`: counts for each interval. `tsc`: wall cycles, by the same tool."""

import re
from typing import Annotated, Any, ClassVar, Final

from pydantic import BeforeValidator, Field

from fleetprof.collectors import base
from fleetprof.collectors.base import Decoder, Probe, Recorded, Records, Settings, Unavailable, Use
from fleetprof.collectors.perf import PerfCollector, find_perf, needs_counter
from fleetprof.formats.counters import DERIVED, SOFTWARE_EVENTS, default_events, zen_width
from fleetprof.formats.perf_counts import Setup
from fleetprof.formats.perf_stat import OWN_METRICS, Parser, read_perf_stat
from fleetprof.model.readings import Metric, Note, Reading
from fleetprof.protocol.workloads import CollectorSpec
from fleetprof.spec import fields
from fleetprof.spec.model import CollectorOptions

_WALL_CYCLES = Metric("wall_cycle", "cycles", "delta")
_TOP_LEVEL_EVENT = re.compile(r"(?:\{[^}]*\}|/[^/]*/|[^,])+")


def _events(value: Any) -> Any:
    if isinstance(value, str):
        return [event.strip() for event in _TOP_LEVEL_EVENT.findall(value)]
    return value


class TscOptions(CollectorOptions):
    interval: Annotated[fields.Period, Field(ge=0.01)] = 1


class Options(TscOptions):
    events: Annotated[list[fields.Filled], BeforeValidator(_events), fields.ONE_OR_MORE] = []
    args: fields.Arguments = []


class PerfStat(PerfCollector):
    name = "perf-stat"
    options: ClassVar[type[CollectorOptions]] = Options
    metrics = tuple(DERIVED.values())
    live_file = "perf-stat.csv"
    live_records = Records()
    is_default = True
    _renamed: Metric | None = None  # what its one event is to be called

    def check(self, use: Use, host: Probe) -> Settings:
        perf, notes = find_perf(host)
        host_notes = notes.copy()  # what is lacking of events that the user named is a warning
        cpu = (host.facts.get(f"cpu_{key}", "") for key in ("vendor", "family", "model_number"))
        width, target = zen_width(*cpu), [] if use.app else ["-a"]
        has_siblings = host.facts.get("smt") not in ("off", "forceoff", "notsupported")
        has_core_slots = Setup(width, not target, has_siblings).has_core_slots
        events = use.options.events or default_events(host.pmu_events, bool(width), has_core_slots)
        if not has_core_slots and any("topdown-total-slots" in event for event in events):
            notes.append(
                "with SMT this CPU counts slots for whole cores, so an app has no top-down. "
                "Collect perf-stat on the host."
            )
        if events == list(SOFTWARE_EVENTS) and not use.options.events:
            notes.append("this CPU shows no hardware counters, so there is no IPC or top-down.")
        if host.thorough or events != list(SOFTWARE_EVENTS):
            events = self._usable(host, perf, target, events, notes)
        if not (use.app or use.is_named):  # counting each would slow all that switch often
            events = [event for event in events if event != "context-switches"]
        harnessed = use.harnessed and not (use.app and use.app.pool)
        found = {"perf": perf, "events": events, "target": target, "control": True, "notes": notes}
        found |= {"zen_width": width, "has_siblings": has_siblings}
        found["host_notes"] = host_notes if use.options.events else notes
        found["gives_way"] = bool(use.app) and not use.is_named
        return dict(use.options.model_dump(), **found, harnessed=harnessed)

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

    def describe(self, settings: Settings, render: base.Render) -> CollectorSpec:
        mode: Final = "in-parts" if settings.get("harnessed") else "continuous"
        tool, gives_way = self.perf_tool(settings, render), settings.get("gives_way", False)
        return {**tool, "mode": mode, "stdout": None, "gives_way": gives_way}

    def uses_counters(self, settings: Settings) -> bool:
        return any(map(needs_counter, settings["events"]))

    def _parser(self, recorded: Recorded) -> Parser:
        given = recorded.settings.get
        on_threads = not given("target")
        setup = Setup(given("zen_width"), on_threads, bool(given("has_siblings")), self._renamed)
        return Parser(setup, recorded.origin)

    def decoder(self, recorded: Recorded) -> Decoder:
        return self._parser(recorded).rows

    def read(self, recorded: Recorded) -> Reading:
        reading = read_perf_stat(recorded.folder / f"{self.name}.csv", self._parser(recorded))
        if not recorded.settings.get("args"):  # then nobody asked for them
            reading.notes = [one for one in reading.notes if Note.of(one).topic != OWN_METRICS]
        return reading


class Tsc(PerfStat):
    name = "tsc"
    options = TscOptions
    metrics = (_WALL_CYCLES,)
    live_file = "tsc.csv"
    live_records = Records(is_shared=True, is_steady=True, only=metrics)
    is_default = False
    _renamed = _WALL_CYCLES

    def check(self, use: Use, host: Probe) -> Settings:
        perf, notes = find_perf(host)
        if "msr/tsc" not in host.pmu_events:
            raise Unavailable("this CPU has no msr/tsc/ event, which only x86 offers.")
        # Counted on an app, the TSC would tick only while that runs, and once for each thread.
        target = ["-C", str(host.allowed_cpus[0])]
        events = self._usable(host, perf, target, ["msr/tsc/"], notes)
        found = {"perf": perf, "events": events, "target": target, "control": True, "notes": notes}
        return dict(use.options.model_dump(), **found, host_notes=notes)

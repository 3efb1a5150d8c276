"""Samples as they arrive: to the view, the power policy, the user's handlers and the sinks."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fleetprof import collectors
from fleetprof.collectors import Collector
from fleetprof.live.handlers import Chain, Handler
from fleetprof.live.merge import Merger
from fleetprof.live.samples import Sample, Stream
from fleetprof.live.sinks import Csv, JsonLines
from fleetprof.plan.hosts import watts_source
from fleetprof.protocol import HOST_UNIT
from fleetprof.protocol.events import Event
from fleetprof.protocol.replies import Live
from fleetprof.run.links.fleet import Fleet, Listener
from fleetprof.run.links.link import LinkEvent
from fleetprof.run.record import RunLog
from fleetprof.run.schedule.context import RunContext
from fleetprof.run.schedule.power import PowerControl
from fleetprof.spec.model import Cluster, Sink

# How often a host looks for a collector's next line, once that is due.
_EAGER_SECONDS = 0.05
_LAZY_SECONDS = 0.5
_GAUGES = {"cpu.busy": "cpu", "ipc": "ipc", "power": "watts"}


def check_sinks(cluster: Cluster) -> list[str]:
    problems = enumerate(map(_problem_with, cluster.sinks))
    return [f"{cluster.where(('sinks', index))}: {text}" for index, text in problems if text]


def _problem_with(sink: Sink) -> str | None:
    if sink.rabbitmq:
        try:
            from fleetprof.live.rabbitmq import problem_with
        except ImportError:
            return "the rabbitmq sink needs pika. Install fleetprof[rabbitmq]."
        return problem_with(sink.rabbitmq)
    path = sink.jsonl or sink.csv
    if path and (path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK)):
        return f"{path} cannot be written. Make its folder first."
    return None


def _handler_for(sink: Sink) -> tuple[str, Handler]:
    if sink.rabbitmq:
        from fleetprof.live.rabbitmq import RabbitMq

        return "rabbitmq", RabbitMq(sink.rabbitmq)
    if sink.jsonl:
        return "jsonl", JsonLines(sink.jsonl)
    assert sink.csv
    return "csv", Csv(sink.csv)


@dataclass
class _Live:
    """One workload, from its preparation to its end."""

    app: str | None
    streams: dict[str, Stream] = field(default_factory=dict)  # by collector
    gauges: set[str] = field(default_factory=set)  # those of the view that it has set
    pid: int | None = None
    start: float | None = None
    merger: Merger | None = None


class Streaming(Listener):
    def __init__(
        self, context: RunContext, fleet: Fleet, log: RunLog, handlers: Sequence[Handler]
    ) -> None:
        self._cluster, self._run = context.planner.cluster, context.planner.run
        self._handlers = handlers
        self._fleet, self._log, self._gauges = fleet, log, fleet.progress.gauges
        self._host_plans, self._clocks = dict(context.hosts), context.clocks
        self._units: dict[str, dict[str, _Live]] = {host: {} for host in context.hosts}
        self._chains: list[Chain] = []
        cap = self._cluster.power_cap
        self._power = cap and PowerControl(context, cap)
        self._watts_source = cap and watts_source(self._cluster, cap.source)
        self._dropped, self._blamed = 0, set[str]()
        self._is_consumed = bool(handlers or self._cluster.sinks)
        is_watched = _LAZY_SECONDS if fleet.view.wants_gauges else None
        self.pace = _EAGER_SECONDS if self._is_consumed or self._power else is_watched

    def __enter__(self) -> None:
        if self._is_consumed:
            run, named = self._run, map(_handler_for, self._cluster.sinks)
            sinks = [Chain([handler], run, f"the {name} sink") for name, handler in named]
            self._chains = [Chain([*self._handlers, *sinks], run), *sinks]

    def __exit__(self, *error: object) -> None:
        for host, units in self._units.items():
            for unit in units.values():
                self._emit(host, unit, is_over=True)
        for chain in self._chains:
            for problem in chain.close(0.1) if self._fleet.interrupts > 1 else chain.close():
                self._log.warn(problem)
        if self._dropped:
            self._log.warn(
                f"a slow link dropped {self._dropped:,} live samples. The stored data is whole."
            )

    def on_tick(self) -> None:
        if self._power:
            self._power.tick()

    def on_link(self, event: LinkEvent) -> None:
        self._dropped += event["e"] == "dropped"

    def on_live(self, host: str, live: Live) -> None:
        unit, name = self._units[host].get(live["unit"]), live["collector"]
        if not unit or not (stream := unit.streams.get(name)):
            return
        try:
            samples = list(stream.feed(live["text"], live["origin"], live["since"]))
        except Exception as error:  # it costs only these lines
            if name not in self._blamed:
                self._blamed.add(name)
                self._log.warn(
                    f"live samples were lost: {collectors.blame(stream.collector, error)}"
                )
            return
        for sample in samples:
            self._on_sample(host, unit, stream.collector, sample)

    def on_event(self, host: str, event: Event) -> None:
        if not self.pace or (units := self._units.get(host)) is None:
            return
        if event["e"] == "cap" and self._power:
            self._power.on_capped(host, event)
            gauges, caps = self._gauges.setdefault(host, {}), self._power.policy.caps
            gauges.pop("cap", None)
            gauges |= {"cap": caps[host]} if host in caps else {}
        elif event["e"] == "unit" and not event["about"]["role"]:
            units[event["unit"]] = _Live(event["about"]["app"])
        elif event["e"] == "recording" and (unit := units.get(event["unit"])):
            for choice, settings in self._host_plans[host].collectors:
                if (choice.app, name := choice.collector.name) == (unit.app, event["collector"]):
                    unit.streams.setdefault(name, Stream(choice.collector, settings, event["wall"]))
        elif event["e"] == "started" and (unit := units.get(event["unit"])):
            unit.pid, unit.start = event["pid"], event["at"]
            if unit.app and self._chains:
                unit.merger = _merger(unit, units.get(HOST_UNIT), unit.start)
                about = {"type": self._cluster.apps[unit.app].type}
                self._offer("start", host, unit, unit.start, about)
        elif event["e"] == "returned" and (unit := units.get(event["unit"])):
            unit.pid = event["pid"]
        elif event["e"] == "exited" and (unit := units.get(event["unit"])) and unit.merger:
            unit.merger.app_end = event["t"]
        elif event["e"] == "done" and (unit := units.pop(event["unit"], None)):
            self._emit(host, unit, is_over=True)
            for gauge in unit.gauges if unit.app else ():
                self._gauges[host].pop(gauge, None)

    def _on_sample(self, host: str, unit: _Live, collector: Collector, sample: Sample) -> None:
        name, records = collector.name, collector.live_records
        for metric, gauge in _GAUGES.items():
            if (value := sample.values.get(metric)) is not None:
                self._gauges.setdefault(host, {})[gauge] = value
                unit.gauges.add(gauge)
        if self._power and collector is self._watts_source:
            self._power.on_sample(host, sample.moved(self._clocks[host]["shift"]))
        if not self._chains or unit.start is None or sample.end <= unit.start:
            return
        if self._handlers:
            about = {"collector": name, "interval": round(sample.end - sample.start, 6)}
            self._offer("sample", host, unit, sample.end, about | {"values": dict(sample.values)})
        is_shared = unit.app is None and records and records.is_shared
        for one in self._units[host].values() if is_shared else [unit]:
            if one.merger and (one is unit or name not in one.streams):
                one.merger.add(name, sample)
                self._emit(host, one)

    def _emit(self, host: str, unit: _Live, is_over: bool = False) -> None:
        for merged in unit.merger.ready(is_over) if unit.merger else ():
            about = {"interval": round(merged.end - merged.start, 6)}
            self._offer("record", host, unit, merged.end, about | merged.values)

    def _offer(
        self, kind: str, host: str, unit: _Live, time: float, more: Mapping[str, object]
    ) -> None:
        about = {"kind": kind, "run": self._run, "host": host, "app": unit.app}
        when = round(time + self._clocks[host]["shift"], 6)  # on the controller's clock
        self._chains[0].offer(about | {"pid": unit.pid, "time": when, **more})


def _merger(app: _Live, whole_host: _Live | None, start: float) -> Merger | None:
    sources = {}
    for name, collector in collectors.installed().items():
        if records := collector.live_records:
            shared = whole_host.streams.get(name) if whole_host and records.is_shared else None
            if stream := app.streams.get(name, shared):
                sources[name] = records, stream.settings.get("interval", 1)
    usual = {name: source for name, source in sources.items() if not source[0].is_stand_in}
    return Merger(usual or sources, start) if sources else None

"""Samples as they arrive: to the view, the power policy, the user's handlers and the sinks."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fleetprof.live import rabbitmq
from fleetprof.live.handlers import Branch, Chain, Handler
from fleetprof.live.merge import SOURCES, Merger
from fleetprof.live.samples import Parser, Sample
from fleetprof.live.sinks import Csv, JsonLines
from fleetprof.plan.units import Planner
from fleetprof.protocol.events import Event
from fleetprof.protocol.layout import HOST_UNIT
from fleetprof.protocol.replies import Live
from fleetprof.run.links.fleet import Fleet, Listener
from fleetprof.run.links.link import LinkEvent
from fleetprof.run.record import RunLog
from fleetprof.run.schedule.context import Key, RunContext
from fleetprof.run.schedule.power import PowerControl
from fleetprof.spec.model import Cluster, Sink

# How often a host looks for a collector's next line, once that is due.
_EAGER_SECONDS = 0.05
_LAZY_SECONDS = 0.5
_GAUGES = {"cpu.busy": "cpu", "ipc": "ipc", "power": "watts"}


def check_sinks(cluster: Cluster) -> list[str]:
    problems = []
    for index, sink in enumerate(cluster.sinks):
        problem = sink.rabbitmq and rabbitmq.problem_with(sink.rabbitmq)
        if path := sink.jsonl or sink.csv:
            is_writable = not path.is_dir() and os.access(
                path if path.exists() else path.parent, os.W_OK
            )
            problem = None if is_writable else f"{path} cannot be written. Make its folder first."
        if problem:
            problems.append(f"{cluster.where(('sinks', index))}: {problem}")
    return problems


def _handler_for(sink: Sink) -> tuple[str, Handler]:
    if sink.rabbitmq:
        return "rabbitmq", rabbitmq.RabbitMq(sink.rabbitmq)
    if sink.jsonl:
        return "jsonl", JsonLines(sink.jsonl)
    assert sink.csv
    return "csv", Csv(sink.csv)


@dataclass
class _Live:
    """One unit, from its preparation to its end."""

    app: str | None
    parsers: dict[str, Parser]
    pid: int | None = None
    start: float | None = None
    merger: Merger | None = None


class Streaming(Listener):
    def __init__(
        self,
        context: RunContext,
        planner: Planner,
        fleet: Fleet,
        log: RunLog,
        handlers: Sequence[Handler],
    ) -> None:
        self._cluster, self._run, self._handlers = planner.cluster, planner.run, handlers
        self._fleet, self._log, self._gauges = fleet, log, fleet.progress.gauges
        self._host_plans, self._clocks = dict(context.hosts), context.clocks
        self._units: dict[Key, _Live] = {}
        self._merging: dict[str, dict[str, _Live]] = {host: {} for host in context.hosts}
        self._chains: list[Chain] = []
        self._power = self._cluster.power_cap and PowerControl(context, self._cluster.power_cap)
        self._dropped = 0
        self._is_consumed = bool(handlers or self._cluster.sinks)
        is_watched = _LAZY_SECONDS if fleet.view.wants_gauges else None
        self.pace = _EAGER_SECONDS if self._is_consumed or self._power else is_watched

    def __enter__(self) -> None:
        if self._is_consumed:
            run = self._run
            named = map(_handler_for, self._cluster.sinks)
            sinks = [Chain([handler], run, f"the {name} sink") for name, handler in named]
            self._chains = [Chain([*self._handlers, *map(Branch, sinks)], run), *sinks]

    def __exit__(self, *error: object) -> None:
        for host, units in self._merging.items():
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
        unit = self._units.get((host, live["unit"]))
        if unit and (parser := unit.parsers.get(live["collector"])):
            for sample in parser.feed(live["text"], live["origin"], live["since"]):
                self._on_sample(host, unit, live["collector"], sample)

    def on_event(self, host: str, event: Event) -> None:
        if not self.pace:
            return
        if event["e"] == "cap" and self._power:
            self._power.on_capped(host, event)
            gauges = self._gauges.setdefault(host, {})
            gauges.pop("cap", None)
            gauges |= {"cap": self._power.caps[host]} if host in self._power.caps else {}
        elif event["e"] == "unit" and not event["about"]["role"]:
            self._units[host, event["unit"]] = _Live(event["about"]["app"], {})
        elif event["e"] == "recording" and (unit := self._units.get((host, event["unit"]))):
            if (name := event["collector"]) not in unit.parsers:
                unit.parsers[name] = Parser(name, event["wall"])
        elif event["e"] == "started" and (unit := self._units.get((host, event["unit"]))):
            unit.pid, unit.start = event["pid"], event["at"]
            if unit.app and self._chains:
                unit.merger = self._merger(host, unit, event["at"])
                self._merging[host][event["unit"]] = unit
                about = {"type": self._cluster.apps[unit.app].type}
                self._offer("start", host, unit, event["at"], about)
        elif event["e"] == "exited" and (unit := self._units.get((host, event["unit"]))):
            if unit.merger:
                unit.merger.app_end = event["t"]
        elif event["e"] == "done" and (unit := self._units.pop((host, event["unit"]), None)):
            self._emit(host, unit, is_over=True)
            self._merging[host].pop(event["unit"], None)
            if "perf-stat" in unit.parsers:
                self._gauges.get(host, {}).pop("ipc", None)

    def _merger(self, host: str, unit: _Live, start: float) -> Merger | None:
        planned = {
            (choice.app, choice.collector.name): settings.get("interval", 1)
            for choice, settings in self._host_plans[host].collectors
        }
        intervals = {name: planned.get((unit.app, name), 1) for name in unit.parsers}
        whole_host = self._units.get((host, HOST_UNIT))
        if whole_host and "tsc" in whole_host.parsers:
            intervals.setdefault("tsc", planned[None, "tsc"])
        # An app with none of the usual sources still has its CPU and memory to tell.
        names = [name for name in SOURCES if name in intervals] or {"system"} & intervals.keys()
        return Merger({name: intervals[name] for name in names}, start) if names else None

    def _on_sample(self, host: str, unit: _Live, collector: str, sample: Sample) -> None:
        for metric, gauge in _GAUGES.items():
            if (value := sample.values.get(metric)) is not None:
                self._gauges.setdefault(host, {})[gauge] = value
        if self._power and collector == self._power.source:
            self._power.on_sample(host, sample.moved(self._shift(host)))
        if not self._chains or unit.start is None or sample.end <= unit.start:
            return
        if self._handlers:
            about = {"collector": collector, "interval": round(sample.end - sample.start, 6)}
            self._offer("sample", host, unit, sample.end, about | {"values": dict(sample.values)})
        is_shared = unit.app is None and collector == "tsc"
        for one in self._merging[host].values() if is_shared else [unit]:
            if one.merger and (one is unit or collector not in one.parsers):
                one.merger.add(collector, sample)
                self._emit(host, one)

    def _emit(self, host: str, unit: _Live, is_over: bool = False) -> None:
        for merged in unit.merger.ready(is_over) if unit.merger else ():
            about = {"interval": round(merged.end - merged.start, 6)}
            self._offer("record", host, unit, merged.end, about | merged.values)

    def _offer(
        self, kind: str, host: str, unit: _Live, time: float, more: Mapping[str, object]
    ) -> None:
        about = {"kind": kind, "run": self._run, "host": host, "app": unit.app}
        when = round(time + self._shift(host), 6)
        self._chains[0].offer(about | {"pid": unit.pid, "time": when, **more})

    def _shift(self, host: str) -> float:
        """From the host's monotonic clock, on which sources are merged, to the controller's."""
        return self._clocks[host]["shift"]

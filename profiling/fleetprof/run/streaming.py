"""Samples as they arrive: to the view, the power policy, the user's handlers and the sinks."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from fleetprof.live import rabbitmq
from fleetprof.live.handlers import Branch, Chain, Handler
from fleetprof.live.merge import SOURCES, Merger
from fleetprof.live.samples import Parser, Sample
from fleetprof.live.sinks import Csv, JsonLines
from fleetprof.protocol.layout import HOST_UNIT
from fleetprof.run.apps import Key, Stage
from fleetprof.run.lane import Lane
from fleetprof.run.links.session import Message
from fleetprof.run.power import PowerControl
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


class Streaming:
    def __init__(self, stage: Stage, handlers: Sequence[Handler]) -> None:
        self._stage, self._handlers, self._cluster = stage, handlers, stage.planner.cluster
        self._outfits = dict(stage.host_plans)
        self._units: dict[Key, _Live] = {}
        self._merging: dict[str, dict[str, _Live]] = {host: {} for host in stage.host_plans}
        self._chains: list[Chain] = []
        self._power = self._cluster.power_cap and PowerControl(stage, self._cluster.power_cap)
        self._dropped = 0
        self._is_consumed = bool(handlers or self._cluster.sinks)
        is_watched = _LAZY_SECONDS if stage.fleet.view.wants_gauges else None
        self.pace = _EAGER_SECONDS if self._is_consumed or self._power else is_watched
        if self.pace:
            stage.fleet.listeners.append(self._on_news)
        if self._power:
            stage.fleet.tickers.append(self._power.tick)

    def __enter__(self) -> None:
        if self._is_consumed:
            run = self._stage.planner.run
            named = map(_handler_for, self._cluster.sinks)
            sinks = [Chain([handler], run, f"the {name} sink") for name, handler in named]
            self._chains = [Chain([*self._handlers, *map(Branch, sinks)], run), *sinks]

    def __exit__(self, *error: object) -> None:
        for host, units in self._merging.items():
            for unit in units.values():
                self._emit(host, unit, is_over=True)
        for chain in self._chains:
            for problem in chain.close(0.1) if self._stage.fleet.interrupts > 1 else chain.close():
                self._stage.recorder.warn(problem)
        if self._dropped:
            self._stage.recorder.warn(
                f"a slow link dropped {self._dropped:,} live samples. The stored data is whole."
            )

    def _on_news(self, lane: Lane, message: Message) -> None:
        host = lane.name
        if message["news"] == "event":
            self._on_event(host, message)
        elif message["news"] == "live" and "dropped" in message:
            self._dropped += 1
        elif message["news"] == "live" and (unit := self._units.get((host, message["unit"]))):
            collector, since = message["live"], message.get("since")
            if parser := unit.parsers.get(collector):
                for sample in parser.feed(message["text"], message.get("origin", 0), since):
                    self._on_sample(host, unit, collector, sample)

    def _on_event(self, host: str, event: Message) -> None:
        kind, id = event["e"], event.get("unit", "")
        if self._power:
            self._power.on_event(host, event)
        if kind == "unit" and "role" not in event:
            self._units[host, id] = _Live(event.get("app"), {})
        if not (unit := self._units.get((host, id))):
            return
        if kind == "recording":
            if (name := event["collector"]) not in unit.parsers:
                unit.parsers[name] = Parser(name, event.get("wall", 0))
        elif kind == "started":
            unit.pid, unit.start = event.get("pid"), event["at"]
            if unit.app and self._chains:
                unit.merger = self._merger(host, unit, event["at"])
                self._merging[host][id] = unit
                about = {"type": self._cluster.apps[unit.app].type}
                self._offer("start", host, unit, event["at"], about)
        elif kind == "exited" and unit.merger:
            unit.merger.app_end = event["t"]
        elif kind == "done":
            self._emit(host, unit, is_over=True)
            self._merging[host].pop(id, None)
            del self._units[host, id]
            if "perf-stat" in unit.parsers:
                self._stage.fleet.progress.gauges.get(host, {}).pop("ipc", None)

    def _merger(self, host: str, unit: _Live, start: float) -> Merger | None:
        planned = {
            (choice.app, choice.collector.name): settings.get("interval", 1)
            for choice, settings in self._outfits[host].collectors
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
                self._stage.fleet.progress.gauges.setdefault(host, {})[gauge] = value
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

    def _offer(self, kind: str, host: str, unit: _Live, time: float, more: Message) -> None:
        about = {"kind": kind, "run": self._stage.planner.run, "host": host, "app": unit.app}
        when = round(time + self._shift(host), 6)
        self._chains[0].offer(about | {"pid": unit.pid, "time": when} | more)

    def _shift(self, host: str) -> float:
        """From the host's monotonic clock, on which sources are merged, to the controller's."""
        sync = self._stage.fleet.lanes[host].sync
        return sync.shift if sync else 0.0

"""One app's state in one round, over all its hosts."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from fleetprof.plan.hosts import HostPlan
from fleetprof.plan.request import Round, is_background
from fleetprof.plan.units import Placement, Planner, Spec
from fleetprof.run.fleet import Fleet
from fleetprof.run.links.session import Message
from fleetprof.run.record import Recorder

Key = tuple[str, str]  # host, unit
_STAGES = ("armed", "started", "ready", "measuring", "exited", "done")


@dataclass
class Stage:
    """What every app of a run works with."""

    fleet: Fleet
    planner: Planner
    recorder: Recorder
    host_plans: dict[str, HostPlan]  # of the hosts that still take part
    dvms: dict[str, str]  # each app's DVM, as a URI

    def command(self, host: str, op: str, **fields: Any) -> None:
        if host in self.host_plans:
            self.fleet.lanes[host].command(op, **fields)

    def prepare(self, host: str, spec: Spec) -> None:
        self.command(host, "prepare", unit=spec, once=spec["id"])

    def to_units(self, keys: Iterable[Key], op: str, **fields: Any) -> None:
        for host, units in by_host(keys).items():
            self.command(host, op, units=units, **fields)


def by_host(keys: Iterable[Key]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for host, unit in keys:
        grouped.setdefault(host, []).append(unit)
    return grouped


class Units:
    """Some units, and which of them have yet to reach each stage."""

    def __init__(self, stage: Stage) -> None:
        self.stage = stage
        self.awaited: dict[str, set[Key]] = {name: set() for name in _STAGES}
        self.failure: str | None = None
        self.any_exited = False

    def add(self, host: str, spec: Spec) -> None:
        for keys in self.awaited.values():
            keys.add((host, spec["id"]))
        self.stage.prepare(host, spec)

    def all(self, reached: str) -> bool:
        return not self.awaited[reached]

    def on_event(self, host: str, event: Message) -> None:
        kind, key = event["e"], (host, event.get("unit", ""))
        if kind not in self.awaited or key not in self.awaited["done"]:
            return
        is_end = kind in ("exited", "done")
        for name in _STAGES[: _STAGES.index(kind) + 1] if is_end else [kind]:
            self.awaited[name].discard(key)
        self.any_exited = self.any_exited or is_end
        if is_end and event["status"] in ("failed", "timeout"):
            self.failure = self.failure or f"{key[1]} failed on {host}"

    def on_gone(self, host: str) -> None:
        for keys in self.awaited.values():
            keys -= {key for key in keys if key[0] == host}

    def stop(self, status: str, reason: str) -> None:
        self.stage.to_units(self.awaited["done"], "stop", status=status, reason=reason)


class AppRun(Units):
    """A command, a service or an attached daemon: one unit on each of its hosts."""

    def __init__(self, stage: Stage, name: str, round: Round) -> None:
        super().__init__(stage)
        self.name, self.round = name, round
        self.app = stage.planner.cluster.apps[name]
        self.is_background = is_background(self.app)
        self.is_prepared = self.is_released = self.is_measured = False

    @property
    def hosts(self) -> list[str]:
        return [host for host in self.app.hosts if host in self.stage.host_plans]

    def place(self, host: str, **how: Any) -> Placement:
        return Placement(self.name, self.stage.host_plans[host], self.round, **how)

    def prepare(self) -> None:
        for host in self.hosts:
            self.add(host, self.stage.planner.unit(self.place(host)))

    def on_release(self) -> None:
        """Its gates have been told when to open."""

    def has_ended(self) -> bool:
        return self.is_released and self.all("exited")

    def lets_others_start(self) -> bool:
        reached = "ready" if self.app.ready else "started" if self.app.attach else "done"
        return self.is_released and self.all(reached)

"""What the parts of the scheduler share: the plan, hosts, time, things to do, and awaited work."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar, get_args

from fleetprof.plan.hosts import HostPlan
from fleetprof.plan.units import Planner
from fleetprof.protocol.causes import Reason, Status
from fleetprof.protocol.commands import Command, Expect, Finish
from fleetprof.protocol.events import Over, Reached, Started
from fleetprof.protocol.workloads import LaunchedSpec, WorkloadSpec
from fleetprof.spec.model import App
from fleetprof.store.entries import Clock, RunEntry

T = TypeVar("T")
Key = tuple[str, str]  # host, unit
# A sequence of steps is a generator, which yields each condition that it has to wait for.
Steps = Generator[Callable[[], object], None, T]
Milestone = Literal["armed", "started", "ready", "measuring", "exited", "done"]
Step = Reached | Started | Over  # the events that tell of one
_MILESTONES: tuple[Milestone, ...] = get_args(Milestone)


def unless(is_called_off: Callable[[], object], steps: Steps[None]) -> Steps[None]:
    """Take these steps, but none after a wait during which they are called off."""
    for is_met in steps:
        yield lambda: is_called_off() or is_met()  # noqa: B023 (not asked once we go on)
        if is_called_off():
            return


class Send(NamedTuple):
    host: str
    command: Command


class Record(NamedTuple):
    entry: RunEntry


class Say(NamedTuple):
    text: str


Action = Send | Record | Say


class Verdict(NamedTuple):
    """The status with which to stop what still runs, and why."""

    status: Status
    reason: Reason

    def finishing(self, wait: float | None, hurry: bool = False) -> Finish:
        return Finish(op="finish", status=self.status, reason=self.reason, wait=wait, hurry=hurry)


OVER = Verdict("ok", {"cause": "over"})


@dataclass
class RunContext:
    planner: Planner
    hosts: dict[str, HostPlan]  # those that still take part
    now: Callable[[], float]
    clocks: dict[str, Clock] = field(default_factory=dict)
    dvm_uris: dict[str, str] = field(default_factory=dict)  # by app
    actions: list[Action] = field(default_factory=list)

    def send(self, host: str, command: Command) -> None:
        if host in self.hosts:
            self.actions.append(Send(host, command))

    def record(self, entry: RunEntry) -> None:
        self.actions.append(Record(entry))

    def expect(self, host: str, job: str, ranks: dict[str, LaunchedSpec], adopt: bool) -> None:
        """With no ranks, the launcher is only to show that it reaches the host."""
        self.send(host, Expect(op="expect", job=job, ranks=ranks, adopt=adopt, hello=not ranks))

    def stop(self, keys: Iterable[Key], verdict: Verdict) -> None:
        status, reason = verdict
        for host, units in by_host(keys).items():
            self.send(host, {"op": "stop", "units": units, "status": status, "reason": reason})


def by_host(keys: Iterable[Key]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for host, unit in sorted(keys):
        grouped.setdefault(host, []).append(unit)
    return grouped


class Workloads:
    """Some workloads, and which of them have yet to reach each milestone."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self.awaited = {milestone: set[Key]() for milestone in _MILESTONES}
        self.failure: Reason | None = None
        self.any_exited = False

    def add(self, host: str, spec: WorkloadSpec) -> None:
        for keys in self.awaited.values():
            keys.add((host, spec["id"]))
        self._context.send(host, {"op": "prepare", "workload": spec})

    def have(self, milestone: Milestone) -> bool:
        return not self.awaited[milestone]

    def on_step(self, host: str, event: Step) -> None:
        key = host, event["unit"]
        if key not in self.awaited["done"]:
            return
        self.awaited[event["e"]].discard(key)
        if event["e"] == "exited" or event["e"] == "done":
            for earlier in _MILESTONES[:-1]:
                self.awaited[earlier].discard(key)
            self.any_exited = True
            if event["status"] in ("failed", "timeout") and not self.failure:
                self.failure = {"cause": "unit-failed", "name": event["unit"], "host": host}

    def on_gone(self, host: str) -> None:
        for keys in self.awaited.values():
            keys -= {key for key in keys if key[0] == host}

    def stop(self, verdict: Verdict) -> None:
        self._context.stop(self.awaited["done"], verdict)


@dataclass
class AppRun:
    """An app that has been prepared."""

    app: App
    work: Workloads  # one on each host, an MPI job, or a pool of tasks
    is_released: bool = False
    is_measured: bool = False

    def has_ended(self) -> bool:
        return self.is_released and self.work.have("exited")

    def lets_others_start(self) -> bool:
        app = self.app
        reached: Milestone = "ready" if app.is_service else "started" if app.attach else "done"
        return self.is_released and self.work.have(reached)

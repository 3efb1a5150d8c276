"""One app's state in one round, over all its hosts."""

from dataclasses import dataclass
from typing import Literal, Protocol, get_args

from fleetprof.protocol.causes import Reason
from fleetprof.protocol.events import Over, Reached, Started
from fleetprof.protocol.workloads import WorkloadSpec
from fleetprof.run.schedule.context import Key, RunContext, Verdict
from fleetprof.spec.model import App

Milestone = Literal["armed", "started", "ready", "measuring", "exited", "done"]
Step = Reached | Started | Over  # the events that tell of one
_MILESTONES: tuple[Milestone, ...] = get_args(Milestone)


class Work(Protocol):
    """What an app runs: a workload on each host, an MPI job, or a pool of tasks."""

    failure: Reason | None
    any_exited: bool
    awaited: dict[Milestone, set[Key]]

    def have(self, milestone: Milestone) -> bool: ...

    def on_step(self, host: str, event: Step) -> None: ...

    def on_gone(self, host: str) -> None: ...

    def stop(self, verdict: Verdict) -> None: ...


def none_awaited() -> dict[Milestone, set[Key]]:
    return {milestone: set() for milestone in _MILESTONES}


class Workloads:
    """Some workloads, and which of them have yet to reach each milestone."""

    def __init__(self, context: RunContext) -> None:
        self._context = context
        self.awaited = none_awaited()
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
    work: Work
    is_released: bool = False
    is_measured: bool = False

    def has_ended(self) -> bool:
        return self.is_released and self.work.have("exited")

    def lets_others_start(self) -> bool:
        reached: Milestone = "ready" if self.app.ready else "started" if self.app.attach else "done"
        return self.is_released and self.work.have(reached)

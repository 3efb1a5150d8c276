"""What the parts of the scheduler share: who takes part, the time, and the list of things to do."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from fleetprof.plan.hosts import HostPlan
from fleetprof.protocol.causes import Reason, Status
from fleetprof.protocol.commands import Command
from fleetprof.store.entries import Clock, RunEntry

T = TypeVar("T")
Key = tuple[str, str]  # host, unit
# A sequence of steps is a generator, which yields each condition that it has to wait for.
Steps = Generator[Callable[[], object], None, T]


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


OVER = Verdict("ok", {"cause": "over"})


@dataclass
class RunContext:
    hosts: dict[str, HostPlan]  # those that still take part
    now: Callable[[], float]
    clocks: dict[str, Clock] = field(default_factory=dict)
    actions: list[Action] = field(default_factory=list)

    def send(self, host: str, command: Command) -> None:
        if host in self.hosts:
            self.actions.append(Send(host, command))

    def record(self, entry: RunEntry) -> None:
        self.actions.append(Record(entry))

    def stop(self, keys: Iterable[Key], verdict: Verdict) -> None:
        status, reason = verdict
        for host, units in by_host(keys).items():
            self.send(host, {"op": "stop", "units": units, "status": status, "reason": reason})


def by_host(keys: Iterable[Key]) -> dict[str, list[str]]:
    grouped: dict[str, list[str]] = {}
    for host, unit in sorted(keys):
        grouped.setdefault(host, []).append(unit)
    return grouped

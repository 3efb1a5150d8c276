"""The parts in which accounts are compared, and the usual account that each is compared with."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import cached_property
from statistics import median
from typing import Literal, NamedTuple, TypeVar

from fleetprof.analysis.account import running
from fleetprof.analysis.account.entries import Account, Entry, is_vague
from fleetprof.model.wall_profiles import short_target
from fleetprof.model.wall_time import TimeCause

_Key = TypeVar("_Key", bound=Hashable)
_MOST_PROFILES = 16  # of the usual accounts, whose functions are looked through


class Part(NamedTuple):
    """Entries that are judged together."""

    # A `vague` or `idle` wait may last just as long as the run does, whatever holds that up.
    kind: Literal["running", "queued", "blocked", "vague", "idle", "child"]
    cause: TimeCause


class Usual:
    """The median of some accounts, each figure worked out once."""

    def __init__(self, accounts: Sequence[Account]) -> None:
        self.accounts = accounts
        self.length = median(one.length for one in accounts) if accounts else 0.0
        self.parts = _medians([one.sums(part_of) for one in accounts])

    @cached_property
    def active(self) -> float:
        return median(sum(one.active.values()) for one in self.accounts) if self.accounts else 0.0

    @cached_property
    def details(self) -> dict[tuple[object, ...], float]:
        return _medians([one.sums(detail_of) for one in self.accounts])

    @cached_property
    def processes(self) -> dict[str, float]:
        return _medians([one.sums(running_process) for one in self.accounts])

    @cached_property
    def functions(self) -> dict[str, float]:
        return _medians(list(map(running.by_function, self.accounts[:_MOST_PROFILES])))

    def of(self, measure: Callable[[Account], float]) -> float:
        return median(map(measure, self.accounts[:_MOST_PROFILES])) if self.accounts else 0.0


def part_of(entry: Entry) -> Part | None:
    activity = entry.activity
    if entry.is_passive:
        return Part("child", "child") if activity.cause == "child" else None
    if activity.is_idle and activity.cause == "peer" and not activity.peer:
        return None  # a listener holds nobody up
    if entry.is_idle or is_vague(activity):
        return Part("idle" if entry.is_idle else "vague", activity.cause)
    return Part(activity.state, activity.cause)


def detail_of(entry: Entry) -> tuple[object, ...] | None:
    part = part_of(entry)
    # Of a runtime's many idle threads, only one pool's are meant.
    who = (entry.process, entry.thread) if entry.is_idle else entry.process
    return part and (part, who, short_target(entry.activity), entry.function)


def running_process(entry: Entry) -> str | None:
    return entry.process if entry.activity.state == "running" else None


def _medians(sums: Sequence[Mapping[_Key, float]]) -> dict[_Key, float]:
    found: dict[_Key, list[float]] = {}
    for one in sums:
        for key, seconds in one.items():
            found.setdefault(key, []).append(seconds)
    return {
        key: median(some + [0.0] * (len(sums) - len(some)))
        for key, some in found.items()
        if 2 * len(some) >= len(sums)
    }

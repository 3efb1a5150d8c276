"""How a pool's tasks went through their slots, from the times stamped on each."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush, nlargest
from itertools import accumulate
from operator import attrgetter
from statistics import median
from typing import NamedTuple

from fleetprof.model.profiles import Span
from fleetprof.model.readings import Series
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import grouped

# Each stage runs from one event to another.
STAGES = {
    "queued": ("queued", "scheduled"),
    "sent to its host": ("scheduled", "launched"),
    "launch latency": ("launched", "exec_start"),
    "running": ("exec_start", "exec_stop"),
    "teardown": ("exec_stop", "done"),
}


def held(attempt: Execution) -> Span:
    """When it had a slot. On a lost host, that is until it was last heard of."""
    start = attempt.stages.launched or 0.0
    return start, max(start, attempt.stages.done or attempt.end or attempt.start or start)


class HostUse(NamedTuple):
    host: str
    slots: int | None
    attempts: int
    failed: int
    use: float | None  # the share of its slots' time that tasks held, 0 to 1


@dataclass(frozen=True)
class Pool:
    """One pass over an app's tasks. A repeated run has one for each round."""

    app: str
    round: str | None
    slots: dict[str, int]
    attempts: list[Execution]  # in the order in which they were scheduled

    def outcomes(self) -> dict[str, int]:
        """How many tasks ended in each way, by their last attempts."""
        return Counter({attempt.task: attempt.status for attempt in self.attempts}.values())

    @cached_property
    def span(self) -> Span:
        """From the first launch to the last end."""
        return min(held(a)[0] for a in self.attempts), max(held(a)[1] for a in self.attempts)

    def spread(self, stage: str) -> tuple[float, float, float] | None:
        """The median, the 95th percentile and the worst."""
        edges = map(attrgetter(*STAGES[stage]), (one.stages for one in self.attempts))
        if not (seconds := sorted(end - start for start, end in edges if start and end)):
            return None
        return median(seconds), seconds[math.ceil(0.95 * len(seconds)) - 1], seconds[-1]

    def slowest(self, count: int = 10) -> list[Execution]:
        ran = (attempt for attempt in self.attempts if attempt.seconds is not None)
        return nlargest(count, ran, key=lambda attempt: attempt.seconds or 0.0)

    @cached_property
    def by_host(self) -> dict[str, list[Execution]]:
        """The attempts on each host, the earliest first."""
        hosts = grouped(sorted(self.attempts, key=held), lambda attempt: attempt.host)
        return {host: hosts[host] for host in [*self.slots, *hosts]}

    def slot_use(self) -> list[HostUse]:
        start, end = self.span
        uses = []
        for host, attempts in self.by_host.items():
            slots = self.slots.get(host)
            taken = sum(last - first for first, last in map(held, attempts))
            use = taken / (slots * (end - start)) if slots and end > start else None
            failed = sum(attempt.status != "ok" for attempt in attempts)
            uses.append(HostUse(host, slots, len(attempts), failed, use))
        return uses


def pools_of(run: StoredRun) -> list[Pool]:
    slots: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for event in run.events:
        if event.name == "pool":
            slots[event.app or ""][event.host or ""] = event.detail["slots"]
    tasks = [one for one in run.executions if one.stages.launched]
    tasks.sort(key=lambda task: task.stages.scheduled or 0.0)
    listed = grouped(tasks, lambda task: (task.app or "", task.round))
    pools = [Pool(app, round_id, slots[app], some) for (app, round_id), some in listed.items()]
    apps = [pool.app for pool in pools]
    return sorted(pools, key=lambda pool: apps.index(pool.app))


def slots_in_use(attempts: Iterable[Execution], span: Span, intervals: int = 200) -> Series:
    """The mean number of slots that the attempts held, in equal intervals of the span."""
    first, width = span[0], (span[1] - span[0]) / intervals
    # A launch raises the level for the rest of its interval and all later ones; an end lowers it.
    steps = [0.0] * (intervals + 2)
    for attempt in attempts:
        for time, sign in zip(held(attempt), (1, -1), strict=True):
            index, part = divmod((time - first) / width, 1)
            steps[int(index)] += sign * (1 - part)
            steps[int(index) + 1] += sign * part
    times = [first + width * (n + 1) for n in range(intervals)]
    levels = [abs(round(level, 4)) for level in accumulate(steps[:intervals])]
    return Series("slots in use", "", "gauge", times, list(levels), first)


def finished(attempts: Iterable[Execution]) -> Series:
    """How many tasks had ended for good, over time."""
    last = {attempt.task: attempt for attempt in attempts}.values()
    ends = sorted(filter(None, (attempt.stages.done for attempt in last)))
    # A value covers the interval before its time, so the full count needs a point of its own.
    times = ends + ends[-1:]
    return Series("tasks finished", "", "gauge", times, list(range(len(times))))


def lanes(spans: Iterable[Span]) -> list[int]:
    """For spans in order of their starts, the lowest lane that is free for each."""
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    taken = []
    for start, end in spans:
        while busy and busy[0][0] <= start:
            heappush(free, heappop(busy)[1])
        taken.append(heappop(free) if free else len(busy))
        heappush(busy, (end, taken[-1]))
    return taken

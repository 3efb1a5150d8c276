"""How a pool's tasks went through their slots, from the stamped events."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush, nlargest
from itertools import accumulate

from fleetprof.model.run import StoredRun
from fleetprof.model.series import Series
from fleetprof.store import tasks

EVENTS = {f"task.{name}": name for name in tasks.STAGES}
# Each stage runs from one event to another.
STAGES = {
    "queued": ("queued", "scheduled"),
    "sent to its host": ("scheduled", "launched"),
    "launch latency": ("launched", "exec_start"),
    "running": ("exec_start", "exec_stop"),
    "teardown": ("exec_stop", "done"),
}


@dataclass(slots=True)
class Attempt:
    """One try at a task."""

    task: str
    host: str | None = None
    status: str | None = None  # None: it never reached a host
    exit: int | None = None
    # The time of each event. Fields, since a dict for each of 100,000 tasks weighs 40 MB.
    queued: float | None = None
    scheduled: float | None = None
    launched: float | None = None
    setup: float | None = None
    exec_start: float | None = None
    exec_stop: float | None = None
    done: float | None = None

    def seconds(self, stage: str) -> float | None:
        first, last = STAGES[stage]
        start: float | None = getattr(self, first)
        end: float | None = getattr(self, last)
        return None if start is None or end is None else end - start

    @property
    def held(self) -> tuple[float, float] | None:
        """When it had a slot. On a lost host, that is until it was last heard of."""
        start = self.launched or self.exec_start
        if start is None:
            return None
        return start, max(start, self.done or self.exec_stop or self.exec_start or start)


@dataclass(frozen=True, slots=True)
class Spread:
    median: float
    p95: float
    worst: float


@dataclass(frozen=True, slots=True)
class HostUse:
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
    attempts: list[Attempt]  # in the order in which they were first seen

    def outcomes(self) -> dict[str, int]:
        """How many tasks ended in each way, by their last attempts."""
        counts: defaultdict[str, int] = defaultdict(int)
        for attempt in {attempt.task: attempt for attempt in self.attempts}.values():
            counts[attempt.status or "unfinished"] += 1
        return dict(counts)

    @cached_property
    def span(self) -> tuple[float, float] | None:
        """From the first launch to the last end."""
        held = [span for attempt in self.attempts if (span := attempt.held)]
        return (min(start for start, _ in held), max(end for _, end in held)) if held else None

    def spread(self, stage: str) -> Spread | None:
        seconds = sorted(s for a in self.attempts if (s := a.seconds(stage)) is not None)
        if not seconds:
            return None
        count = len(seconds)
        median = (seconds[(count - 1) // 2] + seconds[count // 2]) / 2
        return Spread(median, seconds[math.ceil(0.95 * count) - 1], seconds[-1])

    def slowest(self, count: int = 10) -> list[Attempt]:
        ran = (attempt for attempt in self.attempts if attempt.seconds("running") is not None)
        return nlargest(count, ran, key=lambda attempt: attempt.seconds("running") or 0.0)

    @cached_property
    def by_host(self) -> dict[str, list[Attempt]]:
        """The attempts that got a slot on each host, the earliest first."""
        hosts: dict[str, list[Attempt]] = {host: [] for host in self.slots}
        for attempt in self.attempts:
            if attempt.host is not None and attempt.held:
                hosts.setdefault(attempt.host, []).append(attempt)
        return {host: sorted(on, key=lambda a: a.held or ()) for host, on in hosts.items()}

    def slot_use(self) -> list[HostUse]:
        start, end = self.span or (0.0, 0.0)
        uses = []
        for host, attempts in self.by_host.items():
            slots = self.slots.get(host)
            held = sum(span[1] - span[0] for attempt in attempts if (span := attempt.held))
            use = held / (slots * (end - start)) if slots and end > start else None
            failed = sum(attempt.status != "ok" for attempt in attempts)
            uses.append(HostUse(host, slots, len(attempts), failed, use))
        return uses


def pools_of(run: StoredRun) -> list[Pool]:
    slots: defaultdict[str, dict[str, int]] = defaultdict(dict)
    attempts: dict[tuple[str, str | None], dict[tuple[str, object], Attempt]] = defaultdict(dict)
    rounds = sorted((w for w in run.windows if w.is_round), key=lambda w: w.start, reverse=True)
    for event in run.events:
        if event.app is None:
            continue
        if event.name == "pool" and event.host is not None:
            slots[event.app][event.host] = event.detail["slots"]
        elif event.name in EVENTS:
            # Tasks are queued before their round begins, so a round reaches back to the last one.
            round_id = rounds[0].id if rounds else None
            for window in rounds:
                if window.end < event.time:
                    break
                round_id = window.id
            known, task = attempts[event.app, round_id], str(event.detail["task"])
            key = task, event.detail.get("attempt", 1)
            attempt = known.get(key) or known.setdefault(key, Attempt(task))
            setattr(attempt, EVENTS[event.name], event.time)
            attempt.host = event.host or attempt.host
    for unit in run.executions:
        if unit.app is None or unit.task is None or not attempts:
            continue
        ended = attempts.get((unit.app, unit.round), {}).get((unit.task, unit.attempt))
        # Of a task's ranks, one that went wrong speaks for it.
        if ended is not None and ended.status in (None, "ok"):
            ended.status, ended.exit = unit.status, unit.exit
    listed = defaultdict(list, {key: list(known.values()) for key, known in attempts.items()})
    stamped = (unit for unit in run.executions if isinstance(unit, tasks.Task))
    for one in sorted(stamped, key=lambda unit: unit.times()[1] or 0.0):
        listed[one.app or "", one.round].append(
            Attempt(one.task or "", one.host, one.status, one.exit, *one.times())
        )
    pools = [Pool(app, round_id, slots[app], some) for (app, round_id), some in listed.items()]
    apps = [pool.app for pool in pools]
    return sorted(pools, key=lambda pool: apps.index(pool.app))


def slots_in_use(
    attempts: Iterable[Attempt], span: tuple[float, float], intervals: int = 200
) -> Series:
    """The mean number of slots that the attempts held, in equal intervals of the span."""
    first, width = span[0], (span[1] - span[0]) / intervals
    # A launch raises the level for the rest of its interval and all later ones; an end lowers it.
    steps = [0.0] * (intervals + 2)
    for attempt in attempts:
        for time, sign in zip(attempt.held or (), (1, -1), strict=False):
            index, part = divmod((time - first) / width, 1)
            steps[int(index)] += sign * (1 - part)
            steps[int(index) + 1] += sign * part
    times = [first + width * (n + 1) for n in range(intervals)]
    levels = [abs(round(level, 4)) for level in accumulate(steps[:intervals])]
    return Series("slots in use", "", "gauge", times, list(levels), first)


def finished(attempts: Iterable[Attempt]) -> Series:
    """How many tasks had ended for good, over time."""
    last = {attempt.task: attempt for attempt in attempts}.values()
    ends = sorted(attempt.done for attempt in last if attempt.done is not None)
    # A value covers the interval before its time, so the full count needs a point of its own.
    times = ends + ends[-1:]
    return Series("tasks finished", "", "gauge", times, list(range(len(times))))


def lanes(attempts: Sequence[Attempt]) -> list[int]:
    """The lowest free slot for each of one host's attempts, which come earliest first."""
    busy: list[tuple[float, int]] = []
    free: list[int] = []
    taken = []
    for attempt in attempts:
        start, end = attempt.held or (0.0, 0.0)
        while busy and busy[0][0] <= start:
            heappush(free, heappop(busy)[1])
        taken.append(heappop(free) if free else len(busy))
        heappush(busy, (end, taken[-1]))
    return taken

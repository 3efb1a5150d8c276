"""From the rows of one perf stat recording to one number for each event, and what was done."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from fleetprof.formats.counters import partners, ratios
from fleetprof.model.readings import Measured, Metric, Note, spelt
from fleetprof.text import count

# Percentages are rounded, and a counter is read a moment apart from its times.
_WHOLE_TIME = 99.9
# These are counted by the kernel's code, so a user-only count is always 0.
_KERNEL_ONLY = ("context-switches", "cs", "cpu-migrations", "migrations")
# Each CPU, thread or cgroup reports the same wall time.
_NOT_ADDITIVE = {"duration_time", "user_time", "system_time"}
_USER_ONLY = re.compile(r"(.+?)(?::|(?<=/))[pPGHSDIWe]*u[pPGHSDIWe]*(?:#\d+)?")
_KIND_OF_CORE = re.compile(r"(cpu_(?:core|atom|lowpower)|armv\d\w*|apple_\w+_pmu)/(.*)")
_HARDWARE_SOURCE = re.compile(r"CPU\d+$|[SN]\d+\b|\d+$")
CLOCK = re.compile(r"(?:cpu|task)-clock\b")


@dataclass(slots=True)
class Count:
    """One row."""

    event: str
    value: float | None
    unit: str
    source: str  # the CPU, socket or thread of a split count
    cgroup: str
    runtime: float  # the nanoseconds for which it had a counter
    percent: float  # of the time for which it wanted one
    is_supported: bool


class Setup(NamedTuple):
    """What a collector knows of its recording. Of an imported file, none of it is known."""

    zen_width: int | None = None
    follows_threads: bool | None = None  # or else it counts on CPUs
    has_siblings: bool = False  # SMT is on
    renamed: Metric | None = None  # takes the place of a lone event

    @property
    def has_core_slots(self) -> bool:
        """Before Ice Lake, slots are counted for a core, and are no thread's own."""
        return not (self.follows_threads and self.has_siblings)


@dataclass(slots=True)
class Event:
    metric: Metric
    is_hidden: bool  # perf prints 0 where it may not count
    is_supported: bool = False
    is_counted: bool = False
    least_running: float = 100.0


class Tally:
    def __init__(self, setup: Setup, number: int) -> None:
        """`number` says which recording of its file this is."""
        self._setup, self._number = setup, number
        self.events: dict[tuple[str, str], Event] = {}  # by name and cgroup
        self.repeats: dict[str, str] = {}  # cycles#2 -> cycles
        self._plain_copy: dict[str, int] = {}
        self._sources: set[str] = set()
        self._may_be_hybrid = self._has_guessed = False

    def measured(self, rows: list[Count]) -> Measured:
        """Of one interval, or of a whole run."""
        if len({(row.event, row.source, row.cgroup) for row in rows}) < len(rows):
            self._tell_apart(rows)
        for row in rows:
            if (row.event, "") not in self.events:
                self._add_event(row, "")
        if self._may_be_hybrid:
            for own in _by_place(rows):
                self._weigh_cores(own)
        inner = _inner_cgroups(rows)
        sums: dict[tuple[str, str], float] = {}
        for row in rows:
            if row.source:
                self._sources.add(row.source)
            if row.cgroup:
                if (row.event, row.cgroup) not in self.events:
                    self._add_event(row, row.cgroup)
                self._add(sums, (row.event, row.cgroup), row)
            if not inner or (row.event, row.cgroup) not in inner:
                self._add(sums, (row.event, ""), row)
        values: Measured = {event.metric: sums.get(key) for key, event in self.events.items()}
        if self._number == 1:
            whole = {name: value for (name, cgroup), value in sums.items() if not cgroup}
            values |= ratios(whole, self._setup.zen_width, self._setup.has_core_slots)
        return values

    def _add_event(self, row: Count, cgroup: str) -> None:
        is_hidden = bool((user := _USER_ONLY.fullmatch(row.event)) and user[1] in _KERNEL_ONLY)
        labels = {"cgroup": cgroup} if cgroup else {}
        labels |= {"recording": f"recording {self._number}"} if self._number > 1 else {}
        metric = Metric(row.event, row.unit, "delta", tuple(labels), tuple(labels.values()))
        self.events[row.event, cgroup] = Event(self._setup.renamed or metric, is_hidden)
        self._may_be_hybrid |= bool(_KIND_OF_CORE.match(row.event))

    def _add(self, sums: dict[tuple[str, str], float], key: tuple[str, str], row: Count) -> None:
        event = self.events[key]
        if not row.is_supported:
            return
        event.is_supported = True
        # A count that is missing at 100% is of a time in which the app slept, and is no gap.
        if row.percent < event.least_running:
            event.least_running = row.percent
        if row.value is not None:
            event.is_counted = True
            if (row.value or not event.is_hidden) and not (key in sums and key[0] in _NOT_ADDITIVE):
                sums[key] = sums.get(key, 0) + row.value

    def _tell_apart(self, rows: list[Count]) -> None:
        """An event that is named again is another count: `cycles#2`."""
        for own in _by_place(rows):
            times = Counter(row.event for row in own)
            if any(n > 1 and name not in self._plain_copy for name, n in times.items()):
                self._plain_copy = _plain_copies(own, times) | self._plain_copy
            seen: Counter[str] = Counter()
            for row in (row for row in own if times[row.event] > 1):
                name = row.event
                seen[name] += 1
                if seen[name] != self._plain_copy[name]:
                    row.event = f"{name}#{seen[name]}"
                    self.repeats[row.event] = name

    def _weigh_cores(self, rows: list[Count]) -> None:
        """perf scales a thread's count on each kind of core up to the thread's whole time."""
        kinds = [(row, m) for row in rows if (m := _KIND_OF_CORE.match(row.event))]
        by_event: defaultdict[str, dict[str, Count]] = defaultdict(dict)
        for row, match in kinds:
            if row.is_supported:
                by_event[match[2]][match[1]] = row
        # The event that was multiplexed least tells best where the time went.
        on_several = (one for one in by_event.values() if len(one) > 1)
        best = max(on_several, key=lambda one: sum(r.percent for r in one.values()), default={})
        runtimes = {kind: row.runtime for kind, row in best.items()}
        whole, percent = sum(runtimes.values()), sum(row.percent for row in best.values())
        if not whole or not self._follows_threads(rows, list(best.values())):
            return
        for row, match in kinds:
            if (runtime := runtimes.get(match[1])) is None or not row.is_supported:
                continue
            if runtime:
                row.value = row.value and round(row.value * runtime / whole)
                row.percent = percent * row.runtime / runtime
            elif row.value is None:  # it never ran there
                row.value, row.percent = 0, percent

    def _follows_threads(self, rows: list[Count], kinds: list[Count]) -> bool:
        """Then each kind of core waits for the same time, and their shares make at most a whole."""
        if self._setup.follows_threads is not None:
            return self._setup.follows_threads
        percent = sum(row.percent for row in kinds)
        if percent > 101 or _HARDWARE_SOURCE.match(kinds[0].source):
            return False
        wanted = 100 * sum(row.runtime for row in kinds) / (percent or math.inf)
        if any(abs(100 * row.runtime / (wanted or 1) - row.percent) > 0.5 for row in kinds):
            return False
        # On CPUs, the clock would run for the time of both kinds together.
        clock = next((row for row in rows if row.runtime and CLOCK.match(row.event)), None)
        self._has_guessed |= clock is None and percent < 99
        return clock is None or clock.runtime < 1.5 * wanted

    def estimated(self) -> dict[str, float]:
        """The counts that were scaled up, each with the least share of time that it was seen."""
        return {
            spelt(event.metric.name, event.metric.labelled()): event.least_running
            for event in self.events.values()
            if event.is_counted and event.least_running < _WHOLE_TIME
        }

    def notes(self) -> Iterator[str]:
        events = {name: event for (name, cgroup), event in self.events.items() if not cgroup}
        counted = [name for name, event in events.items() if event.is_counted]
        if names := [name for name, event in events.items() if not event.is_supported]:
            yield f"Not supported here, as in most virtual machines: {listed(names)}."
        if names := [name for name, e in events.items() if e.is_supported and not e.is_counted]:
            remedy = "ask for fewer events, or smaller groups."
            nothing = "Nothing was counted: the app did not run while perf watched."
            yield Note(f"Never counted: {listed(names)}", remedy) if counted else nothing
        if shares := self.estimated():
            least = math.floor(min(shares.values()))
            problem = f"Multiplexed, so estimated from as little as {least}% of the time"
            yield Note(f"{problem}: {listed(shares)}", "ask for fewer events.", "multiplexed")
        if self._has_guessed:
            yield Note(
                "The counts of each kind of core are taken to be a program's, not those of `-a`",
                "count task-clock too, which tells them apart.",
            )
        if len(self._sources) > 1:
            some = count(len(self._sources), "part")
            yield Note(f"Counts that perf gave in {some} are summed: {listed(self._sources)}.")
        counted = [name for name in counted if name not in _NOT_ADDITIVE]
        if counted and all(map(_USER_ONLY.fullmatch, counted)):
            yield Note(
                "Only user mode was counted (`:u`)",
                "for the kernel's share and context switches, "
                "use `sudo` or set kernel.perf_event_paranoid to 1.",
            )


def _by_place(rows: list[Count]) -> Iterable[list[Count]]:
    places: defaultdict[tuple[str, str], list[Count]] = defaultdict(list)
    for row in rows:
        places[row.source, row.cgroup].append(row)
    return places.values()


def _plain_copies(rows: list[Count], times: Counter[str]) -> dict[str, int]:
    """Which copy keeps its name, and so enters ratios: that in one group with the other side."""
    groups: list[set[str]] = []
    runtime = None
    for row in rows:
        # A group's members follow each other, and hold their counters for the same time.
        if row.runtime != runtime or row.event in groups[-1]:
            groups.append(set())
        groups[-1].add(row.event)
        runtime = row.runtime
    seen: Counter[str] = Counter()
    chosen: dict[str, int] = {}
    for group in groups:
        seen.update(group)
        for pair in partners(group):
            if min(times[name] for name in pair) == 1:
                chosen |= {name: seen[name] for name in pair if name not in chosen}
    return {name: chosen.get(name, 1) for name in times if times[name] > 1}


def _inner_cgroups(rows: list[Count]) -> set[tuple[str, str]]:
    """The events and cgroups that another row includes, and that no sum may have again."""
    if not any(row.cgroup for row in rows):
        return set()
    paths = {(row.event, row.cgroup): (*filter(None, row.cgroup.split("/")),) for row in rows}
    known = {(event, path) for (event, _), path in paths.items()}
    return {
        (event, cgroup)
        for (event, cgroup), path in paths.items()
        if (cgroup and (event, "") in paths)
        or any((event, path[:depth]) in known for depth in range(len(path)))
    }


def listed(names: Iterable[str]) -> str:
    some = sorted(names) if isinstance(names, set) else list(names)
    return ", ".join(some[:4]) + (f" and {len(some) - 4} more" if len(some) > 4 else "")

"""Which hosts, rounds and windows count. Every view of a run asks here, so that all agree."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeVar

from fleetprof.model.profiles import ALWAYS, Profile, Span
from fleetprof.model.run import Capture, Execution, StoredRun, Window

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> defaultdict[_Key, list[_Item]]:
    """The groups, and the items in each, keep the order in which they came."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def captures_of(executions: Iterable[Execution]) -> Iterator[tuple[Execution, Capture]]:
    return ((execution, capture) for execution in executions for capture in execution.captures)


def elapsed(executions: Sequence[Execution]) -> float | None:
    """Seconds from the first start to the last end."""
    starts = [one.start for one in executions if one.start is not None]
    ends = [one.end for one in executions if one.end is not None]
    return max(ends) - min(starts) if starts and ends else None


def cpu_seconds_of(executions: Sequence[Execution]) -> float | None:
    """Of all that started, or else None. A task that has ranks is its ranks."""
    jobs = {(one.round, one.task) for one in executions if one.rank is not None}
    used = [
        one.cpu_seconds
        for one in executions
        if one.start is not None and (one.rank is not None or (one.round, one.task) not in jobs)
    ]
    return sum(filter(None, used)) if used and None not in used else None


def unmended(executions: Sequence[Execution]) -> list[Execution]:
    """Those that did not end well, but for tasks that succeeded when they were tried again."""
    tasks = (e for e in executions if e.task and e.rank is None)  # a failed one has ok ranks too
    mended = {(e.app, e.round, e.task) for e in tasks if e.status == "ok"}
    return [e for e in executions if e.status != "ok" and (e.app, e.round, e.task) not in mended]


def measured_rounds(run: StoredRun, profiled: bool = True) -> list[Window]:
    """The rounds that count: no warm-up, and none that `--overhead` ran without collectors."""
    return [w for w in run.windows if w.is_round and not w.warmup and w.profiled == profiled]


@dataclass(frozen=True)
class Selection:
    """A part of a run. By default it is every host and app, in the measured rounds."""

    run: StoredRun
    host: str | None = None
    app: str | None = None
    window: Window | None = None  # any round may reach into it; `span_in` cuts each capture
    rounds: Collection[str | None] | None = None  # ids, in place of the measured ones
    without: Collection[str] = ()  # hosts
    collector: str | None = None  # whose profiles an export takes

    @cached_property
    def executions(self) -> list[Execution]:
        return list(filter(self.takes, self.run.executions))

    def takes(self, execution: Execution) -> bool:
        if execution.host in self.without or self.host not in (None, execution.host):
            return False
        if self.app not in (None, execution.app):
            return False
        if self.rounds is not None:
            return execution.round in self.rounds
        return self.window is not None or execution.round not in self._unmeasured

    @cached_property
    def _unmeasured(self) -> set[str | None]:
        return set(self.run.variants) - {window.id for window in measured_rounds(self.run)}

    def by_app_and_variant(self) -> dict[tuple[str, str | None], list[Execution]]:
        of_apps, variants = (one for one in self.executions if one.app), self.run.variants
        return grouped(of_apps, lambda one: (one.app or "", variants.get(one.round)))


def overlap(
    window: Window, round: str | None, recorded_for: str | None, timed: bool
) -> Literal["whole", "cut"] | None:
    """How a recording lies in a window: wholly, where its times say so, or not at all.

    It was made in a `round`, and some collectors make one for each window (`recorded_for`).
    """
    if window.id in (round, recorded_for) or (recorded_for or "").startswith(f"{window.id}/"):
        return "whole"
    elsewhere = recorded_for is not None or (window.is_round and round is not None)
    return "cut" if timed and not elsewhere else None


def span_in(
    window: Window | None, execution: Execution, capture: Capture, timed: bool = True
) -> Span | None:
    """The stretch of a capture that lies in a window; None if none does."""
    if window is None:
        return ALWAYS
    how = overlap(window, execution.round, capture.window, timed)
    return window.span(execution.host) if how == "cut" else ALWAYS if how else None


class Found(NamedTuple):
    execution: Execution
    capture: Capture
    profile: Profile


def profiles_in(executions: Iterable[Execution], window: Window | None = None) -> Iterator[Found]:
    """Every profile that has a part in the window, cut to that part."""
    for execution, capture in captures_of(executions):
        for profile in capture.reading.profiles:
            span = span_in(window, execution, capture, timed=len(profile.time) > 0)
            if span and len(profile.weight):
                yield Found(execution, capture, profile.within(span))


def preferred(found: list[Found]) -> list[Found]:
    """Of one execution's profiles, those of one collector and event: all saw the same seconds.

    CPU time comes first and waiting last; then a sound profile; then the one listed first.
    """

    def rank(one: Found) -> tuple[bool, bool, bool]:
        is_off_cpu = one.profile.kind in ("waits", "wall")
        return not one.profile.is_cpu_time, is_off_cpu, one.capture.reading.status != "ok"

    def source(one: Found) -> tuple[str, str, str]:
        return one.capture.collector, one.profile.kind, one.profile.event

    best = source(min(found, key=rank)) if found else None
    return [one for one in found if source(one) == best]


def cpu_profiles(execution: Execution, window: Window | None = None) -> list[Profile]:
    found = preferred(list(profiles_in([execution], window)))
    return [one.profile for one in found if one.profile.is_cpu_time]


def without_repeats(
    executions: Iterable[Execution], has_profile: Callable[[Execution], object] = cpu_profiles
) -> list[Execution]:
    """The profiled ones to add up so that no second counts twice: a host's apps, or the host."""
    profiled = list(filter(has_profile, executions))
    with_apps = {one.host for one in profiled if one.app is not None}
    return [one for one in profiled if one.app is not None or one.host not in with_apps]

"""Which part of which profiles an output takes, so that no second counts twice."""

from collections.abc import Callable, Iterable, Iterator
from typing import Literal, NamedTuple

from fleetprof.model.profiles import ALWAYS, Profile, Span
from fleetprof.model.run import Capture, Execution, Window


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
    """Every profile that has a part in the window, cut to that part. Repeats come last."""
    for execution in executions:
        for capture in sorted(execution.captures, key=lambda one: one.reading.is_repeat):
            for profile in capture.reading.profiles:
                span = span_in(window, execution, capture, timed=len(profile.time) > 0)
                if span and len(profile.weight):
                    yield Found(execution, capture, profile.within(span))


def preferred(found: list[Found]) -> list[Found]:
    """Of one execution's profiles, those of one collector and event: all saw the same seconds.

    CPU time comes first and waiting last; then one that is no repeat, and is sound; then the first.
    """

    def rank(one: Found) -> tuple[bool, ...]:
        is_off_cpu, reading = one.profile.kind in ("waits", "wall"), one.capture.reading
        return not one.profile.is_cpu_time, is_off_cpu, reading.is_repeat, reading.status != "ok"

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

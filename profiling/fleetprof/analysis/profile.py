"""CPU seconds by function, for any units and any window, with waiting set apart."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fleetprof.analysis.waiting import waiting_call
from fleetprof.formats.stack_book import Numbers, amounts, stack_column
from fleetprof.model.readings import Stacks
from fleetprof.model.run import Capture, Execution, Window

Span = tuple[float, float]


@dataclass(frozen=True)
class Profile:
    working: dict[str, float] = field(default_factory=dict)  # folded stack -> CPU seconds
    waiting: dict[str, float] = field(default_factory=dict)  # the waiting call -> CPU seconds
    samples: int | None = None  # None: the source has only weights

    @cached_property
    def working_seconds(self) -> float:
        return sum(self.working.values())

    @cached_property
    def waiting_seconds(self) -> float:
        return sum(self.waiting.values())

    @property
    def seconds(self) -> float:
        return self.working_seconds + self.waiting_seconds

    @cached_property
    def own(self) -> dict[str, float]:
        """Working seconds in each function itself."""
        seconds: defaultdict[str, float] = defaultdict(float)
        for stack, spent in self.working.items():
            seconds[stack.rpartition(";")[2]] += spent
        return dict(seconds)

    @cached_property
    def total(self) -> dict[str, float]:
        """Working seconds in each function and what it calls. Recursion counts once."""
        seconds: defaultdict[str, float] = defaultdict(float)
        for stack, spent in self.working.items():
            for function in set(functions_of(stack)):
                seconds[function] += spent
        return dict(seconds)


def functions_of(stack: str) -> list[str]:
    """A folded stack's frames, root first, without the name of the process."""
    frames = stack.split(";")
    return frames[1:] or frames


def profile_of(units: Iterable[Execution], window: Window | None = None) -> Profile:
    """The sum of the units' CPU profiles. Do not mix a whole host with its own apps."""
    working: defaultdict[str, float] = defaultdict(float)
    waiting: defaultdict[str, float] = defaultdict(float)
    samples: int | None = 0
    for unit in units:
        for stacks, span in stacks_of(unit, window):
            if stacks.seconds_per_weight is None:
                continue
            waits_in, scale = waiting_call(stacks, unit.rank is not None), stacks.seconds_per_weight
            for stack, weight in zip(stacks.names, weights(stacks, span), strict=True):
                if not weight:
                    continue
                if (call := waits_in(stack)) is None:
                    working[stack] += weight * scale
                else:
                    waiting[call] += weight * scale
            count = sample_count(stacks, span)
            samples = None if samples is None or count is None else samples + count
    return Profile(dict(working), dict(waiting), samples if working or waiting else None)


def stacks_of(
    unit: Execution, window: Window | None = None
) -> Iterator[tuple[Stacks, Span | None]]:
    """A unit's stacks in a window, each with the span to cut it to (None: take it whole).

    Two profilers on one unit saw the same seconds, so only one is taken: the first that measures
    time, and of those a sound one before a damaged one.
    """
    found = [
        (capture, stacks, span)
        for capture in unit.captures
        if (stacks := capture.reading.stacks) is not None and len(stacks.weight)
        for span in _part_in(window, unit, capture, stacks)
    ]
    if found:
        best = min(
            found, key=lambda f: (f[1].seconds_per_weight is None, f[0].reading.status != "ok")
        )
        yield from ((s, span) for c, s, span in found if c.collector == best[0].collector)


def _part_in(
    window: Window | None, unit: Execution, capture: Capture, stacks: Stacks
) -> list[Span | None]:
    if window is None or window.id in (unit.round, capture.window):
        return [None]
    if window.is_round and unit.round is not None:
        return []
    if capture.window is not None:
        return [None] if capture.window.startswith(window.id + "/") else []
    return [window.span(unit.host)] if len(stacks.time) else []


def weights(stacks: Stacks, span: Span | None = None) -> list[float]:
    """The summed weight of each of `stacks.names`."""
    rows = _rows_in(stacks, span)
    sums = np.bincount(stack_column(stacks)[rows], amounts(stacks.weight)[rows], len(stacks.names))
    return list(sums.tolist())


def sample_count(stacks: Stacks, span: Span | None = None) -> int | None:
    if not len(stacks.samples):
        return None
    return int(np.asarray(stacks.samples)[_rows_in(stacks, span)].sum())


def _rows_in(stacks: Stacks, span: Span | None) -> slice | Numbers:
    if span is None:
        return slice(None)
    times = amounts(stacks.time)
    return np.flatnonzero((span[0] <= times) & (times < span[1]))


def profiled_units(units: Iterable[Execution]) -> list[Execution]:
    """The units to add up so that no second counts twice: a host's apps, or else the host."""
    profiled = [unit for unit in units if any(stacks_of(unit))]
    with_apps = {unit.host for unit in profiled if unit.app is not None}
    return [unit for unit in profiled if unit.app is not None or unit.host not in with_apps]

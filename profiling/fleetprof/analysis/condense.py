"""Large profiles cut down to the functions that could be blamed, with their seconds kept exact.

Hosts share most of their stacks, so each distinct stack is split once rather than once per host.
"""

from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate
from typing import TypeVar

from fleetprof.analysis.waiting import waiting_call
from fleetprof.shapes import Stacks
from fleetprof.store.model import Unit

SMALL_FUNCTIONS = ""  # stands for them as the last frame of a stack
_WORTH_IT = 20_000  # stacks
# A function with 4% of a profile, the least that is blamed, is picked 16 times on average.
_PICKS, _ENOUGH_PICKS = 400, 6

T = TypeVar("T")


class _Memo(dict[str, T]):
    """A cache that `map` and `filter` read at the speed of a plain dict."""

    def __init__(self, compute: Callable[[str], T]) -> None:
        self.compute = compute

    def __missing__(self, key: str) -> T:
        self[key] = value = self.compute(key)
        return value


def condensed(units: list[Unit]) -> list[Unit]:
    """The units, in order, with only large and waiting frames in their stacks."""
    found = [s for unit in units for c in unit.captures if (s := c.reading.stacks) is not None]
    if sum(len(stacks.names) for stacks in found) < _WORTH_IT:
        return units
    large = {frame for stacks in found for frame in _large_frames(stacks)}
    modules: dict[str, str] = {}
    for stacks in found:
        modules.update(stacks.modules)
    waits_in = waiting_call(
        replace(found[0], modules=modules), any(unit.rank is not None for unit in units)
    )
    kept = _Memo(lambda frame: frame in large or waits_in(f";{frame}") is not None)
    numbers: dict[str, int] = {}

    def shorten(stack: str) -> int:
        process, *frames = stack.split(";")
        short = [process, *filter(kept.__getitem__, frames)]
        if frames and not kept[frames[-1]]:
            short.append(SMALL_FUNCTIONS)
        return numbers.setdefault(";".join(short), len(numbers))

    number_of = _Memo(shorten)

    def condense(stacks: Stacks) -> Stacks:
        own = list(map(number_of.__getitem__, stacks.names))
        rows = array("i", map(own.__getitem__, stacks.stack))
        return replace(stacks, names=list(numbers), stack=rows)

    return [with_stacks(unit, condense) for unit in units]


def with_stacks(unit: Unit, change: Callable[[Stacks], Stacks]) -> Unit:
    captures = [
        c
        if c.reading.stacks is None
        else replace(c, reading=replace(c.reading, stacks=change(c.reading.stacks)))
        for c in unit.captures
    ]
    return replace(unit, captures=captures)


def _large_frames(stacks: Stacks) -> list[str]:
    ends = list(accumulate(stacks.weight))
    if not ends or ends[-1] <= 0:
        return []
    # Steps of the golden ratio cover the weight evenly, and fall in step with no regular pattern.
    places = (pick * 0.6180339887498949 % 1 * ends[-1] for pick in range(_PICKS))
    picks = Counter(stacks.stack[bisect_right(ends, place)] for place in places)
    frames: Counter[str] = Counter()
    for index, times in picks.items():
        for frame in set(stacks.names[index].split(";")):
            frames[frame] += times
    return [frame for frame, times in frames.items() if times >= _ENOUGH_PICKS]

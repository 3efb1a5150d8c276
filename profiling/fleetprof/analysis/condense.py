"""Large profiles cut down to the functions that could be blamed, with their seconds kept exact."""

from array import array
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fleetprof.analysis.waiting import waiting_frames
from fleetprof.formats.stack_book import Numbers, Split, amounts, numbered, stack_column
from fleetprof.model.readings import Stacks
from fleetprof.model.run import Execution

SMALL_FUNCTIONS = ""  # stands for them as the last frame of a stack
_WORTH_IT = 20_000  # stacks
# A function with 4% of a profile, the least that is blamed, is picked 16 times on average.
_PICKS, _ENOUGH_PICKS = 400, 6
# Steps of the golden ratio cover the weight evenly, and fall in step with no regular pattern.
_PLACES = np.arange(_PICKS) * 0.6180339887498949 % 1


def condensed(units: list[Execution]) -> list[Execution]:
    """The units, in order, with only large and waiting frames in their stacks."""
    found = [s for unit in units for c in unit.captures if (s := c.reading.stacks) is not None]
    if sum(len(stacks.names) for stacks in found) < _WORTH_IT:
        return units
    book, numbers = numbered(found)
    split = book.split
    waits = waiting_frames(split.frames, found, any(unit.rank is not None for unit in units))
    kept = np.array([frame in waits for frame in split.frames])
    for stacks, own in zip(found, numbers, strict=True):
        kept[_large_frames(split, own, stacks)] = True
    names, short_of = _shortened(split, np.flatnonzero(kept))
    shorts = {id(stacks): short_of[own] for stacks, own in zip(found, numbers, strict=True)}

    def condense(stacks: Stacks) -> Stacks:
        rows = shorts[id(stacks)][stack_column(stacks)]
        return replace(stacks, names=names, stack=array(rows.dtype.char, rows.tobytes()))

    return [with_stacks(unit, condense) for unit in units]


def with_stacks(unit: Execution, change: Callable[[Stacks], Stacks]) -> Execution:
    captures = [
        c
        if c.reading.stacks is None
        else replace(c, reading=replace(c.reading, stacks=change(c.reading.stacks)))
        for c in unit.captures
    ]
    return replace(unit, captures=captures)


def _large_frames(split: Split, numbers: Numbers, stacks: Stacks) -> Numbers:
    ends = np.cumsum(amounts(stacks.weight))
    if not len(ends) or ends[-1] <= 0:
        return np.empty(0, np.int32)
    rows = np.searchsorted(ends, _PLACES * ends[-1], side="right")
    picks, times = np.unique(numbers[stack_column(stacks)[rows]], return_counts=True)
    depths, codes = split.select(picks)
    # A frame counts once in a stack, however deep it recurses.
    pairs = np.unique(np.repeat(np.arange(len(picks)), depths) << 32 | codes)
    frames, place = np.unique(pairs & 0xFFFFFFFF, return_inverse=True)
    large: Numbers = frames[np.bincount(place, times[pairs >> 32]) >= _ENOUGH_PICKS]
    return large


def _shortened(split: Split, kept: Numbers) -> tuple[list[str], Numbers]:
    """The distinct short stacks, and which of them each stack becomes."""
    firsts, lasts = split.starts[:-1], split.starts[1:] - 1
    named = np.union1d(kept, split.codes[firsts])
    frames = ["", SMALL_FUNCTIONS, *(split.frames[code] for code in named)]
    letters = np.zeros(len(split.frames), np.int32)
    letters[kept] = 2 + np.searchsorted(named, kept)
    coded = letters[split.codes]
    coded[lasts] = np.maximum(coded[lasts], 1)
    coded[firsts] = 2 + np.searchsorted(named, split.codes[firsts])
    ends = np.cumsum(coded > 0, dtype=np.int32)[lasts]
    # As strings with a letter for each frame, which Python hashes fastest.
    text = np.insert(coded[coded > 0], ends, 0).astype("<u4").tobytes()
    shorts = text.decode("utf-32-le", "surrogatepass").split("\0")[:-1]
    numbers = {short: number for number, short in enumerate(dict.fromkeys(shorts))}
    names = [";".join(frames[ord(letter)] for letter in short) for short in numbers]
    narrow = np.min_scalar_type(len(names))
    return names, np.fromiter(map(numbers.__getitem__, shorts), narrow, len(shorts))

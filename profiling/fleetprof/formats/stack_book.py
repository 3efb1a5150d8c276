"""One numbering for the stacks of many profiles, so that work on a stack is done once.

Hosts that run one program have most stacks in common: 64 of them can name 200,000 stacks
7 million times.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fleetprof.model.readings import Stacks

Numbers = NDArray[Any]  # of whole numbers
Amounts = NDArray[np.float64]

_PIECE = 5000  # stacks split at a time


@dataclass(frozen=True, slots=True)
class Split:
    """Stack n is the frames that `codes[starts[n]:starts[n + 1]]` name, the process first."""

    frames: list[str]
    codes: Numbers
    starts: Numbers

    @property
    def leaves(self) -> Numbers:
        return self.codes.take(self.starts[1:] - 1)

    def select(self, stacks: Numbers, skip: Numbers | int = 0) -> tuple[Numbers, Numbers]:
        """How many frames each has after its first `skip`, and all those frames in a row."""
        firsts = self.starts[stacks] + skip
        depths = self.starts[stacks + 1] - firsts
        places = np.repeat(firsts - (depths.cumsum() - depths), depths)
        return depths, self.codes[places + np.arange(len(places))]


class Book:
    def __init__(self, names: Iterable[str] = ()) -> None:
        self.names = list(names)

    @cached_property
    def split(self) -> Split:
        numbers: defaultdict[str, int] = defaultdict(count().__next__)
        starts = np.cumsum([0, *(name.count(";") + 1 for name in self.names)])
        codes = np.empty(starts[-1], np.int32)
        for first in range(0, len(self.names), _PIECE):
            frames = ";".join(self.names[first : first + _PIECE]).split(";")
            piece = np.fromiter(map(numbers.__getitem__, frames), np.int32, len(frames))
            codes[starts[first] : starts[first] + len(frames)] = piece
        return Split(list(numbers), codes, starts)


class Names(Sequence[str]):
    """Some of a book's stacks."""

    def __init__(self, book: Book, numbers: Numbers) -> None:
        self.book, self.numbers = book, numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return Names(self.book, self.numbers[index])
        return self.book.names[self.numbers.item(index)]

    def __iter__(self) -> Iterator[str]:
        return map(self.book.names.__getitem__, self.numbers.tolist())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and list(self) == list(other)


def numbered(parts: Sequence[Stacks]) -> tuple[Book, list[Numbers]]:
    """A book that has at least these stacks, and each part's `names` as numbers in it."""
    known = [part.names for part in parts if isinstance(part.names, Names)]
    if len(known) == len(parts) and len({id(names.book) for names in known}) == 1:
        book = known[0].book
        if sum(map(len, known)) >= len(book.names) / 4:
            return book, [names.numbers for names in known]
    numbers: defaultdict[str, int] = defaultdict(count().__next__)
    own = [np.fromiter(map(numbers.__getitem__, p.names), np.int32, len(p.names)) for p in parts]
    return Book(numbers), own


def stack_column(stacks: Stacks) -> Numbers:
    return np.asarray(stacks.stack) if len(stacks.stack) else np.empty(0, np.int32)


def amounts(column: Sequence[float]) -> Amounts:
    return np.asarray(column, np.float64)


def run_starts(column: NDArray[Any]) -> Numbers:
    """Where each stretch of equal values begins."""
    return np.flatnonzero(np.append(True, column[1:] != column[:-1]))

"""The coded stacks of `.stacks` files, entered in one book as the files are read."""

import contextlib
from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cached_property, lru_cache
from itertools import count, pairwise

import numpy as np

from fleetprof.formats.stack_book import Book, Names, Numbers, Split

_BASE = 0x9E3779B97F4A7C15  # odd, so that it has an inverse modulo 2**64
_PIECE = 4096  # stacks hashed at a time, within the CPU's cache


class _GrowingBook(Book):
    """Stacks are told apart by a 64-bit hash, since looking each up in a dict takes seconds.

    Two of a million stacks have the same hash in one run out of 30 million.
    """

    def __init__(self) -> None:
        super().__init__()
        self._hashes = np.empty(0, np.uint64)  # sorted
        self._numbers = np.empty(0, np.int32)  # of each hash
        self._frames: defaultdict[str, int] = defaultdict(count().__next__)
        self._codes, self._depths = [np.empty(0, np.int32)], [np.zeros(1, np.int64)]

    @cached_property
    def split(self) -> Split:
        self._codes = [np.concatenate(self._codes)]
        return Split(list(self._frames), self._codes[0], np.concatenate(self._depths).cumsum())

    def enter(self, coded: Split) -> Numbers:
        hashes, places = np.unique(_hashes(coded), return_inverse=True)
        at = self._hashes.searchsorted(hashes)
        is_new = at == len(self._hashes)
        is_new[~is_new] = self._hashes[at[~is_new]] != hashes[~is_new]
        numbers = np.empty(len(hashes), np.int32)
        numbers[~is_new] = self._numbers[at[~is_new]]
        if is_new.any():
            # In the file's order, as the order of hashes changes from one process to the next.
            new = np.flatnonzero(is_new[places])
            numbers[places[new]] = len(self.names) + np.arange(len(new))
            self._hashes = np.insert(self._hashes, at[is_new], hashes[is_new])
            self._numbers = np.insert(self._numbers, at[is_new], numbers[is_new])
            self._add(coded, new)
        return numbers[places]

    def _add(self, coded: Split, new: Numbers) -> None:
        depths, codes = coded.select(new[::-1], skip=1)
        depths, codes = depths[::-1], codes[::-1]  # the file has each stack's last frame first
        frames = np.array(coded.frames, object)[codes].tolist()
        self.names += [";".join(frames[a:b]) for a, b in pairwise([0, *depths.cumsum().tolist()])]
        self._codes.append(np.array([self._frames[f] for f in coded.frames], np.int32)[codes])
        self._depths.append(depths)
        vars(self).pop("split", None)


def _hashes(coded: Split) -> Numbers:
    """A polynomial over many stacks in a row, of which each stack's part is moved back to zero."""
    of_frames = np.array([hash(frame) or 1 for frame in coded.frames], np.int64).view(np.uint64)
    pieces = []
    for first in range(0, len(coded.starts) - 1, _PIECE):
        starts = coded.starts[first : first + _PIECE + 1]
        terms = of_frames.take(coded.codes[starts[0] : starts[-1]])
        powers, inverses = _powers(len(terms).bit_length())
        terms *= powers[: len(terms)]
        starts = starts[:-1] - starts[0]
        pieces.append(np.add.reduceat(terms, starts) * inverses[starts])
    return np.concatenate(pieces)


@lru_cache(maxsize=4)
def _powers(bits: int) -> list[Numbers]:
    bases = _BASE, pow(_BASE, -1, 1 << 64)
    return [np.full(1 << bits, base, np.uint64).cumprod() for base in bases]


_book: ContextVar[_GrowingBook] = ContextVar("book")


@contextlib.contextmanager
def one_book() -> Iterator[None]:
    """The files that are read meanwhile share a book."""
    token = _book.set(_GrowingBook())
    try:
        yield
    finally:
        _book.reset(token)


def decoded(coded: str, frames: list[str], most_bytes: int) -> Names:
    """The character n stands for `frames[n - 1]`, and NUL ends a stack."""
    # Each NUL is moved to the front of its stack.
    codes = np.frombuffer(("\0" + coded).encode("utf-32-le", "surrogatepass"), "<u4")
    starts = np.flatnonzero(codes == 0)
    if (np.diff(starts) < 2).any():
        raise ValueError("a stack without frames")
    split = Split(["", *frames], codes[: starts[-1]], starts)
    lengths = np.array(list(map(len, split.frames))) + 1
    if len(codes) * int(lengths.max()) > most_bytes and lengths.take(codes).sum() > most_bytes:
        raise ValueError("stacks too long")
    book = _book.get(None) or _GrowingBook()
    return Names(book, book.enter(split) if len(starts) > 1 else np.empty(0, np.int32))

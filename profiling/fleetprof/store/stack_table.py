"""The rows of the `stacks` table, as columns of numbers. There can be tens of millions."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fleetprof.formats.stack_book import Numbers, amounts, numbered, run_starts, stack_column
from fleetprof.model.readings import Stacks
from fleetprof.model.run import Capture, Execution
from fleetprof.store.table_rows import Row, place
from fleetprof.store.window_index import WindowIndex


class StackTable:
    """A sample names its stack and its bucket by number. A bucket is one profile at one time."""

    def __init__(
        self, captures: Iterator[tuple[Execution, Capture]], index: Callable[[str], WindowIndex]
    ) -> None:
        self._index = index
        self._found = [
            (unit, capture, stacks)
            for unit, capture in captures
            if (stacks := capture.reading.stacks) and len(stacks.weight)
        ]
        self._parts = [stacks for _, _, stacks in self._found]
        self._book, self._numbers = numbered(self._parts)
        self._firsts = [run_starts(amounts(stacks.time)) for stacks in self._parts]

    def __len__(self) -> int:
        return sum(len(stacks.weight) for stacks in self._parts)

    def names(self) -> Iterator[Row]:
        for number, name in enumerate(self._book.names):
            yield {"id": number, "stack": name, "function": name.rpartition(";")[2]}

    def buckets(self) -> Iterator[Row]:
        number = 0
        for (unit, capture, stacks), firsts in zip(self._found, self._firsts, strict=True):
            times = amounts(stacks.time)[firsts].tolist() if len(stacks.time) else [None]
            index = self._index(unit.host)
            inner = [None if t is None or not index.edges else index.innermost(t) for t in times]
            yield place(unit, capture.collector, None) | {
                "event": stacks.event,
                "scale": stacks.seconds_per_weight,
                "counted": len(stacks.samples) > 0,
                "bucket": list(range(number, number + len(times))),
                "time": times,
                "window": [capture.window or window or unit.round for window in inner],
            }
            number += len(times)

    def samples(self) -> dict[str, NDArray[Any]]:
        """In order of stack, so that Parquet stores a stack's text once, not in each row."""
        counts = np.zeros(len(self._book.names), np.int64)
        for stacks, numbers in zip(self._parts, self._numbers, strict=True):
            np.add.at(counts, numbers[stack_column(stacks)], 1)
        most = max((int(np.max(part.samples, initial=0)) for part in self._parts), default=0)
        kinds: dict[str, DTypeLike] = {
            "bucket": np.min_scalar_type(sum(map(len, self._firsts))),
            "samples": np.min_scalar_type(most),
            "weight": np.uint32 if all(map(_has_small_weights, self._parts)) else np.float64,
        }
        columns = {name: np.zeros(counts.sum(), kind) for name, kind in kinds.items()}
        free, bucket = counts.cumsum() - counts, 0
        for stacks, numbers, firsts in zip(self._parts, self._numbers, self._firsts, strict=True):
            ids = numbers[stack_column(stacks)]
            places, order = _places(ids, free)
            lengths = np.diff(firsts, append=len(ids))
            columns["bucket"][places] = np.repeat(bucket + np.arange(len(firsts)), lengths)[order]
            columns["weight"][places] = amounts(stacks.weight)[order]
            if len(stacks.samples):
                columns["samples"][places] = np.asarray(stacks.samples)[order]
            bucket += len(firsts)
        return columns | {"id": np.repeat(np.arange(len(counts), dtype=np.int32), counts)}


def _has_small_weights(stacks: Stacks) -> bool:
    weight = amounts(stacks.weight)
    return bool(0 <= weight.min() <= weight.max() < 2**32 and (weight == weight.round()).all())


def _places(ids: Numbers, free: Numbers) -> tuple[Numbers, Numbers]:
    """Where the rows go, taken in the order that is returned. `free` is each stack's next place."""
    keys = np.sort(ids.astype(np.int64) << 32 | np.arange(len(ids)))
    ids, order = keys >> 32, keys & 0xFFFFFFFF
    firsts = run_starts(ids)
    lengths = np.diff(firsts, append=len(ids))
    places = np.arange(len(ids)) + np.repeat(free[ids[firsts]] - firsts, lengths)
    free[ids[firsts]] += lengths
    return places, order

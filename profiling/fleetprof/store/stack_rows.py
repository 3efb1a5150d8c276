"""The rows of the `stacks` table, as columns of numbers. There can be tens of millions."""

from collections.abc import Callable, Iterable, Iterator

from numpy.typing import DTypeLike

from fleetprof.formats.folded import folded
from fleetprof.model.arrays import FloatArray, IntArray, np, run_starts
from fleetprof.model.run import Execution
from fleetprof.model.selection import profiles_in
from fleetprof.store.table_rows import Row, place
from fleetprof.store.window_index import WindowIndex


class StackRows:
    """A sample names its stack and its bucket by number. A bucket is one profile at one time."""

    def __init__(
        self, executions: Iterable[Execution], index: Callable[[str], WindowIndex]
    ) -> None:
        self._index = index
        # Time off a CPU has no place in a table whose sums are taken for CPU time.
        self._found = [f for f in profiles_in(executions) if f.profile.kind in ("cpu", "other")]
        self._profiles = [one.profile for one in self._found]
        self._firsts = [run_starts(profile.time) for profile in self._profiles]
        self._counts = np.zeros(len(self._profiles[0].table) if self._found else 0, np.int64)
        for profile in self._profiles:
            np.add.at(self._counts, profile.stack, 1)

    def __len__(self) -> int:
        return int(self._counts.sum())

    def names(self) -> Iterator[Row]:
        if self._profiles:
            table, used = self._profiles[0].table, np.flatnonzero(self._counts)
            leaves = (table.frames[frame].function for frame in table.leaf[used].tolist())
            for number, stack, leaf in zip(used.tolist(), folded(table, used), leaves, strict=True):
                yield {"id": number, "stack": stack, "function": leaf}

    def buckets(self) -> Iterator[Row]:
        number = 0
        for (execution, capture, profile), firsts in zip(self._found, self._firsts, strict=True):
            times = profile.time[firsts].tolist() if len(profile.time) else [None]
            index = self._index(execution.host)
            inner = [None if t is None or not index.edges else index.innermost(t) for t in times]
            # Two CPU events of one recording saw the same seconds.
            timed = next((one for one in capture.reading.profiles if one.is_cpu_time), None)
            yield place(execution, capture.collector, None) | {
                "event": profile.event,
                "scale": profile.seconds_per_weight if profile is timed else None,
                "counted": len(profile.samples) > 0,
                "bucket": list(range(number, number + len(times))),
                "time": times,
                "window": [capture.window or window or execution.round for window in inner],
            }
            number += len(times)

    def samples(self) -> dict[str, IntArray]:
        """In order of stack, so that Parquet stores a stack's text once, not in each row."""
        profiles, counts = self._profiles, self._counts
        most = max((int(one.samples.max(initial=0)) for one in profiles), default=0)
        kinds: dict[str, DTypeLike] = {
            "bucket": np.min_scalar_type(sum(map(len, self._firsts))),
            "samples": np.min_scalar_type(most),
            "weight": np.uint32 if all(_are_small(one.weight) for one in profiles) else np.float64,
        }
        columns = {name: np.zeros(len(self), kind) for name, kind in kinds.items()}
        free, bucket = counts.cumsum() - counts, 0
        for profile, firsts in zip(profiles, self._firsts, strict=True):
            places, order = _places(profile.stack, free)
            lengths = np.diff(firsts, append=len(profile.stack))
            columns["bucket"][places] = np.repeat(bucket + np.arange(len(firsts)), lengths)[order]
            columns["weight"][places] = profile.weight[order]
            if len(profile.samples):
                columns["samples"][places] = profile.samples[order]
            bucket += len(firsts)
        return columns | {"id": np.repeat(np.arange(len(counts), dtype=np.int32), counts)}


def _are_small(weight: FloatArray) -> bool:
    return bool(weight.max() < 2**32 and (weight == weight.round()).all())


def _places(ids: IntArray, free: IntArray) -> tuple[IntArray, IntArray]:
    """Where the rows go, taken in the order that is returned. `free` is each stack's next place."""
    keys = np.sort(ids.astype(np.int64) << 32 | np.arange(len(ids)))
    ids, order = keys >> 32, keys & 0xFFFFFFFF
    firsts = run_starts(ids)
    lengths = np.diff(firsts, append=len(ids))
    places = np.arange(len(ids)) + np.repeat(free[ids[firsts]] - firsts, lengths)
    free[ids[firsts]] += lengths
    return places, order

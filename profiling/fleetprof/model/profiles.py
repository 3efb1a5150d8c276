"""Sampled call stacks, and what their weights measure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, get_args

from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.stacks import Frame, StackTable

# Time on a CPU, time off it, both together, or anything else (page faults, unknown weights).
Kind = Literal["cpu", "waits", "wall", "other"]
Span = tuple[float, float]
ALWAYS: Span = (float("-inf"), float("inf"))
_SECONDS_IN = {"seconds": 1.0, "milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}


@dataclass(frozen=True, slots=True, eq=False)
class Profile:
    """Columns with one row for each time bucket and stack, in order of time.

    No bucket straddles the edge of a window, so a row is in a window if start <= time < end.
    """

    table: StackTable
    kind: Kind
    event: str  # what was sampled: "cpu-clock", "page-faults"
    unit: str  # of the weights: "nanoseconds", "cycles", "samples", "count"
    seconds_per_weight: float | None  # None where weights cannot be told as time
    stack: IntArray  # ids in `table`
    weight: FloatArray
    time: FloatArray  # where the bucket begins; empty if the source has no times
    samples: IntArray  # empty if the source has only weights
    build_ids: Mapping[str, str] = field(default_factory=dict)  # of its binaries, by file name

    @classmethod
    def of(
        cls,
        table: StackTable,
        stacks: Iterable[Sequence[Frame | str]],
        weights: Iterable[float],
        *,
        kind: Kind,
        unit: str,
        event: str = "",
        times: Iterable[float] = (),
        samples: Iterable[int] = (),
    ) -> "Profile":
        """A row for each stack: the process, then its frames from the root, as records or names."""
        paths = list(stacks)
        weight, time = np.fromiter(weights, float), np.fromiter(times, float)
        counts = np.fromiter(samples, np.uint32)
        if kind not in get_args(Kind):
            raise ValueError(f"a profile's kind is one of {', '.join(get_args(Kind))}")
        if any(isinstance(path, str) or not path for path in paths):
            raise ValueError("a stack is a list of one or more frames")
        if len(weight) != len(paths) or not {len(time), len(counts)} <= {0, len(paths)}:
            raise ValueError("each stack needs one weight, and all or none a time and a count")
        if not (np.isfinite([*weight, *time]).all() and (weight >= 0).all()):
            raise ValueError("weights and times must be finite, and no weight negative")
        frames = (Frame(one) if isinstance(one, str) else one for path in paths for one in path)
        ids = table.add_paths(table.add_frames(frames), np.fromiter(map(len, paths), int))
        whole = cls(
            table, kind, event or kind, unit, _SECONDS_IN.get(unit), ids, weight, time, counts
        )
        return whole._rows(time.argsort(kind="stable")) if len(time) else whole

    @property
    def is_cpu_time(self) -> bool:
        """Only such a profile may be read as CPU seconds."""
        return self.kind == "cpu" and self.seconds_per_weight is not None

    @property
    def sample_count(self) -> int | None:
        return int(self.samples.sum(dtype=np.int64)) if len(self.samples) else None

    def within(self, span: Span) -> "Profile":
        return self if span == ALWAYS else self._rows(slice(*self.time.searchsorted(span)))

    def _rows(self, rows: "slice | IntArray") -> "Profile":
        return replace(
            self,
            stack=self.stack[rows],
            weight=self.weight[rows],
            time=self.time[rows],
            samples=self.samples[rows] if len(self.samples) else self.samples,
        )

    def moved_to(self, table: StackTable) -> "Profile":
        if table is self.table:
            return self
        ids = table.add_table(self.table, self.table.frames)
        return replace(self, table=table, stack=ids[self.stack])

"""Sampled call stacks, over one table of frames and stacks for all profiles of a run.

Hosts that run one program have most stacks in common: 64 of them can name 200,000 stacks
7 million times. With one id for each, the work on a stack is done once.
"""

import re
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Literal, NamedTuple, get_args

from fleetprof.model.arrays import FloatArray, IntArray, np, run_starts

EMPTY = 0  # the id of the stack with no frames, which is the parent of every root
# Time on a CPU, time off it, both together, or anything else (page faults, unknown weights).
Kind = Literal["cpu", "waits", "wall", "other"]
Span = tuple[float, float]
ALWAYS: Span = (float("-inf"), float("inf"))
_MOST_MARKS = 64  # of one stack, or their sets would take memory in the square of its depth
_SECONDS_IN = {"seconds": 1.0, "milliseconds": 1e-3, "microseconds": 1e-6, "nanoseconds": 1e-9}


JIT_MAP = re.compile(r"perf-\d+\.map")  # the module of code that a runtime compiled


class Frame(NamedTuple):
    """What is not known is None."""

    function: str  # as users see it; in a stack's first frame, the name of the process
    module: str | None = None  # the binary's file name
    build_id: str | None = None
    offset: int | None = None  # where the function begins in its binary
    file: str | None = None
    line: int | None = None
    kernel: bool = False
    signature: str | None = None  # `put(int)`
    unqualified: str | None = None  # `put`, where `function` says more, to tell it from a namesake
    symbol: str | None = None  # as it stands in its binary: `_Z3puti`
    inlined: bool = False  # into the frame above it, whose line is that of the call
    recorded_as: str | None = None  # where a debug file named it: the plain name that it had

    @property
    def plain_name(self) -> str:
        """For matching by pattern, and for folded files."""
        return self.unqualified or self.function

    @property
    def known_line(self) -> int | None:
        """Compilers write 0 for code of no line, and a host may send any number."""
        return self.line if self.line and 0 < self.line < 2**31 else None


class Owner(NamedTuple):
    """Whose samples they are. The names are spelt as those of a `WallTime`'s threads."""

    process: str
    pid: int | None  # as the host sees it; None where there were too many to keep
    thread: str | None  # its name


class StackTable:
    """A call tree: each stack is its parent stack and one more frame. Equal stacks have one id.

    Methods take whole arrays, and loop only over the levels of the tree.
    """

    def __init__(self) -> None:
        self.frames: list[Frame] = []
        self._frame_ids: dict[Frame, int] = {}
        self.plain_names: dict[str, str] = {}  # of the functions whose names are qualified
        self._count = 1
        self._parent, self._leaf = np.zeros(1, np.int32), np.zeros(1, np.int32)
        self._root = np.zeros(1, np.int32)
        # For each depth, its stacks' keys (parent << 32 | leaf) in order, and their ids.
        self._levels: list[tuple[IntArray, IntArray]] = []
        self._by_function: IntArray | None = None

    def __len__(self) -> int:
        return self._count

    @property
    def leaf(self) -> IntArray:
        """The id of each stack's last frame."""
        return self._leaf[: self._count]

    @property
    def root(self) -> IntArray:
        """The id of each stack's first frame."""
        return self._root[: self._count]

    def add_frames(self, frames: Iterable[Frame]) -> IntArray:
        known, ids = self._frame_ids, []
        for frame in frames:
            if (number := known.get(frame)) is None:
                number = known[frame] = len(known)
                self.frames.append(frame)
            ids.append(number)
        return np.array(ids, np.int32)

    def qualify(self, names: Sequence[str | None]) -> None:
        """Give each frame this name, or with None its plain one. All ids stay."""
        for number, (frame, name) in enumerate(zip(self.frames, names, strict=True)):
            plain = frame.plain_name
            if (name := name or plain) != frame.function:
                renamed = frame._replace(
                    function=name, unqualified=None if name == plain else plain
                )
                self._frame_ids[renamed] = self._frame_ids.pop(frame)
                self.frames[number] = renamed
        self.plain_names = {f.function: f.unqualified for f in self.frames if f.unqualified}
        self._by_function = None

    def rename_roots(self, rename: Callable[[str], str]) -> None:
        """Those are the names of processes. All ids stay, and an old name still finds its own."""
        for number in self._leaf[self._levels[0][1][:-1]].tolist() if self._levels else ():
            frame = self.frames[number]
            if not frame.module and (name := rename(frame.function)) != frame.function:
                self.frames[number], self._by_function = frame._replace(function=name), None

    def add_paths(self, frames: IntArray, lengths: IntArray) -> IntArray:
        """The ids of stacks whose frame ids stand in one row, each stack's root first."""
        stacks = np.full(len(lengths), EMPTY, np.int32)
        starts, deeper = lengths.cumsum() - lengths, np.arange(len(lengths))
        for depth in range(lengths.max(initial=0)):
            deeper = deeper[lengths[deeper] > depth]
            stacks[deeper] = self._children(depth, stacks[deeper], frames[starts[deeper] + depth])
        return stacks

    def add_outline(self, frames: IntArray, depths: IntArray) -> IntArray:
        """The id of the stack that ends at each entry of a tree, which is listed depth first."""
        stacks = np.empty(len(frames), np.int32)
        by_depth, above = depths.argsort(kind="stable"), None
        for depth, (first, end) in enumerate(pairwise([0, *np.bincount(depths).cumsum()])):
            level = by_depth[first:end]
            parents = np.full(len(level), EMPTY)
            if above is not None:  # an entry's parent is the last one before it, one level up
                parents = stacks[above[above.searchsorted(level) - 1]]
            stacks[level], above = self._children(depth, parents, frames[level]), level
        return stacks

    def add_table(self, other: "StackTable", frames: Iterable[Frame]) -> IntArray:
        """The ids here of another table's stacks, with `frames` in place of its own."""
        frame_ids, stacks = self.add_frames(frames), np.full(len(other), EMPTY, np.int32)
        for depth, (level, parents) in enumerate(other._top_down()):
            stacks[level] = self._children(depth, stacks[parents], frame_ids[other.leaf[level]])
        return stacks

    def _children(self, depth: int, parents: IntArray, frames: IntArray) -> IntArray:
        if depth == len(self._levels):
            # A last key above all others, so that every search lands on an entry.
            self._levels.append((np.array([np.iinfo(np.int64).max]), np.zeros(1, np.int32)))
        known, ids = self._levels[depth]
        keys = parents.astype(np.int64) << 32 | frames
        at = known.searchsorted(keys)
        stacks, is_new = ids[at], known[at] != keys
        if is_new.any():
            new, which = np.unique(keys[is_new], return_inverse=True)
            new_ids = np.arange(self._count, self._count + len(new))
            self._count += len(new)
            if self._count > len(self._leaf):
                self._parent = np.resize(self._parent, 2 * self._count)
                self._leaf = np.resize(self._leaf, 2 * self._count)
                self._root = np.resize(self._root, 2 * self._count)
            self._parent[new_ids], self._leaf[new_ids] = new >> 32, new & 0xFFFFFFFF
            self._root[new_ids] = self._root[new >> 32] if depth else self._leaf[new_ids]
            stacks[is_new], at = new_ids[which], known.searchsorted(new)
            self._levels[depth] = np.insert(known, at, new), np.insert(ids, at, new_ids)
        return np.asarray(stacks)

    def _top_down(self) -> list[tuple[IntArray, IntArray]]:
        """Each level's stacks and their parents, in order of parent and then of frame."""
        return [(ids[:-1], keys[:-1] >> 32) for keys, ids in self._levels]

    def by_function(self) -> IntArray:
        """For each stack, the one that stands for all with its functions, whatever their lines."""
        if self._by_function is None or len(self._by_function) != len(self):
            names = numbered(frame.function for frame in self.frames)
            found = np.arange(len(self), dtype=np.int32)
            has_namesakes = names.max(initial=-1) + 1 < len(names)
            for level, parents in self._top_down() if has_namesakes else ():
                keys = found[parents].astype(np.int64) << 32 | names[self._leaf[level]]
                _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
                found[level] = level[firsts][which]
            self._by_function = found
        return self._by_function

    def walk(self, stacks: IntArray, roots: bool = True) -> Iterator[tuple[IntArray, IntArray]]:
        """From leaves to roots: the positions in `stacks` that reach so far, and their frames.

        Without `roots`, a stack's first frame is left out unless it is the only one.
        """
        positions = np.arange(len(stacks))
        while len(stacks):
            yield positions, self._leaf[stacks]
            stacks = self._parent[stacks]
            goes_on = (stacks if roots else self._parent[stacks]) != EMPTY
            positions, stacks = positions[goes_on], stacks[goes_on]

    def paths(self, stacks: IntArray) -> Iterator[list[int]]:
        """The frame ids of each stack, root first."""
        for row, spans in self.paths_in_rows(stacks):
            ids = row.tolist()
            yield from (ids[start:end] for start, end in spans)

    def paths_in_rows(
        self, stacks: IntArray
    ) -> Iterator[tuple[IntArray, Iterator[tuple[int, int]]]]:
        """The frame ids of many stacks in one row, and where in it each stack lies."""
        for first in range(0, len(stacks), 10_000):  # or they would all be in memory at once
            some = stacks[first : first + 10_000]
            steps = list(self.walk(some))
            ends = np.bincount(np.concatenate([at for at, _ in steps])).cumsum()
            row = np.empty(ends[-1], np.int32)
            for back, (at, frames) in enumerate(steps, 1):
                row[ends[at] - back] = frames
            yield row, pairwise([0, *ends.tolist()])

    def outermost(self, is_marked: Sequence[bool]) -> IntArray:
        """For each stack, the first marked frame below its root; -1 where there is none."""
        marks = np.where(is_marked, np.arange(len(self.frames)), -1)
        found = np.full(len(self), -1, np.int32)
        for level, parents in self._top_down()[1:]:
            found[level] = np.where(found[parents] < 0, marks[self._leaf[level]], found[parents])
        return found

    def innermost(self, is_marked: Sequence[bool]) -> IntArray:
        """Each stack, cut after its last marked frame; EMPTY where there is none."""
        marks, found = np.array(is_marked, bool), np.full(len(self), EMPTY, np.int32)
        for level, parents in self._top_down():
            found[level] = np.where(marks[self._leaf[level]], level, found[parents])
        return found

    def with_callers(self, stacks: IntArray) -> IntArray:
        """These stacks and all that they begin with, each once, but for EMPTY."""
        is_reached = np.zeros(len(self), bool)
        is_reached[EMPTY] = True
        while len(stacks := np.unique(stacks[~is_reached[stacks]])):
            is_reached[stacks] = True
            stacks = self._parent[stacks]
        return np.flatnonzero(is_reached)[1:]

    def marks_along(self, marks: Sequence[int]) -> tuple[IntArray, list[frozenset[int]]]:
        """For each stack, the set of its frames' marks, as a place in a list. -1 is no mark."""
        mark_of, found = np.array(marks, np.int64) + 1, np.zeros(len(self), np.int64)
        sets = [frozenset[int]()]
        places = {sets[0]: 0}
        for level, parents in self._top_down():
            keys = found[parents] << 32 | mark_of[self._leaf[level]]
            steps, which = np.unique(keys, return_inverse=True)
            reached = []
            for above, mark in (divmod(step, 1 << 32) for step in steps.tolist()):
                has_room = len(sets[above]) < _MOST_MARKS
                grown = sets[above] | {mark - 1} if mark and has_room else sets[above]
                reached.append(places.setdefault(grown, len(sets)))
                if len(places) > len(sets):
                    sets.append(grown)
            found[level] = np.array(reached)[which]
        return found, sets

    def outline(self) -> tuple[IntArray, IntArray, IntArray]:
        """The frames and depths that `add_outline` takes, and each stack's position in them."""
        levels, sizes = self._top_down(), np.ones(len(self), np.int32)
        for level, parents in reversed(levels):
            np.add.at(sizes, parents, sizes[level])
        positions = np.full(len(self), -1, np.int32)
        frames, depths = np.empty((2, len(self) - 1), np.uint32)
        for depth, (level, parents) in enumerate(levels):
            # A stack comes after its parent, and after all that lies below its earlier siblings.
            before = sizes[level].cumsum() - sizes[level]
            at = positions[parents] + 1 + before - before[parents.searchsorted(parents)]
            positions[level], frames[at], depths[at] = at, self._leaf[level], depth
        return frames, depths, positions


@dataclass(frozen=True, slots=True, eq=False)
class Profile:
    """Columns with one row for each time bucket, stack and owner, in order of time.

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
    # Those of them that debug files have named, each with whether it has lines too.
    described: Mapping[str, bool] = field(default_factory=dict)
    modes: str = ""  # those of perf's `u`, `k` and `h` to which the event was limited
    period: float | None = None  # where the rate varied: a sample's weight at the highest
    begins_at_thread: bool = False  # each stack's first frame is known to be a thread's name
    owners: Sequence[Owner] = ()
    # Places in `owners`; empty if the source does not know them.
    owner: IntArray = field(default_factory=lambda: np.zeros(0, np.uint16))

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
        owners: Iterable[Owner] = (),
    ) -> "Profile":
        """A row for each stack: the process, then its frames from the root, as records or names."""
        paths = list(stacks)
        weight, time = np.fromiter(weights, float), np.fromiter(times, float)
        counts, whose = np.fromiter(samples, np.uint32), list(owners)
        if kind not in get_args(Kind):
            raise ValueError(f"a profile's kind is one of {', '.join(get_args(Kind))}")
        if any(isinstance(path, str) or not path for path in paths):
            raise ValueError("a stack is a list of one or more frames")
        if len(weight) != len(paths) or not {len(time), len(counts)} <= {0, len(paths)}:
            raise ValueError("each stack needs one weight, and all or none a time and a count")
        if len(whose) not in (0, len(paths)):
            raise ValueError("all stacks or none need an owner")
        if not (np.isfinite([*weight, *time]).all() and (weight >= 0).all()):
            raise ValueError("weights and times must be finite, and no weight negative")
        frames = (Frame(one) if isinstance(one, str) else one for path in paths for one in path)
        ids = table.add_paths(table.add_frames(frames), np.fromiter(map(len, paths), int))
        whole = cls(
            table, kind, event or kind, unit, _SECONDS_IN.get(unit), ids, weight, time, counts
        )
        whole = replace(whole, owners=list(dict.fromkeys(whose)), owner=numbered(whose))
        return whole.rows(time.argsort(kind="stable")) if len(time) else whole

    @property
    def is_cpu_time(self) -> bool:
        """Only such a profile may be read as CPU seconds."""
        return self.kind == "cpu" and self.seconds_per_weight is not None

    @property
    def sample_count(self) -> int | None:
        return int(self.samples.sum(dtype=np.int64)) if len(self.samples) else None

    def within(self, span: Span) -> "Profile":
        return self if span == ALWAYS else self.rows(slice(*self.time.searchsorted(span)))

    def merged(self, stand_ins: IntArray) -> "Profile":
        """With each stack's stand-in in its place, and one row for each that is then alike."""
        stack = keys = stand_ins[self.stack]
        if len(self.owners) > 1 and len(self.owner):
            keys = stack.astype(np.int64) * len(self.owners) + self.owner
        order, firsts = equal_rows(run_starts(self.time), keys)
        samples = self.samples
        return replace(
            self,
            stack=stack[order[firsts]],
            weight=np.add.reduceat(self.weight[order], firsts),
            time=self.time[firsts] if len(self.time) else self.time,
            samples=np.add.reduceat(samples[order], firsts) if len(samples) else samples,
            owner=self.owner[order[firsts]] if len(self.owner) else self.owner,
        )

    def rows(self, rows: "slice | IntArray") -> "Profile":
        return replace(
            self,
            stack=self.stack[rows],
            weight=self.weight[rows],
            time=self.time[rows] if len(self.time) else self.time,
            samples=self.samples[rows] if len(self.samples) else self.samples,
            owner=self.owner[rows] if len(self.owner) else self.owner,
        )


def joined_owners(profiles: Sequence[Profile]) -> tuple[Sequence[Owner], IntArray]:
    """`owners` and `owner` for all their rows, one after another. Empty unless all know them."""
    if any(len(one.owner) != len(one.stack) for one in profiles):
        return (), np.zeros(0, np.int32)
    places: dict[Owner, int] = {}
    columns = [
        np.array([places.setdefault(own, len(places)) for own in one.owners], np.int32)[one.owner]
        for one in profiles
    ]
    return list(places), np.concatenate(columns)


def numbered(keys: Iterable[Hashable]) -> IntArray:
    """Equal keys get one number, counted from 0 as they first come."""
    numbers: dict[Hashable, int] = {}
    return np.fromiter((numbers.setdefault(key, len(numbers)) for key in keys), np.int32)


def equal_rows(buckets: IntArray, ids: IntArray) -> tuple[IntArray, IntArray]:
    """The order that brings together the rows of one bucket and id, and where each lot begins.

    `buckets` has each bucket's first row. The buckets stay in order.
    """
    bucket = np.repeat(np.arange(len(buckets)), np.diff(buckets, append=len(ids)))
    keys = bucket * (int(ids.max(initial=0)) + 1) + ids
    order = keys.argsort()
    return order, run_starts(keys[order])[: len(ids)]


def evened(samples: IntArray, weight: FloatArray, period: float | None) -> "IntArray | FloatArray":
    """Counts of samples that are in proportion to their time, even where the rate varied."""
    return samples if period is None else weight / period

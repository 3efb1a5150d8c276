"""Where each thread's wall time went: running, queued for a core, or blocked, and on what."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple, get_args

from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.profiles import ALWAYS, Frame, Span, StackTable

State = Literal["running", "queued", "blocked"]
# fmt: off
TimeCause = Literal[
    "cpu", "gc",
    "quota", "affinity", "contention",
    "memory", "disk", "network", "peer", "lock", "pipe", "sleep", "child", "stopped", "unknown",
]
# fmt: on
TIME_CAUSES: tuple[TimeCause, ...] = get_args(TimeCause)


class Party(NamedTuple):
    """A process on the same host."""

    process: str
    pid: int  # 0 where a recording had too many to keep

    def __str__(self) -> str:
        return f"{self.process} (pid {self.pid})" if self.pid else self.process


class Endpoint(NamedTuple):
    address: str
    port: int

    def __str__(self) -> str:
        return f"[{self.address}]:{self.port}" if ":" in self.address else f"{self[0]}:{self[1]}"


class Thread(NamedTuple):
    pid: int
    tid: int
    process: str
    name: str


class Activity(NamedTuple):
    """What a thread was doing. What is not known is None."""

    state: State
    # `cpu` while it runs. `quota`, `affinity`, `contention` or `unknown` while it is queued.
    cause: TimeCause
    call: str | None = None  # the system call in which it is blocked: "fsync"
    target: str | None = None  # the file, lock, pipe, peer or setting, as users see it
    holder: Party | None = None  # of the lock; the other end of a pipe or local socket; the child
    peer: Endpoint | None = None  # the other end of a TCP or UDP socket
    # It looks like a wait for work: a condition variable, a listener, a client's next request.
    is_idle: bool = False


RUNNING = Activity("running", "cpu")


class Stretch(NamedTuple):
    """One row of a `WallTime`."""

    start: float
    end: float
    thread: Thread
    activity: Activity
    seconds: float
    frames: Sequence[Frame | str] = ()  # from the root, without the process


@dataclass(frozen=True, slots=True, eq=False)
class WallTime:
    """Columns, in order of `start`. Over any span, a thread's rows add up to its life in it.

    A row's seconds lie somewhere between its start and end, and are taken to be spread evenly.
    Most rows cover one slice; that of a thread which never woke may cover many.
    Running and queued time are the kernel's own counts. Only blocked time is split by samples.
    """

    table: StackTable
    threads: Sequence[Thread]
    activities: Sequence[Activity]
    start: FloatArray
    end: FloatArray
    thread: IntArray  # places in `threads`
    activity: IntArray  # places in `activities`
    stack: IntArray  # ids in `table`: the process, and then the user stack if it is known
    seconds: FloatArray
    period: float = 0.0  # the usual time between two looks at a thread, which bounds the precision

    @classmethod
    def of(cls, table: StackTable, rows: Iterable[Stretch], period: float = 0.0) -> "WallTime":
        ordered = sorted(rows, key=lambda row: row.start)
        threads: dict[Thread, int] = {}
        activities: dict[Activity, int] = {}
        paths = [(row.thread.process, *row.frames) for row in ordered]
        frames = (Frame(one) if isinstance(one, str) else one for path in paths for one in path)
        thread = [threads.setdefault(row.thread, len(threads)) for row in ordered]
        activity = [activities.setdefault(row.activity, len(activities)) for row in ordered]
        return cls(
            table,
            list(threads),
            list(activities),
            np.array([row.start for row in ordered], float),
            np.array([row.end for row in ordered], float),
            np.array(thread, np.int32),
            np.array(activity, np.int32),
            table.add_paths(table.add_frames(frames), np.fromiter(map(len, paths), int)),
            np.array([row.seconds for row in ordered], float),
            period,
        )

    @property
    def span(self) -> Span | None:
        return (float(self.start[0]), float(self.end.max())) if len(self.start) else None

    def within(self, span: Span) -> "WallTime":
        """A row that straddles an edge is shared out by time."""
        if span == ALWAYS:
            return self
        some = self.rows(np.flatnonzero((self.end > span[0]) & (self.start < span[1])))
        start, end = np.maximum(some.start, span[0]), np.minimum(some.end, span[1])
        share = (end - start) / np.maximum(some.end - some.start, 1e-12)
        return replace(some, start=start, end=end, seconds=some.seconds * share)

    def rows(self, which: IntArray) -> "WallTime":
        return replace(
            self,
            start=self.start[which],
            end=self.end[which],
            thread=self.thread[which],
            activity=self.activity[which],
            stack=self.stack[which],
            seconds=self.seconds[which],
        )

    def binned(self, edges: FloatArray, group: IntArray, groups: int) -> FloatArray:
        """Seconds by group, and then by the bin between two edges. `group` has each row's."""
        found = np.zeros((groups, len(edges) - 1))
        rate = self.seconds / np.maximum(self.end - self.start, 1e-6)
        origin = edges[0]  # sums of Unix times would lose the fractions
        for number in np.unique(group).tolist():
            own = group == number
            starts = self.start[own] - origin
            times = np.concatenate([starts, np.maximum(self.end[own] - origin, starts + 1e-6)])
            order = times.argsort(kind="stable")
            times, level = times[order], np.concatenate([rate[own], -rate[own]])[order].cumsum()
            so_far = np.concatenate([[0.0], (level[:-1] * np.diff(times)).cumsum()])
            found[number] = np.diff(np.interp(edges - origin, times, so_far))
        return np.maximum(found, 0.0)

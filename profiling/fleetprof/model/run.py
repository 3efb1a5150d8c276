"""A run in memory: all that analysis and reports see. Times are Unix time on the controller."""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from fleetprof.model.names import Names
from fleetprof.model.profiles import StackTable
from fleetprof.model.readings import Event, Reading, Scalar, Series
from fleetprof.protocol.causes import Cause, Status

RunStatus = Literal["ok", "failed", "partial", "interrupted", "running"]
HostStatus = Literal["ok", "failed", "lost", "unreachable"]
POWER_CAP = "power-cap"


@dataclass(slots=True)
class HostRecord:
    name: str
    status: HostStatus = "ok"
    error: str | None = None
    # Flat: kernel, cpu_model, cpus, memory_bytes, governor, os, sysctl.<name>, ...
    facts: dict[str, Any] = field(default_factory=dict)
    clock_offset_ms: float | None = None
    clock_error_ms: float | None = None
    agent_cpu_seconds: float | None = None
    clean: bool | None = None  # None: the host could not be asked
    complete: bool = True  # all that it recorded is here
    lost_at: float | None = None  # when it fell silent, if the run then went on without it
    flaws: list[str] = field(default_factory=list)  # raw files that are not as they came
    is_gone: bool = False  # the host has no copy of the run any more
    variables: dict[str, str] = field(default_factory=dict)  # as text, with secrets masked
    kernel_id: str = ""  # equal for hosts that are one machine
    # Where hosts are one machine: the cores used outside this one, its neighbours' apps included.
    cpu_outside: Series | None = None

    @property
    def is_lost(self) -> bool:
        """Or was never reached."""
        return self.status in ("lost", "unreachable")


@dataclass(frozen=True, slots=True)
class AppMetric:
    """A number that the user's pattern reads from an app's output."""

    name: str
    better: Literal["higher", "lower"] | None = None
    unit: str = ""
    over_matches: Literal["last", "mean", "max", "min", "sum"] = "last"
    over_hosts: Literal["sum", "mean", "max", "min"] | None = None  # None: each is judged alone
    fail_above: float | None = None  # its own limit in a gate: 0.05 is 5%
    min: float | None = None  # outside these bounds, the round has failed
    max: float | None = None


@dataclass(slots=True)
class AppRecord:
    name: str
    kind: Literal["command", "service", "attach", "mpi", "pool", "imported"] = "command"
    metrics: list[AppMetric] = field(default_factory=list)
    decides: bool = True  # whether its runtime is part of a verdict


class Recorded(NamedTuple):
    """A number that a harness gave its window."""

    value: float
    unit: str = ""
    better: Literal["higher", "lower"] | None = None


@dataclass(slots=True)
class Window:
    """A stretch of the run: one that a harness opened, or one round of a repeated run."""

    id: str  # unique; the tables' `window`, and the folder below each app's: "suite/query,n=1"
    name: str
    start: float
    end: float
    labels: dict[str, str] = field(default_factory=dict)
    parent: str | None = None
    inherited: dict[str, str] = field(default_factory=dict)  # the labels of the windows around it
    # As each host stamped it, just outside its block. Samples and counts are cut by these.
    spans: dict[str, tuple[float, float]] = field(default_factory=dict)
    # (host, an execution's folder) -> the bytes of its stdout and stderr that fall in the window
    output: dict[tuple[str, str], list[tuple[int, int | None]]] = field(default_factory=dict)
    unseen_by: tuple[str, ...] = ()  # hosts that measured, but did not stamp both of its edges
    error: str | None = None  # its block did not do its work: "it raised KeyError"
    was_cut: bool = False  # its length says nothing: the run ended first, or its test was skipped
    overhead: float = 0.0  # the seconds of it that went to opening and closing those within it
    is_padded: bool = False  # its block was not timed, so its length is from the hosts' stamps
    recorded: dict[str, Recorded] = field(default_factory=dict)  # by name
    is_round: bool = False
    # The rest describe rounds.
    variant: str | None = None  # "threads=4" in a sweep
    warmup: bool = False
    profiled: bool = True  # False in the rounds that `--overhead` runs without collectors

    @property
    def seconds(self) -> float:
        """What its block took."""
        return max(0.0, self.end - self.start - self.overhead)

    @property
    def all_labels(self) -> dict[str, str]:
        return self.inherited | self.labels

    def span(self, host: str) -> tuple[float, float]:
        return self.spans.get(host, (self.start, self.end))


@dataclass(slots=True)
class Capture:
    """What one collector recorded of one execution."""

    collector: str
    reading: Reading
    cpu_seconds: float | None = None  # the collector's own cost while it recorded
    window: str | None = None  # set where the collector records each window apart (VTune)
    required: bool = False  # it was asked for by name
    began: bool = True  # False if the collector never had anything to record
    holed: tuple[str, ...] = ()  # the metrics whose totals lack an interval
    tasks: tuple[int, int] | None = None  # where it recorded only so many of so many tasks
    engine: str | None = None  # where its collector has several


class Stages(NamedTuple):
    """When an attempt at a pool's task reached each; None if it did not."""

    queued: float | None = None
    scheduled: float | None = None
    launched: float | None = None
    setup: float | None = None
    exec_start: float | None = None
    exec_stop: float | None = None
    done: float | None = None


@dataclass(slots=True)
class Execution:
    """One execution of an app on a host, or (app None) the whole host over the run."""

    host: str
    app: str | None
    folder: Path  # holds stdout, stderr, the scripts and the raw files
    status: Status | Literal["running"] = "ok"
    reason: str | None = None  # why the status is not ok
    exit: int | None = None
    start: float | None = None
    end: float | None = None
    command: str | None = None
    round: str | None = None  # a window's id
    rank: int | None = None
    task: str | None = None
    attempt: int = 1
    metrics: dict[str, float | None] = field(default_factory=dict)
    # By the id of a harness's window, the values of those metrics that have a match in it.
    window_metrics: dict[str, dict[str, float | None]] = field(default_factory=dict)
    metric_series: list[Series] = field(default_factory=list)  # every match, at its time
    captures: list[Capture] = field(default_factory=list)
    cause: Cause | None = None  # `reason` as a value
    stages: Stages = field(default=Stages())
    cpu_seconds: float | None = None  # of all its processes, whether or not it was recorded
    item: str | None = None  # what a pool's task was given
    teardown_failed: bool = False  # which leaves its status as it was
    # Of a service that was never ready, the sizes of stdout and stderr before we stopped it.
    unready_sizes: Sequence[int] = ()
    # Of an attached daemon: from its last sighting before each restart until it was recorded again.
    restarts: Sequence[tuple[float, float]] = ()

    @property
    def seconds(self) -> float | None:
        return None if self.start is None or self.end is None else self.end - self.start

    def restarted_in(self, span: tuple[float, float]) -> bool:
        first = bisect_right(self.restarts, span[0], key=lambda gap: gap[1])
        return first < len(self.restarts) and self.restarts[first][0] < span[1]

    @property
    def was_cut(self) -> bool:
        """Whether we stopped it, as `--duration` does, so that its runtime is not its own."""
        return self.status != "ok" or self.exit is None

    @property
    def job(self) -> tuple[str | None, ...]:
        """Equal for the ranks of one MPI job, and otherwise its own."""
        return self.app, self.round, self.task, self.host if self.rank is None else None

    @property
    def app_rank(self) -> int | None:
        """Its rank in an MPI app. The ranks of a pool's tasks come and go, and are not followed."""
        return self.rank if self.task is None else None


class GateSettings(NamedTuple):
    limit: float | None  # 0.05 is 5%
    fail_inconclusive: bool


@dataclass(slots=True)
class StoredRun:
    id: str
    folder: Path
    created: float
    status: RunStatus = "ok"
    tag: str | None = None
    commit: str | None = None  # of the code that was measured
    gate: GateSettings | None = None  # if its sweep was run as one
    command: list[str] = field(default_factory=list)  # what the user typed
    start_skew_ms: float | None = None
    hosts: dict[str, HostRecord] = field(default_factory=dict)  # in declared order
    apps: dict[str, AppRecord] = field(default_factory=dict)
    executions: list[Execution] = field(default_factory=list)
    # MPI launchers, and what prepared hosts for them, if all went well. Only their logs are used.
    auxiliary: list[Execution] = field(default_factory=list)
    stacks: StackTable = field(default_factory=StackTable)  # of all its profiles
    names: Names = field(default_factory=Names)
    # The source around its sampled lines, by a frame's build id and file, and then by line.
    sources: dict[tuple[str | None, str], dict[int, str]] = field(default_factory=dict)
    windows: list[Window] = field(default_factory=list)  # each after its parent
    # The rounds that were planned and in which nothing started: the variant of each, by its id.
    unbegun: dict[str | None, str | None] = field(default_factory=dict)
    order: dict[str | None, int] = field(default_factory=dict)  # of the planned rounds, by id
    events: list[Event] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # Metrics of the cluster as a whole, by their source: "balance", or POWER_CAP.
    cluster: list[Capture] = field(default_factory=list)

    def metrics_of(self, execution: Execution) -> list[Scalar]:
        """What the user's patterns read from its output, with their units."""
        declared = self.apps[execution.app].metrics if execution.app and execution.metrics else []
        return [Scalar(one.name, execution.metrics.get(one.name), one.unit) for one in declared]

    def overran(self, execution: Execution) -> bool:
        """Whether it was stopped later than its peers, since its host could not be told to."""
        lost_at = self.hosts[execution.host].lost_at
        was_stopped = execution.exit is None or execution.status != "ok"
        return lost_at is not None and was_stopped and (execution.end or lost_at) >= lost_at

    @property
    def lost_hosts(self) -> set[str]:
        return {name for name, host in self.hosts.items() if host.is_lost}

    @property
    def variants(self) -> dict[str | None, str | None]:
        """Of each round, by its id."""
        return {window.id: window.variant for window in self.windows if window.is_round}

    @property
    def planned_variants(self) -> list[str]:
        """In the order given, so that the first stays the base even if it could not start."""
        rounds = sorted(
            (self.variants | self.unbegun).items(), key=lambda r: self.order.get(r[0], 0)
        )
        return list(dict.fromkeys(name for _, name in rounds if name))

    @property
    def phases(self) -> list[tuple[float, str]]:
        """When each began: check, stage, measure, finish, collect."""
        return sorted((e.time, str(e.detail["phase"])) for e in self.events if e.name == "phase")

    @property
    def measuring_began(self) -> float | None:
        """The origin of findings' times and of the page's. An import has none."""
        return next((time for time, name in self.phases if name == "measure"), None)

    @property
    def power_cap(self) -> Reading | None:
        return next((one.reading for one in self.cluster if one.collector == POWER_CAP), None)

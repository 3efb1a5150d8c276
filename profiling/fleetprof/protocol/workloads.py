"""What a host is to run and measure. A workload's id, its `unit`, is also its folder."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

# Each has a script, `<collector>.<step>.sh`. With `resume`, a service's tool gets FLEETPROF_PAUSED.
# `stream` reads what the tool prints, as it records; `fold` reads its file afterwards.
Step = Literal["pause", "resume", "stop", "stream", "fold", "report"]


class Sign(TypedDict):
    """How a tool shows that it records.

    It answers on perf's control descriptors, to `text` if there is one; or its log matches `text`;
    or the file `text` has data; or it holds a descriptor whose name has `text`; or, failing all
    those, it first waits.
    """

    by: Literal["control", "log", "file", "descriptor", "waiting"]
    text: str


class Fallback(TypedDict):
    """What to change when a tool does not start, and its log matches `when`. It is used once."""

    when: str
    env: dict[str, str]
    script: str | None
    armed: Sign | None
    notes: list[str]


class Cleanup(TypedDict):
    """What is left to do once a tool runs. It is in the journal, for whoever has to take over."""

    stop: Literal["INT", "TERM"]
    steps: list[Step]
    discard: list[str]  # raw files to drop once the steps succeed


class ToolSpec(Cleanup):
    """A collector that is a program, started by the script `<name>.sh`."""

    kind: Literal["tool"]
    name: str
    required: bool
    # One process for the whole workload; one for each window; one whose counts are parted at
    # each edge of a window; or one that launches the app itself.
    mode: Literal["continuous", "per-window", "in-parts", "wrapping"]
    windows: str | None  # per-window: the name of those to record, or else the outermost
    windows_only: bool  # per-window: record nothing outside them
    armed: Sign
    stopped: str | None  # a pattern in its log that says it has let go of the app
    late: str | None  # start it only once a process maps a file that matches
    one_process: bool  # it sees no children that were there before it attached
    exclusive: bool  # only one such tool can record on a host at a time
    stdout: str | None  # the file for its output
    tail: str | None  # a file to stream live
    interval: float  # at which that file grows
    fallbacks: list[Fallback]
    gives_way: bool  # it stops once the app switches context so often that it would slow it
    removes_maps: bool  # with `stream`: the JIT maps of the app's processes


class SamplerSpec(TypedDict):
    """A collector that is one of the agent's own readers of /proc or /sys."""

    kind: Literal["sampler"]
    name: str
    required: bool
    sampler: str
    interval: float


class StacksSpec(TypedDict):
    """A recording by the agent's own sampler of call stacks."""

    kind: Literal["stacks"]
    name: str
    required: bool
    frequency: int
    is_rate_chosen: bool  # by the user
    has_callers: bool
    removes_maps: bool


class WaitsSpec(TypedDict):
    """A recording of where each thread's wall time goes."""

    kind: Literal["waits"]
    name: str
    required: bool
    frequency: int
    salt: str  # for the marks of variables' values. It is the same on all hosts, and never stored.


class InterpretersSpec(TypedDict):
    """A recording by py-spy of each Python that the app turns out to run."""

    kind: Literal["interpreters"]
    name: str  # also that of its program
    required: bool
    binary: str  # a pattern for an interpreter's file in /proc/PID/maps; its group is the name
    least_cpu: float  # seconds that one must have used
    path: str | None  # None: the program is to be looked for
    spare: list[int] | None  # the version of the one that the controller can send
    rate: int
    is_rate_chosen: bool
    pauses: bool
    by_gil: bool  # sample only the thread that holds the GIL


CollectorSpec = ToolSpec | SamplerSpec | StacksSpec | WaitsSpec | InterpretersSpec


class About(TypedDict):
    """What a workload is to the run. The host copies it into the journal."""

    app: str | None  # None: the whole host
    round: str | None
    rank: int | None
    task: int | None
    attempt: int
    # It is not the app itself: it starts its ranks, prepares a host for them, or serves them.
    role: Literal["launcher", "helper", "aside"] | None
    profiled: bool
    command: str | None
    queued: float | None  # these two are a task's, on the controller's clock
    scheduled: float | None
    item: NotRequired[str]  # a task's, if its pool has a list of them


class Workload(TypedDict):
    id: str
    about: About
    background: bool  # it has no end of its own, so being stopped is no fault
    deferred: bool  # it is measured only from the command `measure` on
    auto: bool  # it starts at once, with no `release`
    scripts: dict[str, str]  # by file name
    collectors: list[CollectorSpec]


class HostSpec(Workload):
    kind: Literal["host"]
    duration: float | None
    idle: bool  # it is no reason to go on once the controller is gone


class Target(TypedDict):
    by: Literal["pid", "pidfile", "name", "program", "container"]
    text: str


class AttachedSpec(Workload):
    kind: Literal["attached"]
    attach: Target
    may_end: bool  # its end ends the round, and so is no fault
    patience: float | None  # for it to come back after a restart; None: until it is stopped


class Readiness(TypedDict):
    by: Literal["port", "log", "command", "starting"]
    text: str
    timeout: float


class LaunchedSpec(Workload):
    kind: Literal["launched"]
    cwd: str
    env: dict[str, str]
    added: NotRequired[dict[str, str]]  # by collectors, to variables of its command alone
    sudo: bool
    gated: bool
    timeout: float | None  # running longer is a fault
    lifetime: float | None  # after this long it is stopped, in good order
    clock_shift: float | None  # to the controller's clock, if its output is to be stamped
    has_patterns: bool  # for metrics, which need to know when its output came
    ready: Readiness | None
    rendered: dict[str, str]
    links: list[str]  # to shipped files, from a task's own folder
    fetch: list[str] | None  # None: whatever its command wrote
    sweep: bool  # end what it leaves behind as soon as it is done


WorkloadSpec = HostSpec | AttachedSpec | LaunchedSpec

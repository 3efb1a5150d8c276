"""The lines of a host's journal. They are stored with the run, and so are part of its format.

Times are on the host's monotonic clock.
"""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from fleetprof.protocol.causes import Reason, Status
from fleetprof.protocol.workloads import About, Cleanup


class _Event(TypedDict):
    # The journal adds these.
    n: NotRequired[int]
    t: NotRequired[float]


Moment = Literal["measuring", "measured", "signalled"]


class OutputSizes(TypedDict, total=False):
    """Of stdout and stderr, at those of these moments that the app had."""

    measuring: list[int]  # a service's start-up was over
    measured: list[int]  # it was to be stopped
    signalled: list[int]  # and its collectors had let go


class Result(TypedDict):
    status: Status
    reason: Reason | None
    exit: int | None
    setup: float | None
    start: float | None
    end: float | None
    cpu: NotRequired[float]  # seconds that a task's processes used, whether profiled or not
    output: NotRequired[OutputSizes]  # if it `has_patterns`, or was never ready
    command: str | None  # the name of an attached process; never its arguments
    note: str | None
    unmatched: list[str]  # patterns of `fetch`


class ProcessName(TypedDict):
    pid: int
    command: str
    signal: NotRequired[str]  # that ended it


class Setting(TypedDict):
    path: str
    value: str


class Settled(_Event):
    """The host is ready for a round: its settings are made, or the last round's processes gone."""

    e: Literal["begun", "swept"]
    max_bytes: NotRequired[int]  # in the first, for whoever takes over


class Trouble(_Event):
    """`refused` keeps the run from starting; after a `problem` it goes on, or ends in order."""

    e: Literal["refused", "problem"]
    text: str
    traceback: NotRequired[str]  # of a bug in the agent


class Prepared(_Event):
    e: Literal["unit"]
    unit: str
    background: bool
    about: About


class Reached(_Event):
    e: Literal["armed", "ready", "measuring"]
    unit: str


class Started(_Event):
    e: Literal["started"]
    unit: str
    at: float
    pid: int | None


class Over(_Event, Result):
    """`exited`: its command has ended. `done`: so have its collectors, teardown and fetch."""

    e: Literal["exited", "done"]
    unit: str


class OfRecording(_Event):
    unit: str
    collector: str
    window: str | None


class ToolStarted(OfRecording):
    e: Literal["collector"]
    pid: int
    start: int | None  # in the kernel's ticks; with the pid, it names one process for good
    env: dict[str, str]
    spec: Cleanup


class SliceWriter(TypedDict):
    """The process that folds a recording's stacks as it goes on."""

    pid: int
    start: int | None


class Recording(OfRecording):
    e: Literal["recording"]
    origin: float | None  # from which the tool counts its times
    wall: float  # Unix time minus monotonic time
    slices: NotRequired[SliceWriter | None]


class Unarmed(OfRecording):
    e: Literal["unarmed"]
    words: str
    required: bool
    is_explained: NotRequired[bool]  # the words are the agent's own, and no tool's


class Wanted(_Event):
    """The host lacks a collector's program, and has a use for it now."""

    e: Literal["wanted"]
    program: str


class Edge(TypedDict):
    window: str
    begins: bool


class RecordingResult(TypedDict):
    status: Literal["ok", "unarmed", "unused", "died", "interrupted", "hung", "orphaned"]
    cpu: float | None
    enabled: float | None
    end: float | None
    cut: Edge | None  # at which another part took over
    exit: int | None
    waited: float | None
    words: str
    notes: list[str]
    switches: NotRequired[int | None]  # a second: so many that it stopped early, to spare the app
    missed: NotRequired[
        float | None
    ]  # CPU seconds, of processes that joined the app after it began


class Recorded(OfRecording, RecordingResult):
    e: Literal["recorded"]


class Processed(OfRecording):
    e: Literal["processed"]
    lead: float | None  # of the monotonic clock over the one that stamped the samples
    failure: str | None
    words: str | None


class Marked(_Event):
    e: Literal["mark"]
    window: str
    begins: bool
    at: float
    output: dict[str, list[int]]  # by unit: the sizes of stdout and stderr
    # By unit and collector: the time of the row with which a tool ended an interval for this edge.
    rows: NotRequired[dict[str, dict[str, float]]]


class Returned(_Event):
    """An attached daemon has restarted, and is recorded again."""

    e: Literal["returned"]
    unit: str
    pid: int
    since: float  # when the old process was last seen
    at: float
    window: str | None  # the folder of the new recordings


class Expecting(_Event):
    e: Literal["expecting"]
    job: str


class Enrolled(_Event):
    """A process that a launcher started is this run's to end."""

    e: Literal["enrolled"]
    pid: int
    start: int


class GroupMade(_Event):
    """A folder in /sys that is to be removed at the end."""

    e: Literal["group"]
    path: str


class Capped(_Event):
    e: Literal["cap"]
    action: int | None  # None: the lease ran out
    percent: float
    error: str | None


class Killed(_Event):
    e: Literal["ended"]
    unit: str | None
    count: int
    processes: list[ProcessName]


class Ending(_Event):
    e: Literal["ending"]
    status: Status
    reason: Reason


class Finished(_Event):
    e: Literal["finished"]
    left: list[ProcessName]
    restored: list[Setting]
    failures: list[str]
    complete: bool  # if not, whoever attaches next has work to do
    cpu: float


Event = (
    (Settled | Trouble | Prepared | Reached | Started | Returned | Over)
    | (ToolStarted | Recording | Unarmed | Recorded | Processed | Wanted)
    | (Marked | Expecting | Enrolled | GroupMade | Capped | Killed | Ending | Finished)
)


def leftovers(finished: Finished) -> list[str]:
    """What a host could not clean up, for people."""
    living = [f"{one['command']} (pid {one['pid']}) would not end." for one in finished["left"]]
    return living + finished["failures"]

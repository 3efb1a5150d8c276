"""Messages and records that never leave a host."""

from typing import Any, Literal, NotRequired, TypeAlias

from typing_extensions import TypedDict

from fleetprof.protocol.requests import Identity, Login

# For the agent to annotate with, since importing `typing` would add 4 ms to each start.
Json: TypeAlias = Any


class RunRecord(Identity):
    """run.json, in a run's folder."""

    boot: str
    root: bool  # its agent runs as root
    protocol: int


class HeldSetting(TypedDict):
    path: str
    was: str
    boot: str


class Call(TypedDict):
    """A stub asks what to run."""

    op: Literal["call"]
    job: str
    rank: int | None
    pid: int


class Spawned(TypedDict):
    op: Literal["spawned"]
    pid: int


class Exited(TypedDict):
    op: Literal["exited"]
    code: int


class Launch(TypedDict):
    """What a stub is to run. The descriptors come beside the message."""

    e: Literal["launch"]
    argv: list[str]
    env: dict[str, str]
    locale: dict[str, str | None]
    user: Login | None
    cpus: list[int] | None
    cwd: str
    tag: int
    fds: list[int]


class Leave(TypedDict):
    """The stub may go. If it has run nothing, `code` is its own."""

    e: Literal["leave"]
    code: int


FromStub = Call | Spawned | Exited
ToStub = Launch | Leave


class Opening(TypedDict):
    op: Literal["open"]
    key: int
    pids: list[int] | None  # None: the whole host
    is_under_way: bool  # so those may have started others since
    is_enabled: bool
    is_foreign: NotRequired[bool]  # we did not start them, so must not signal or pause them


class OpenRecording(Opening):
    folder: str  # for its slices
    frequency: int
    has_callers: bool
    removes_maps: bool  # the app was given flags that make a runtime write one


class OpenWaits(Opening):
    stem: str  # of its files
    frequency: int
    is_launched: bool  # by us
    is_from_gate: bool  # the app waits there, and is measured from when that opens
    room: int  # in bytes, for all recordings
    salt: str


class Cut(TypedDict):
    """A window has begun or ended, and so should a slice of waits."""

    op: Literal["cut"]
    key: int
    at: float


class RecordingEdge(TypedDict):
    op: Literal["enable", "close"]
    key: int
    at: float


class Join(TypedDict):
    """These have become part of the app, with their descendants."""

    op: Literal["join"]
    key: int
    pids: list[int]


class Storm(TypedDict):
    """The app switches context so often that events on its threads slow it."""

    op: Literal["storm"]
    key: int
    switches: int  # a second
    may_slow_down: bool


class SamplerReply(TypedDict):
    """To `open`, with `cpu` to `close`, and with `asks_at_end` to neither."""

    key: int
    failure: str | None
    cpu: float | None
    is_per_task: NotRequired[bool]
    asks_at_end: NotRequired[bool]  # the app has a JVM, which must live until `close` is answered


ToSampler = OpenRecording | RecordingEdge | Join | Storm
ToRecorder = OpenWaits | RecordingEdge | Join | Cut


class Interpreter(TypedDict):
    pid: int
    program: str  # names it until it ends, or runs another
    binary: str
    tells_threads: bool  # py-spy can tell which of its threads run, without pausing it


class SpyOrder(TypedDict):
    """To the process that runs py-spy: what has happened until `at`."""

    at: float
    edges: list[tuple[float, str]]  # of windows, each with the kind of stretch that it begins
    interpreters: list[Interpreter]  # those that have run


class SpyReport(TypedDict):
    """That process's file, which does go home."""

    by_gil: bool
    read: int  # samples
    unread: int
    lost: int  # recordings
    failure: NotRequired[str]

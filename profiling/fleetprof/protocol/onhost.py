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


class OpenRecording(TypedDict):
    op: Literal["open"]
    key: int
    folder: str  # for its slices
    pids: list[int] | None  # None: the whole host
    is_under_way: bool  # so those may have started others since
    is_enabled: bool
    frequency: int
    has_callers: bool


class RecordingEdge(TypedDict):
    op: Literal["enable", "close"]
    key: int
    at: float


class Storm(TypedDict):
    """The app switches context so often that events on its threads slow it."""

    op: Literal["storm"]
    key: int
    switches: int  # a second
    may_slow_down: bool


class SamplerReply(TypedDict):
    """To `open`, and with `cpu` to `close`."""

    key: int
    failure: str | None
    cpu: float | None
    is_per_task: NotRequired[bool]


ToSampler = OpenRecording | RecordingEdge | Storm

"""The lines of `controller.jsonl`. Times are Unix time on the controller."""

from typing import Literal, NotRequired

from pydantic import FiniteFloat
from typing_extensions import TypedDict

from fleetprof.protocol.replies import Obstacle

PhaseName = Literal["check", "stage", "measure", "wait", "finish", "collect"]


class _Entry(TypedDict):
    t: NotRequired[float]  # the log adds it


class Phase(_Entry):
    e: Literal["phase"]
    phase: PhaseName


class Warned(_Entry):
    e: Literal["warning"]
    text: str


class RoundBegun(_Entry):
    e: Literal["round"]
    id: str
    labels: dict[str, str]
    variant: str | None
    warmup: bool
    profiled: bool


class Wave(_Entry):
    """These units, by host, were released at one instant."""

    e: Literal["wave"]
    units: dict[str, list[str]]


class WindowBegun(_Entry):
    e: Literal["begin"]
    id: str
    name: str
    labels: dict[str, str]
    parent: str | None


class BlockTime(TypedDict):
    """Of the harness's own work in a window."""

    start: float
    end: float
    overhead: float  # seconds between those in which it waited for the windows within


class OwnNumber(TypedDict):
    value: FiniteFloat
    unit: str
    better: Literal["higher", "lower"] | None


class WindowEnded(_Entry):
    e: Literal["end"]
    id: str
    error: NotRequired[str | None]
    cut: NotRequired[bool]
    block: NotRequired[BlockTime]
    recorded: NotRequired[dict[str, OwnNumber]]


class PoolBegun(_Entry):
    e: Literal["pool"]
    app: str
    slots: dict[str, int]


class TaskCancelled(_Entry):
    e: Literal["cancelled"]
    app: str
    task: int


class TaskUnsent(_Entry):
    """Its template failed, so no host has a word on it."""

    e: Literal["failure"]


class Outcome(_Entry):
    """A controller is through. `collect`, which only finishes a run, gives the first key alone."""

    e: Literal["outcome"]
    interrupted: bool
    complete: NotRequired[bool]
    failed: NotRequired[bool]  # before any app started


class Clock(_Entry):
    e: Literal["clock"]
    host: str
    shift: float  # added to the host's monotonic time, it gives the controller's time
    error: float  # half the round trip
    offset: float  # the host's wall clock minus the controller's


class HostTrouble(_Entry):
    e: Literal["trouble"]
    host: str
    text: str
    lost: bool


class LeftBehind(TypedDict):
    """The files that did not come home for one reason."""

    why: Obstacle
    is_asked: bool  # they are our own data, or `fetch` names them
    count: int
    size: int
    names: list[str]  # the first few


class Collected(_Entry):
    e: Literal["collected"]
    host: str
    files: int
    size: int
    whole: NotRequired[int]  # the limit that would let all of it through
    left: NotRequired[list[LeftBehind]]
    unmatched: NotRequired[dict[str, list[str]]]  # by app, the patterns that gave nothing


class HostChange(_Entry):
    """Its copy of the run may be slow in `removing`, stay `unremoved`, or be `gone` unfetched.

    A copy that is `borrowed` may be a colleague's, and is left for them.
    """

    e: Literal[
        "silent", "back", "unverified", "removing", "removed", "unremoved", "gone", "borrowed"
    ]
    host: str
    text: NotRequired[str]


RunEntry = (Phase | Warned | RoundBegun | Wave | WindowBegun | WindowEnded) | (
    PoolBegun | TaskCancelled | TaskUnsent | Outcome
)
HostEntry = Clock | HostTrouble | Collected | HostChange

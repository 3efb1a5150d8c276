"""What a supervisor is told. The outcome of a command comes as events."""

from typing import Literal, NotRequired

from typing_extensions import TypedDict

from fleetprof.protocol.causes import Reason, Status
from fleetprof.protocol.events import Result
from fleetprof.protocol.workloads import LaunchedSpec, WorkloadSpec

# Who follows the journal. `kill-stragglers` spares a run that has a "controller". A supervisor of
# another version cannot be asked, so its followers are "unknown".
Role = Literal["controller", "detached", "killer", "unknown"]


class _Command(TypedDict):
    # A link numbers its commands, and sends each again until it is acknowledged. A supervisor
    # obeys only a number above the last one from that sender, so nothing is done twice.
    sender: NotRequired[str]
    ack: NotRequired[int]


class Follow(_Command):
    op: Literal["follow"]
    seen: int
    role: Role


class AskRoles(_Command):
    op: Literal["roles"]


class Prepare(_Command):
    op: Literal["prepare"]
    workload: WorkloadSpec


class Release(_Command):
    op: Literal["release"]
    units: list[str]
    at: float  # on the host's monotonic clock
    quiet_until: float  # the agent does no work of its own before then


class Measure(_Command):
    op: Literal["measure"]
    units: list[str]


class Stop(_Command):
    op: Literal["stop"]
    units: list[str]
    status: Status
    reason: Reason


class Conclude(_Command):
    """End a task that ran as ranks, with the status, reason, exit and start that they gave it."""

    op: Literal["conclude"]
    unit: str
    result: Result


class Sweep(_Command):
    op: Literal["sweep"]
    drop_caches: bool


class WindowName(TypedDict):
    id: str
    name: str


class Mark(_Command):
    op: Literal["mark"]
    window: WindowName
    begins: bool


class Expect(_Command):
    """A launcher is about to start these ranks here, each as a stub that calls the supervisor."""

    op: Literal["expect"]
    job: str
    ranks: dict[str, LaunchedSpec]
    adopt: bool  # the launcher's daemon is this run's to end
    hello: bool  # the stubs only show that the launcher reaches this host


class Unexpect(_Command):
    op: Literal["unexpect"]
    job: str
    result: Result  # for the ranks that never called


class Cap(_Command):
    op: Literal["cap"]
    percent: float
    action: int
    lease: float


class Renew(_Command):
    op: Literal["renew"]
    lease: float


class Finish(_Command):
    op: Literal["finish"]
    status: Status
    reason: Reason
    wait: float | None  # for collectors to flush
    hurry: bool


Command = (Follow | AskRoles | Prepare | Release | Measure | Stop | Conclude) | (
    Sweep | Mark | Expect | Unexpect | Cap | Renew | Finish
)

"""What a relay is asked. Each docstring gives the answer's type; with none, the answer is null."""

from typing import Literal

from typing_extensions import TypedDict

from fleetprof.protocol.commands import Role
from fleetprof.protocol.events import ProcessName
from fleetprof.protocol.replies import Piece
from fleetprof.protocol.workloads import Target


class Ping(TypedDict):
    """A `Pong` comes in place of an answer."""

    op: Literal["ping"]
    sent: float


class Survey(TypedDict):
    """-> Surveyed"""

    op: Literal["survey"]
    workdir: str


class Surveyed(TypedDict):
    facts: dict[str, int | str]
    boot: str
    is_root: bool
    workdir: str
    free_bytes: int | None  # None: it cannot be written to
    noexec: bool
    allowed_cpus: list[int]
    ends_at_logout: bool  # logind kills all that a closed connection leaves
    profile_trouble: str | None  # why the login profile gave no PATH
    pmu_events: list[str]


class Which(TypedDict):
    """-> str | None"""

    op: Literal["which"]
    names: list[str]


class RunProgram(TypedDict):
    """-> Ran"""

    op: Literal["run"]
    argv: list[str]
    seconds: float


class Ran(TypedDict):
    code: int | None  # None: time ran out
    output: str


class Locate(TypedDict):
    """-> int, a pid"""

    op: Literal["locate"]
    target: Target


class TrySampler(TypedDict):
    """Refused, with the remedy, unless the agent has such a sampler and it can work here."""

    op: Literal["try_sampler"]
    sampler: str
    sysfs: str


class MayCap(TypedDict):
    """-> bool"""

    op: Literal["may_cap"]
    sysfs: str


class Login(TypedDict):
    uid: int
    gid: int
    groups: list[int]
    env: dict[str, str]
    umask: int
    limits: list[list[int]]  # soft and hard


class Elevate(TypedDict):
    """-> Elevated. Then comes a new handshake, with an agent that runs as root."""

    op: Literal["elevate"]
    stage: str
    password: str | None


class Elevated(TypedDict):
    login: Login
    wants_password: bool


class ServeFor(TypedDict):
    op: Literal["serve_for"]
    login: Login


class Identity(TypedDict):
    run: str
    host: str
    hostname: str
    token: str
    tag: int


class Create(TypedDict):
    op: Literal["create"]
    workdir: str
    identity: Identity


class Upload(TypedDict):
    """It gets no answer. A failure is the refusal of `start`."""

    op: Literal["upload"]
    piece: Piece


class SendProgram(TypedDict):
    """A piece of a collector's program. It gets no answer, and may come while the run goes on."""

    op: Literal["program"]
    piece: Piece


class Tuning(TypedDict):
    sysctl: dict[str, str]
    governor: str | None


class Orders(TypedDict):
    """What holds for the whole run on one host."""

    timeout: float
    is_lease: bool  # the timeout runs only while no controller follows the run
    wait: float
    max_bytes: int
    sysfs: str
    collector_cpus: list[int]
    tune: Tuning
    live: float | None  # how often to look for new samples to stream; None: never


class Start(TypedDict):
    op: Literal["start"]
    orders: Orders


class Open(TypedDict):
    """-> Opened, or None if the folder is not there"""

    op: Literal["open"]
    path: str


class Opened(TypedDict):
    needs_root: bool
    same_boot: bool
    has_journal: bool  # if not, it never started, or its removal has begun
    # Of the agent that made the folder. The supervisor of another version is never spoken to:
    # its journal is read from the file, and `finish` becomes a signal.
    protocol: int


class Attach(TypedDict):
    """-> bool, whether there is a supervisor to follow. The journal comes either way."""

    op: Literal["attach"]
    seen: int
    role: Role
    wait: float | None


class ListRuns(TypedDict):
    """-> list[RunOnHost]"""

    op: Literal["runs"]
    workdir: str


# "elsewhere": on another host that shares the file system.
RunState = Literal["staging", "running", "abandoned", "finished", "elsewhere"]


class RunOnHost(TypedDict):
    run: str
    host: str
    token: str
    path: str
    is_here: bool
    state: RunState
    roles: list[Role]
    processes: list[ProcessName]


class Allowance(TypedDict):
    """In bytes. Of each sort, the smallest files go first."""

    total: int  # our own data takes its share first
    asked: int  # then what patterns of `fetch` match
    unasked: int  # then what the other apps wrote


class Fetch(TypedDict):
    """-> Fetched. A `Total` comes first, and then the files."""

    op: Literal["fetch"]
    have: dict[str, str]  # checksums, by name
    allowance: Allowance


class Fetched(TypedDict):
    unmatched: dict[str, list[str]]  # by app, the patterns that gave nothing
    needs_root: bool  # to read what another user owns


class Read(TypedDict):
    """-> int, the size of the piece that is the answer's payload"""

    op: Literal["read"]
    name: str
    offset: int


class Remove(TypedDict):
    """-> Removal. After `seconds` the answer comes anyway, and the work goes on."""

    op: Literal["remove"]
    seconds: float


Removal = Literal["done", "going", "needs-root"]


class Dislodge(TypedDict):
    """-> Dislodged. Wake a stopped supervisor or keeper. If neither is, kill the supervisor."""

    op: Literal["dislodge"]
    may_kill: bool


Dislodged = Literal["woken", "killed", "untouched", "needs-root"]


class Copy(TypedDict):
    """The payload is a part of the host's copy of the run's record. It gets no answer."""

    op: Literal["copy"]
    offset: int


class ReadCopy(TypedDict):
    """-> int, as for `Read`"""

    op: Literal["read_copy"]
    offset: int


Request = (
    (Ping | Survey | Which | RunProgram | Locate | TrySampler | MayCap | Elevate | ServeFor)
    | (Create | Upload | Start | Open | Attach | ListRuns | Fetch | Read | Remove)
    | (Dislodge | Copy | ReadCopy | SendProgram)
)

"""The circumstances of an execution that tell causes apart. What is not known is None."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fleetprof.model.profiles import Span
from fleetprof.model.wall_time import Endpoint, Party


@dataclass(frozen=True, slots=True)
class Cgroup:
    """The tightest limits on an app, from its own cgroup and those above it."""

    quota: float | None = None  # in cores
    quota_setting: str | None = None  # where it is set: "cpu.max of /system.slice/db.service"
    throttled_seconds: float | None = None
    memory_limit: int | None = None  # in bytes
    memory_setting: str | None = None
    memory_hits: int | None = None  # how often the limit was reached
    oom_kills: int | None = None
    io_limits: Sequence[str] = ()  # each as users see it, with its place


@dataclass(frozen=True, slots=True)
class Connection:
    """The TCP connections between an app and one server, or one client host, taken together.

    Counts are of the time in which the app was recorded.
    """

    local: Endpoint  # the port of the side that connected is 0
    remote: Endpoint
    is_outgoing: bool  # the app connected, and so is the client
    count: int = 1
    least_rtt: float | None = None  # in seconds. It is the link's alone.
    rtt: float | None = None  # smoothed, and so with queues and the other end's thinking
    segments_sent: int = 0  # of data
    segments_received: int = 0
    retransmits: int = 0
    out_of_order: int = 0  # of those received, as all are that follow a lost one
    bytes_sent: int = 0
    bytes_received: int = 0
    sending_seconds: float | None = None  # with data unsent or not yet acknowledged
    receiver_limited_seconds: float | None = None  # of those, held up by a full receiver
    silences: Sequence[Span] = ()  # in which it sent data again, and none was acknowledged


@dataclass(frozen=True, slots=True)
class Neighbour:
    """A process that is not the app's, and that used the host while the app ran."""

    party: Party
    cpu_seconds: float
    start: float  # of the time in which it was seen at work
    end: float
    io_bytes: int | None = None
    cpus: Sequence[int] | None = None  # that it may use
    is_ours: bool = False  # it belongs to another app of the run


@dataclass(slots=True)
class Context:
    cgroup: Cgroup = field(default_factory=Cgroup)
    cgroups: Mapping[int, Cgroup] = field(default_factory=dict)  # of a whole host, by pid
    cpus: Sequence[int] | None = None  # that the threads which ran or queued most may use
    nice: int | None = None  # of those threads
    major_faults: int | None = None
    build_ids: Mapping[str, str] = field(default_factory=dict)  # of all that it maps, by file name
    tuning: Mapping[str, str] = field(default_factory=dict)  # variables known to tune programs
    # Of the other variables, a mark that is equal within one run where the values are.
    other_variables: Mapping[str, str] = field(default_factory=dict)
    programs: frozenset[str] = frozenset()  # of the app's, those found to have these variables
    addresses: Sequence[str] = ()  # the host's own, without those of loopback
    listening: Sequence[int] = ()  # the app's ports
    connections: Sequence[Connection] = ()
    neighbours: Sequence[Neighbour] = ()  # the busiest first

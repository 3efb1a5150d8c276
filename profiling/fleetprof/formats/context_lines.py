"""The lines of a context file, checked against their types. A host is not trusted."""

import functools
from typing import Annotated, Literal, NotRequired

from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

MOST_CPUS = 8192
Time = Annotated[float, Field(ge=0, le=1e10)]
Count = Annotated[int, Field(ge=0, lt=1 << 64)]
Text = Annotated[str, Field(max_length=8192)]
Port = Annotated[int, Field(ge=0, le=65535)]
Cpus = Annotated[
    str, Field(max_length=32768, pattern=r"^[0-9]{1,4}(-[0-9]{1,4})?(,[0-9]{1,4}(-[0-9]{1,4})?)*$")
]


class Host(TypedDict):
    cpus: Annotated[int, Field(ge=1, le=MOST_CPUS)] | None
    addresses: list[Text]


class Limits(TypedDict):
    quota: tuple[Annotated[float, Field(gt=0, le=1e12)], Text] | None  # cores, and the setting
    memory: tuple[Count, Text] | None
    io: list[Text]


class MemoryEvents(TypedDict, total=False):
    hits: Count
    oom_kills: Count
    evicted: Count  # pages
    refaults: Count  # pages that were needed again


class Placement(TypedDict):
    cpus: Cpus
    nice: Annotated[int, Field(ge=-20, le=19)] | None
    pinned: NotRequired[list[tuple[Count, Cpus]]]  # by tid, where threads differ


class Environment(TypedDict):
    tuning: dict[Text, Text]
    marks: dict[Text, Text]


class Traffic(TypedDict):
    """Since the last line of these connections. Times are in microseconds."""

    local: tuple[Text, Port]
    remote: tuple[Text, Port]
    outgoing: bool
    new: Count
    rtt: NotRequired[Count]
    least_rtt: NotRequired[Count]
    segments_sent: NotRequired[Count]
    segments_received: NotRequired[Count]
    retransmits: NotRequired[Count]
    out_of_order: NotRequired[Count]
    bytes_sent: NotRequired[Count]
    bytes_received: NotRequired[Count]
    sending: NotRequired[Count]
    receiver_limited: NotRequired[Count]


class Others(TypedDict):
    start: Time
    end: Time
    # Each one's pid, name, CPU seconds, bytes of I/O and CPUs, and whether it is the run's.
    uses: list[tuple[Count, Text, Time, Count | None, Cpus | None, bool]]


class Limited(TypedDict):
    limits: NotRequired[Limits]
    throttled: NotRequired[tuple[Time, Text]]  # seconds summed over CPUs, and the setting
    moved: NotRequired[bool]  # under a quota, whose throttling so far is not known
    memory: NotRequired[MemoryEvents]


class HostCgroup(Limited):
    name: Text
    pids: NotRequired[list[Count]]  # new ones


class Look(Limited):
    """Counts are since the look before. The rest is there only when it has changed."""

    t: Time
    n: NotRequired[Count]  # its place among the lines of its recorder
    end: NotRequired[bool]
    host: NotRequired[Host]
    cgroups: NotRequired[list[HostCgroup]]  # of a whole host, those that have limits
    major_faults: NotRequired[Count]
    placement: NotRequired[Placement]
    build_ids: NotRequired[dict[Text, Text]]
    environment: NotRequired[Environment]
    program: NotRequired[Text]  # in which the environment was last found
    listening: NotRequired[list[Port]]  # new ones
    sockets: NotRequired[Literal["many", "hidden"]]  # why some connections are missing
    connections: NotRequired[list[Traffic]]
    neighbours: NotRequired[list[Others]]


@functools.cache
def _adapter() -> TypeAdapter[Look]:
    return TypeAdapter(Look)


def look_of(line: str) -> Look:
    """Raises ValueError."""
    return _adapter().validate_json(line, strict=True)


@functools.lru_cache(1024)
def cpus_in(text: str) -> frozenset[int]:
    """Of a list as the kernel spells it: `0-3,8`."""
    cpus: set[int] = set()
    for part in text.split(","):
        first, _, last = part.partition("-")
        # The parts are in order. Were they not, a hostile list could take minutes.
        cpus.update(range(max(int(first), len(cpus)), min(int(last or first) + 1, MOST_CPUS)))
    return frozenset(cpus)

"""A host's processes but for our own, as the kernel counted their CPU time."""

from collections.abc import Sequence
from typing import NamedTuple


class CountedProcess(NamedTuple):
    pid: int
    name: str  # its last, of which the kernel keeps 15 bytes
    user: str | None
    container: str | None
    cpu: float  # in seconds
    brief: float  # those of its children that no look saw
    is_new: bool  # it began during the recording
    has_ended: bool  # so `cpu` lacks its last moments


class ProcessTable(NamedTuple):
    seconds: float  # that it covers
    processes: Sequence[CountedProcess]

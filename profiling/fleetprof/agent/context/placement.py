"""The CPUs that an app's busy threads may use, and their priority."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.protocol.onhost import Json

_LEAST_SHARE = 0.25  # of the busiest thread's time, for another's CPUs to count as the app's


def cpus_of(tid: int) -> str | None:
    try:
        return spelt(os.sched_getaffinity(tid))
    except OSError:
        return None


def spelt(cpus: Iterable[int]) -> str:
    """As the kernel does: `0-3,8`."""
    runs: list[list[int]] = []
    for cpu in sorted(cpus):
        if runs and runs[-1][1] == cpu - 1:
            runs[-1][1] = cpu
        else:
            runs.append([cpu, cpu])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def placement_of(busiest: Sequence[tuple[int, int]]) -> dict[str, Json] | None:
    """Where the threads differ, `pinned` has the CPUs of each. None if all have gone."""
    allowed, nice = {}, None
    for _, tid in busiest:
        with suppress(OSError):
            allowed[tid] = frozenset(os.sched_getaffinity(tid))
            nice = os.getpriority(os.PRIO_PROCESS, tid) if nice is None else nice
    masks = set(allowed.values())
    if len(masks) <= 1:
        return {"cpus": spelt(masks.pop()), "nice": nice} if masks else None
    busy = {tid: sum(map(int, files.peek(f"/proc/{tid}/schedstat").split()[:2])) for tid in allowed}
    least = max(busy.values()) * _LEAST_SHARE
    cpus = {cpu for tid in allowed if busy[tid] >= least for cpu in allowed[tid]}
    pinned = [[tid, spelt(allowed[tid])] for tid in sorted(allowed)]
    return {"cpus": spelt(cpus), "nice": nice, "pinned": pinned}

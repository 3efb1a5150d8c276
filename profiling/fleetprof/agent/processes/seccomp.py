"""Whether `perf_event_open` may be called at all. A seccomp filter may kill for it."""

import os
import resource
from collections.abc import Callable

from fleetprof.agent import files

_verdicts: list[bool] = []


def survives(call: Callable[[], object]) -> bool:
    """`call` makes the system call. Under a filter, a child tries it first."""
    if not _verdicts:
        status = 0
        if b"\nSeccomp:\t2" in files.peek("/proc/self/status"):
            child = os.fork()
            if not child:
                try:
                    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                    call()
                finally:
                    os._exit(0)
            status = os.waitpid(child, 0)[1]
        _verdicts.append(status == 0)
    return _verdicts[0]

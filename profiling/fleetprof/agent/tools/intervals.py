"""Having `perf stat -I` end its interval now.

No control command does that. But perf prints an interval whenever its wait is interrupted, and
one that has a command to wait for survives SIGUSR1.
"""

import os
import re
import signal
from collections.abc import Callable
from contextlib import suppress

from fleetprof.agent import files, loop
from fleetprof.agent.processes import procfs

_STAMP = re.compile(rb"\d+\.\d{9}")
_SECONDS = 1.5  # less than that after which a window's edge counts as missed
_AGAIN_SECONDS = 0.1
_REST_SECONDS = 0.0005, 0.01  # at first, and at most


def can_end(pid: int) -> bool:
    """A user's own script may give perf no command, or be a shell that the signal would end."""
    process = procfs.look_up(pid)
    if not process or not (process.handled & ~process.ignored) >> signal.SIGUSR1 - 1 & 1:
        return False
    program = process.name
    with suppress(OSError):  # a perf with capabilities hides it
        program = os.path.basename(os.readlink(f"/proc/{pid}/exe"))
    return program.startswith("perf")


def end(pid: int, path: str, has_ended: Callable[[], object]) -> loop.Steps[float | None]:
    """The time that perf gave the interval, in the file at `path`. `pid` is our unreaped child."""
    deadline, size, again = loop.now() + _SECONDS, None, 0.0
    rest, longest = _REST_SECONDS
    while loop.now() < deadline and not has_ended():
        stamp = None if size is None else _STAMP.search(files.read_from(path, size, 4096))
        if stamp:
            return float(stamp.group())
        # While it prints, it would miss the signal, and its row would be of an earlier moment.
        if loop.now() >= again and procfs.state(pid) == b"S":
            size, again = files.size(path) if size is None else size, loop.now() + _AGAIN_SECONDS
            os.kill(pid, signal.SIGUSR1)
        yield from loop.sleep(rest)
        rest = min(2 * rest, longest)
    return None

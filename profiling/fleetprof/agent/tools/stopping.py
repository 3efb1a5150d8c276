"""Sending a tool the one signal that stops it. A second could cut its last writes short.

bash takes a SIGINT for handled if the command that it waits for exits by itself, and carries on
with its loop. So a script is frozen first, and interrupted while its commands are seen to be alive.
"""

import os
import signal
from collections.abc import Callable

from fleetprof.agent import files, loop

_TRIES = 10
_FREEZE_SECONDS = 0.05


def signal_tool(pid: int, name: str, to_group: Callable[[int], None]) -> loop.Steps[None]:
    if name != "INT" or not _is_bash(pid):
        to_group(signal.Signals["SIG" + name])
        return
    for _ in range(_TRIES):
        to_group(signal.SIGSTOP)
        if (yield from loop.poll(lambda: _is_frozen_in_command(pid), _FREEZE_SECONDS)):
            break
        to_group(signal.SIGCONT)
        yield from loop.sleep(0.002)
    to_group(signal.SIGINT)
    to_group(signal.SIGCONT)


def _is_frozen_in_command(pid: int) -> bool:
    if files.peek(f"/proc/{pid}/stat").rpartition(b") ")[2][:1] != b"T":
        return False
    children = files.peek(f"/proc/{pid}/task/{pid}/children").split()
    return not _is_bash(pid) or (
        bool(children) and all(map(_is_frozen_in_command, map(int, children)))
    )


def _is_bash(pid: int) -> bool:
    try:
        return os.path.basename(os.readlink(f"/proc/{pid}/exe")) == "bash"
    except OSError:
        return False

"""Sending a tool the one signal that stops it. A second could cut its last writes short.

bash takes a SIGINT for handled if the command that it waits for exits by itself, and carries on
with its loop. So a script is frozen first, and interrupted while its commands are seen to be alive.
"""

import os
import re
import signal
from collections.abc import Callable
from contextlib import suppress

from fleetprof.agent import files, loop
from fleetprof.agent.processes import procfs

_TRIES = 10
_FREEZE_SECONDS = 0.05


def signal_tool(
    pid: int, name: str, to_group: Callable[[int], None], jobs: loop.Loop
) -> loop.Steps[None]:
    frozen: list[int] = []
    for _ in range(_TRIES if name == "INT" and _is_bash(pid) else 0):
        if (yield from _freeze(pid, frozen)):
            break
        _thaw(frozen)
        yield from loop.sleep(0.002)
    tree = _commands_below(pid) if name == "INT" else []
    if len(tree) > 1:
        jobs.start(_end_loops(tree[0], {one.pid: _command_line(one.pid) for one in tree}))
    try:
        to_group(signal.Signals["SIG" + name])
    finally:
        _thaw(frozen)


def _commands_below(pid: int) -> list[procfs.Process]:
    tree = procfs.look_up_all([pid])
    for one in tree:
        children = files.peek(f"/proc/{one.pid}/task/{one.pid}/children").split()
        tree.extend(procfs.look_up_all(map(int, children)))
    return tree


def _end_loops(script: procfs.Process, commands: dict[int, str]) -> loop.Steps[None]:
    """End each bash that starts one of the interrupted `commands` again, until the script ends.

    After a command that handles SIGINT, as sar does, bash goes on. That lets a script finish its
    work, but a loop would never end.
    """

    def end_them() -> bool:
        new: dict[int, int] = {}  # each process that has come since, and the old one above it
        loops = set()
        for one in _commands_below(script.pid) if script.is_alive() else ():
            if one.pid not in commands:
                new[one.pid] = shell = new.get(one.parent, one.parent)
                line = _command_line(one.pid)
                # A subshell has its parent's arguments.
                is_again = line and line in commands.values() and line != commands.get(shell)
                if is_again and _handles_sigint(one.pid) and _is_bash(shell):
                    loops.add(shell)
        for pid in (*loops, *(pid for pid, shell in new.items() if shell in loops)):
            with suppress(OSError):
                os.kill(pid, signal.SIGTERM)
        return not script.is_alive()

    yield from loop.poll(end_them, loop.FOREVER, slowest=0.05)


def _command_line(pid: int) -> str:
    """Without its digits, since a loop may count, or name files by the time."""
    return re.sub(r"\d+", "", " ".join(procfs.arguments(pid)))


def _freeze(pid: int, frozen: list[int]) -> loop.Steps[bool]:
    """Whether it is a living command, or a bash that waits only for such."""
    if _handles_sigint(pid) and not _is_bash(pid):
        return procfs.state(pid) != b"Z"  # left running, since it may be holding the app by ptrace
    with suppress(OSError):
        os.kill(pid, signal.SIGSTOP)
        frozen.append(pid)
        yield from loop.poll(lambda: procfs.state(pid) in (b"T", b"Z"), _FREEZE_SECONDS)
    if procfs.state(pid) != b"T" or not _is_bash(pid):
        return procfs.state(pid) == b"T"
    children = files.peek(f"/proc/{pid}/task/{pid}/children").split()
    for child in children:
        if not (yield from _freeze(int(child), frozen)):
            return False
    return bool(children)


def _thaw(frozen: list[int]) -> None:
    while frozen:  # children first: a pid is not reused while its parent is frozen
        with suppress(OSError):
            os.kill(frozen.pop(), signal.SIGCONT)


def _handles_sigint(pid: int) -> bool:
    process = procfs.look_up(pid)
    return bool(process and process.handled & 1 << signal.SIGINT - 1)


def _is_bash(pid: int) -> bool:
    try:
        return os.path.basename(os.readlink(f"/proc/{pid}/exe")) == "bash"
    except OSError:
        return False

"""Waiting for a tool's work after measuring, for as long as that work goes on."""

from collections.abc import Callable

from fleetprof.agent import files, loop
from fleetprof.agent.processes.procfs import Process

_BUSY_SHARE = 0.01  # of a core; less is a timer that ticks in a tool that hangs
_PROGRESS_BYTES = 1 << 16
# One that computes but neither reads nor writes may be spinning. It gets this many times as long.
_SILENT_FACTOR = 30


def while_working(
    has_ended: Callable[[], object],
    processes: Callable[[], list[Process]],
    log: str,
    patience: loop.Patience,
    least: float = 0,
) -> loop.Steps[bool]:
    """Whether it ended. If not, it has been idle for as long as `patience` allows, or `least`."""
    began = worked = spoke = loop.now()
    cpu = moved = said = 0.0
    while not patience.hurry:
        allowed = max(patience.seconds, least)
        if (yield from loop.until(lambda: has_ended() or patience.hurry, min(1, allowed / 4))):
            break
        now, present = loop.now(), processes()
        cpu_now, moved_now = sum(one.cpu for one in present), sum(map(_bytes_moved, present))
        if files.size(log) > said or abs(moved_now - moved) >= _PROGRESS_BYTES:
            worked = spoke = now
            moved, said = moved_now, files.size(log)
        if abs(cpu_now - cpu) > _BUSY_SHARE * allowed or any(p.state == b"D" for p in present):
            worked, cpu = now, cpu_now
        since = began if patience.is_firm else worked
        if now - since >= allowed or now - spoke >= _SILENT_FACTOR * allowed:
            break
    return bool(has_ended())


def _bytes_moved(process: Process) -> int:
    """Read and written, through files and pipes: the first two counts."""
    return sum(map(int, files.peek(f"/proc/{process.pid}/io").split()[1:4:2]))

"""Processes, as /proc shows them. Any of them may end between two reads."""

import os
import resource
import signal
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from fleetprof.agent import files

AGENT_NAME = "fleetprof"  # what the agent's processes call themselves
_TICKS = os.sysconf("SC_CLK_TCK")
_CLOCK_BOOTTIME = 7
_PF_EXITING, _PF_KTHREAD = 4, 0x200000


class Process:
    __slots__ = (
        "cpu",
        "handled",
        "ignored",
        "is_exiting",
        "is_kernel",
        "is_leader",
        "major_faults",
        "name",
        "own_cpu",
        "parent",
        "pid",
        "rss",
        "stack",
        "start",
        "state",
        "threads",
        "zombie",
    )

    def __init__(self, pid: int, text: bytes) -> None:
        head, _, rest = text.rpartition(b") ")
        fields = rest.split()
        self.pid, self.parent, self.start = pid, int(fields[1]), int(fields[19])
        self.name = os.fsdecode(head.partition(b"(")[2])
        self.state, self.threads = fields[0], int(fields[17])
        self.stack = int(fields[25])  # its address; 0 if we may not know
        self.ignored = int(fields[30])  # a mask of signals
        self.handled = self.ignored | int(fields[31])  # ignored or caught
        # A main thread that has exited shows as a zombie while its other threads run on.
        self.zombie = self.state in (b"Z", b"X") and self.threads <= 1
        self.is_exiting = bool(int(fields[6]) & _PF_EXITING)
        self.is_kernel = bool(int(fields[6]) & _PF_KTHREAD)
        self.is_leader = fields[35:36] != [b"-1"]  # /proc answers to a thread's id too
        self.own_cpu = (int(fields[11]) + int(fields[12])) / _TICKS
        self.cpu = self.own_cpu + (int(fields[13]) + int(fields[14])) / _TICKS
        self.major_faults = int(fields[9])
        self.rss = int(fields[21]) * resource.getpagesize()

    def is_alive(self) -> bool:
        now = look_up(self.pid)
        return now is not None and now.start == self.start and not now.zombie

    def program(self) -> str:
        """Tells it from every other process, and from itself after an exec moved its stack."""
        return f"{self.pid} {self.start} {self.stack}"

    def age(self) -> float:
        return (ticks_ago(0) - self.start) / _TICKS

    def birth(self) -> float:
        """On the monotonic clock, to within half a tick."""
        return (self.start + 0.5) / _TICKS + time.monotonic() - time.clock_gettime(_CLOCK_BOOTTIME)

    def disowns_children(self) -> bool:
        """Whoever ignores SIGCHLD is not credited with its children's CPU time, nor is anybody."""
        return bool(self.ignored >> signal.SIGCHLD - 1 & 1)

    def command(self) -> str:
        is_ours = is_agent(self.name)  # whose arguments are the agent's bootstrap code
        return self.name if is_ours else " ".join(arguments(self.pid))[:300] or self.name


def is_agent(name: str) -> bool:
    return name.partition("-")[0] == AGENT_NAME


def set_own_name(suffix: str = "") -> None:
    with suppress(OSError), open("/proc/self/comm", "w") as name:
        name.write(AGENT_NAME + suffix)


def look_up(pid: int) -> Process | None:
    try:
        return Process(pid, files.peek(f"/proc/{pid}/stat"))
    except (ValueError, IndexError):
        return None


def state(pid: int) -> bytes:
    """The letter that ps shows. One that has gone counts as a zombie."""
    process = look_up(pid)
    return process.state if process else b"Z"


def ticks_ago(seconds: float) -> int:
    """The `start` of a process that began so long ago."""
    return int((time.clock_gettime(_CLOCK_BOOTTIME) - seconds) * _TICKS)


def clock_lead() -> float:
    """How far a time namespace puts our monotonic clock ahead of the one that stamps samples."""
    offsets = files.peek("/proc/self/timens_offsets").split()
    return int(offsets[1]) + int(offsets[2]) / 1e9 if offsets else 0.0


def look_up_all(pids: Iterable[int]) -> list[Process]:
    return [process for process in map(look_up, pids) if process]


def arguments(pid: int) -> list[str]:
    return os.fsdecode(files.peek(f"/proc/{pid}/cmdline")).rstrip("\0").split("\0")


def all_pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name[0].isdigit()]


def cpu_clocks() -> dict[int, float]:
    """The seconds that each of the host's processes has used, by pid."""
    clocks = {}
    for pid in all_pids():
        try:
            clocks[pid] = time.clock_gettime(~pid << 3 | 2)  # as clock_getcpuclockid makes it
        except OSError:
            continue
    return clocks


def with_descendants(root: int) -> list[Process]:
    return with_kin(look_up_all([root]), has_agents=True)


def with_kin(known: list[Process], has_agents: bool = False) -> list[Process]:
    """Those of `known` that are still there, in their order, and then their other descendants.

    The agent descends from sshd and from init, but is no part of their work.
    """
    everyone = {process.pid: process for process in look_up_all(all_pids() if known else ())}
    still = (one for one in known if one.pid in everyone)
    tree = [everyone.pop(one.pid) for one in still if everyone[one.pid].start == one.start]
    children: dict[int, list[Process]] = {}
    for process in everyone.values():
        if has_agents or not is_agent(process.name):
            children.setdefault(process.parent, []).append(process)
    for process in tree:
        tree.extend(children.pop(process.pid, ()))
    return tree


def schedstats(tree: list[Process]) -> dict[str, list[int]]:
    """By thread: its nanoseconds on a core and waiting for one, and how often it got one."""
    found = {}
    for process in tree:
        for thread in files.names_in(f"/proc/{process.pid}/task"):
            fields = files.peek(f"/proc/{process.pid}/task/{thread}/schedstat").split()
            # A kernel that keeps no account shows zeroes.
            if len(fields) > 2 and int(fields[2]):
                found[thread] = list(map(int, fields))
    return found


def descriptors(pid: int) -> Iterator[str]:
    """What it has open. Raises PermissionError if it is another user's."""
    with suppress(FileNotFoundError, ProcessLookupError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(FileNotFoundError):
                yield os.readlink(f"/proc/{pid}/fd/{name}")

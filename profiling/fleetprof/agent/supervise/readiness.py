"""The proof that a service is ready. Each check gives None, or else what is missing."""

import os
import re
import resource
import signal
import time
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.children import Children
from fleetprof.protocol import TIMESTAMP

_LISTENING = b"0A"
_PIECE_BYTES, _LINE_BYTES = 1 << 20, 1 << 16
_SEARCH_SECONDS, _SEARCH_BYTES = 5, 256 << 20  # CPU time and memory, for each piece


def port_missing(port: int, tree: list[procfs.Process]) -> str | None:
    """A stale server would answer a connection too, so the socket must be this service's."""
    inodes = set()
    suffix = f":{port:04X}".encode()
    for table in ("tcp", "tcp6", "udp", "udp6"):
        for line in files.peek("/proc/net/" + table).split(b"\n")[1:-1]:
            fields = line.split()
            if fields[1].endswith(suffix) and (fields[3] == _LISTENING or table[0] == "u"):
                inodes.add(f"socket:[{int(fields[9])}]")
    if not inodes:
        return f"nothing listens on port {port}"
    try:
        if any(inodes.intersection(procfs.descriptors(p.pid)) for p in tree if not p.zombie):
            return None
    except PermissionError:
        return None  # it became another user, whose sockets cannot be seen
    return (
        f"port {port} belongs to another process. End that one, or, if it is a proxy "
        "for the service, use ready: {command: ...}"
    )


class Log:
    """A child searches, since a pattern can take any time and memory."""

    def __init__(self, children: Children, folder: str, pattern: str, seconds: float) -> None:
        self._pattern, self._seconds = pattern, seconds
        paths, supervisor = [folder + "/stdout", folder + "/stderr"], os.getpid()
        null = os.open(os.devnull, os.O_RDONLY)
        self.searcher = children.fork(lambda: _search(paths, pattern, supervisor), null, os.devnull)

    def missing(self) -> str | None:
        if self.searcher.code == 0:
            return None
        process = None if self.searcher.has_ended() else procfs.look_up(self.searcher.pid)
        if not process or (process.state == b"R" and process.own_cpu > self._seconds / 20):
            return (
                f"the pattern {self._pattern} takes too much time or memory on its output. "
                "Simplify it, and put no repeat inside a repeat"
            )
        return f"no output matches {self._pattern}"


def _search(paths: list[str], pattern: str, supervisor: int) -> None:
    """Returns at the first match. The kernel enforces the bounds."""
    most = int(files.peek("/proc/self/statm").split()[0]) * resource.getpagesize() + _SEARCH_BYTES
    with suppress(ValueError):  # the login's limit is lower
        resource.setrlimit(resource.RLIMIT_AS, (most, most))
    signal.setitimer(signal.ITIMER_PROF, _SEARCH_SECONDS)
    compiled, offsets, pause = re.compile(pattern, re.MULTILINE), dict.fromkeys(paths, 0), 0.005
    while os.getppid() == supervisor:
        is_behind = False
        for path, offset in offsets.items():
            signal.setitimer(signal.ITIMER_PROF, _SEARCH_SECONDS)
            data = files.read_from(path, offset, _PIECE_BYTES)
            if compiled.search(os.fsdecode(re.sub(TIMESTAMP, b"", data))):
                return
            offsets[path] += max(data.rfind(b"\n") + 1, len(data) - _LINE_BYTES)
            is_behind = is_behind or len(data) == _PIECE_BYTES
        time.sleep(0 if is_behind else pause)
        pause = min(1.3 * pause, 0.25)

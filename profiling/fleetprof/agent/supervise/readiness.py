"""The proof that a service is ready. Each check gives None, or else what is missing."""

import os
import re

from fleetprof.agent import files
from fleetprof.agent.processes import procfs
from fleetprof.protocol import TIMESTAMP

_LISTENING = b"0A"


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
    def __init__(self, folder: str, pattern: str) -> None:
        self._pattern = re.compile(pattern, re.MULTILINE)
        self._offsets = {folder + "/stdout": 0, folder + "/stderr": 0}

    def missing(self) -> str | None:
        for path, offset in self._offsets.items():
            data = files.read_from(path, offset, 1 << 24)
            if self._pattern.search(os.fsdecode(re.sub(TIMESTAMP, b"", data))):
                return None
            self._offsets[path] += max(data.rfind(b"\n") + 1, len(data) - 65536)
        return (
            f"no output matches {self._pattern.pattern}. "
            "If the service buffers its output, set timestamps: true"
        )

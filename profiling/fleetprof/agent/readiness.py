"""The proof that a service is ready."""

from __future__ import annotations

import os
import re

from ..protocol.layout import TIMESTAMP
from . import files, loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol.workloads import Readiness
    from .launched import Launched
    from .loop import Steps

_LISTENING = b"0A"


def wait(unit: Launched, rule: Readiness) -> Steps[str | None]:
    """None once it is ready or has ended; otherwise what was missing when time ran out."""
    deadline, pause = loop.now() + rule["timeout"], 0.005
    log = _Log(unit.folder, rule["text"]) if rule["by"] == "log" else None
    while unit.is_running() and not unit.stopping:
        if rule["by"] == "port":
            missing = _port(unit, int(rule["text"]))
        elif log:
            missing = log.missing()
        else:
            code = yield from unit.run_step("ready", deadline - loop.now())
            missing = None if code == 0 else "its ready command still fails"
        if missing is None:
            unit.is_ready = True
            return None
        if loop.now() >= deadline:
            return missing
        yield from loop.sleep(pause)
        pause = min(1.3 * pause, 0.25)
    return None


def _port(unit: Launched, port: int) -> str | None:
    """A stale server would answer a connection too, so the socket must be this service's."""
    inodes = set()
    suffix = f":{port:04X}".encode()
    for table in ("tcp", "tcp6", "udp", "udp6"):
        for line in files.read_bytes("/proc/net/" + table, 1 << 26).split(b"\n")[1:-1]:
            fields = line.split()
            if fields[1].endswith(suffix) and (fields[3] == _LISTENING or table[0] == "u"):
                inodes.add(f"socket:[{int(fields[9])}]")
    if not inodes:
        return f"nothing listens on port {port}"
    for process in unit.tree():
        folder = f"/proc/{process.pid}/fd"
        try:
            for name in [] if process.zombie else os.listdir(folder):
                try:
                    if os.readlink(f"{folder}/{name}") in inodes:
                        return None
                except FileNotFoundError:
                    continue
        except PermissionError:
            return None  # it became another user, whose sockets cannot be seen
        except OSError:
            continue
    return (
        f"port {port} belongs to another process. End that one, or, if it is a proxy "
        "for the service, use ready: {command: ...}"
    )


class _Log:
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

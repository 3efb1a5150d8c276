"""Processes' names and relatives."""

import os

from fleetprof.agent import files
from fleetprof.agent.processes import procfs

SHELLS = ("sh", "dash", "bash")
_MOST_THREADS = 64
_LISTS_CHILDREN = os.path.exists(f"/proc/self/task/{os.getpid()}/children")


def party(pid: int) -> tuple[str, int] | None:
    name = files.peek_text(f"/proc/{pid}/comm")
    return (name, pid) if name else None


def thread_name(pid: int, tid: int) -> str:
    return files.peek_text(f"/proc/{pid}/task/{tid}/comm")


def process_of(tid: int) -> int | None:
    return _in_status(tid, b"Tgid")


def tracer_of(tid: int) -> tuple[str, int] | None:
    pid = _in_status(tid, b"TracerPid")
    return party(pid) if pid else None


def _in_status(tid: int, field: bytes) -> int | None:
    words = files.peek(f"/proc/{tid}/status").partition(b"\n" + field + b":")[2].split(None, 1)
    return int(words[0]) if words else None


def parent_of(pid: int) -> int:
    process = procfs.look_up(pid)
    return process.parent if process else 0


def forked_by(pid: int, tid: int) -> list[int]:
    """One thread's children, the youngest last. Some kernels list none."""
    return list(map(int, files.peek(f"/proc/{pid}/task/{tid}/children").split()))


def children_of(pid: int) -> list[int]:
    if not _LISTS_CHILDREN:
        return [one.pid for one in procfs.with_descendants(pid) if one.parent == pid]
    threads = files.names_in(f"/proc/{pid}/task")[:_MOST_THREADS]
    return [child for tid in threads for child in forked_by(pid, int(tid))]


def descends_from(pid: int, ancestor: int) -> bool:
    for _ in range(8):
        pid = parent_of(pid)
        if pid == ancestor or pid <= 1:
            break
    return pid == ancestor

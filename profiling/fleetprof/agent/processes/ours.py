"""The processes that are there only to measure, which a whole host's recording leaves out.

The apps that a run launches are not among them. Nothing is ever signalled on this evidence.
"""

import os

from fleetprof.agent import files
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.census import FAMILY_BITS, HELPERS, tag_of

_SSHD = ("sshd", "sshd-session")
_MOST_BETWEEN = 5  # from sshd's monitor to the relay: the session, a shell, and sudo twice


def is_ours(pid: int, name: str, parent: int = 0) -> bool:
    """One that has already gone is judged by its `parent`."""
    if procfs.is_agent(name) or _carries_us(pid, name):
        return True
    tag, own = tag_of(pid if os.path.exists(f"/proc/{pid}") else parent), tag_of(os.getpid())
    return bool(tag and own and tag & HELPERS and tag >> FAMILY_BITS == own >> FAMILY_BITS)


def _carries_us(pid: int, name: str) -> bool:
    if name in _SSHD:
        # The listener is the host's own, and the only one whose parent is no sshd.
        process = procfs.look_up(pid)
        parent = process and procfs.look_up(process.parent)
        return bool(parent and parent.name in _SSHD) and _leads_to_agent(pid, _MOST_BETWEEN)
    return name == "sudo" and _leads_to_agent(pid, _MOST_BETWEEN)


def _leads_to_agent(pid: int, steps: int) -> bool:
    children = files.peek(f"/proc/{pid}/task/{pid}/children").split()[:_MOST_BETWEEN]
    return any(
        child.name == procfs.AGENT_NAME or (steps > 1 and _leads_to_agent(child.pid, steps - 1))
        for child in procfs.look_up_all(map(int, children))
    )

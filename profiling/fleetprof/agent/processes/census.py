"""Which processes are a run's, and which part of the run each belongs to. Names play no part.

A process is ours if it descends from one of ours, if it is in the ledger, or if it carries our
tag. The tag is the soft limit on file locks: Linux ignores that limit, and it survives `env -i`,
`setsid` and a change of user. The environment's marker stands in where the limit cannot be set.
"""

import os
from collections.abc import Iterable
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.processes.procfs import AGENT_NAME, Process, all_pids, look_up, look_up_all

MARKER = "FLEETPROF_OWNER"
FAMILY_BITS = 22
_FAMILY_MASK = (1 << FAMILY_BITS) - 1
HELPERS = 1 << FAMILY_BITS - 1  # a bit of the families that measure, and are no app's
SCRIBES = _FAMILY_MASK  # a family that is part of the agent, and is not ended with the rest


def tag_of(pid: int) -> int | None:
    limits = files.peek(f"/proc/{pid}/limits")
    soft = limits.partition(b"Max file locks")[2].split(None, 1)[:1]
    return int(soft[0]) if soft and soft[0].isdigit() else None


def _marker_of(pid: int) -> int | None:
    environment = b"\0" + files.peek(f"/proc/{pid}/environ")
    value = environment.partition(b"\0" + MARKER.encode() + b"=")[2].partition(b"\0")[0]
    return int(value) if value.isdigit() else None


class Census:
    """A family is one process that we started, with all that came from it. 0 is no known one."""

    def __init__(self, run_tag: int, agents: Iterable[int]) -> None:
        self._run_tag = run_tag
        self._agents = set(agents)
        self._ledger: dict[int, tuple[int, int]] = {}  # pid -> (start time, family)
        self._families: dict[int, int | None] = {}  # None: not ours
        self._children: dict[int, int] = {}  # until they are reaped
        self._born = 0
        self.observed: set[int] = set()  # attached processes, which are measured but not ours

    def new_family(self, is_helper: bool = False) -> int:
        self._born = self._born % (HELPERS - 2) + 1
        return self._born | HELPERS * is_helper

    def tag(self, family: int) -> int:
        return self._run_tag << FAMILY_BITS | family

    def enrol(self, pid: int, family: int, start: int | None = None) -> None:
        """Without a start time `pid` must be our child, whose pid cannot pass to another."""
        if start is None:
            self._families[pid] = self._children[pid] = family
        else:
            self._ledger[pid] = (start, family)
            self._families.clear()

    def strike_off(self, pid: int) -> int | None:
        """The family of a zombie that we are about to reap, which no census may have seen."""
        family = self._families[pid] if pid in self._families else self._examine(pid, False)
        self._children.pop(pid, None)
        self._families.pop(pid, None)
        return family

    def scribes(self) -> list[Process]:
        self.take()
        return look_up_all(pid for pid, its in self._families.items() if its == SCRIBES)

    def take(self, thorough: bool = False) -> dict[int, int]:
        """The family of each of our processes. Only new pids are examined, unless `thorough`."""
        present = all_pids()
        known = self._families
        self._families = {} if thorough else {pid: known[pid] for pid in present if pid in known}
        for pid in present:
            if pid not in self._families:
                self._examine(pid, thorough)
        found = self._families.items()
        return {pid: its for pid, its in found if its is not None and its != SCRIBES}

    def members(self, family: int) -> list[Process]:
        return look_up_all(pid for pid, its in self.take().items() if its == family)

    def living(self, families: set[int] | None) -> list[Process]:
        """Of some families, or of the whole run; examined afresh, as they are to be signalled."""
        found = [
            pid
            for pid, family in self.take(thorough=families is None).items()
            if families is None or (family in families and self._examine(pid, False) is not None)
        ]
        return [process for process in look_up_all(found) if not process.zombie]

    def _examine(self, pid: int, thorough: bool) -> int | None:
        # Just after its fork, a child still has our own tag.
        self._families[pid] = family = self._children.get(pid)
        if family is not None:
            return family
        process = None if pid in self._agents else look_up(pid)
        if process is None:
            return None
        tag = tag_of(pid)
        if thorough and (tag is None or tag >> FAMILY_BITS != self._run_tag):
            tag = _marker_of(pid)
        if tag is not None and tag >> FAMILY_BITS == self._run_tag:
            family = tag & _FAMILY_MASK
        elif self._ledger.get(pid, (None,))[0] == process.start:
            family = self._ledger[pid][1]
        elif process.parent in self._agents:
            family = (_marker_of(pid) or 0) & _FAMILY_MASK
        elif process.parent in self._families:
            family = self._families[process.parent]
        elif process.parent > 1:
            family = self._examine(process.parent, thorough)
        self._families[pid] = family
        return family


def signal_supervisor(run_tag: int, number: int) -> None:
    """Of the processes with the run's tag, it alone has both no family and the agent's name."""
    for process in Census(run_tag, ()).living({0}):
        if process.name == AGENT_NAME:
            with suppress(ProcessLookupError):
                os.kill(process.pid, number)

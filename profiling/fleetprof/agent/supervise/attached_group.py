"""A program or a container that we only observe: all its processes, whenever they come."""

from contextlib import suppress

from fleetprof.agent import loop
from fleetprof.agent.errors import Refusal
from fleetprof.agent.processes.groups import Group
from fleetprof.agent.processes.procfs import Process
from fleetprof.agent.supervise.attached import Attached
from fleetprof.agent.supervise.context import HostContext
from fleetprof.agent.supervise.newcomers import Newcomers
from fleetprof.protocol.workloads import AttachedSpec

_SEARCH_SECONDS = 1.0
_LIST_SECONDS = 5.0  # after which those that have ended are forgotten, if no collector has asked


class AttachedGroup(Attached):
    """It lasts while any of them does, and has restarted only if there was none for a while."""

    watch_seconds = 0.1

    def __init__(self, host: HostContext, spec: AttachedSpec) -> None:
        super().__init__(host, spec)
        self._group, self._newcomers = Group(spec["attach"]), Newcomers()
        self._found: list[Process] = []  # by the last search
        self._matches: dict[int, Process] = {}  # the oldest first
        self._searched = self._listed = loop.now()

    def tree(self) -> list[Process]:
        tree, self._listed = super().tree(), loop.now()
        self._matches = {one.pid: one for one in tree if one.pid in self._matches}
        self._note_cpu(tree)
        return tree

    def wrap_up(self) -> loop.Steps[None]:
        self._newcomers.close()
        yield from super().wrap_up()

    def _note_cpu(self, processes: list[Process]) -> None:
        self.joined.update((one.pid, one.cpu) for one in processes if one.pid in self.joined)

    def _find(self) -> Process:
        self._searched, self._found = loop.now(), []
        self._found = self._group.find(self.host.census.take())
        return self._found[0]

    def _successor(self) -> Process | None:
        is_due = self._found or loop.now() > self._searched + _SEARCH_SECONDS
        if self._newcomers.take() or is_due:
            with suppress(Refusal):
                return self._find()
        return None

    def _take_up(self, process: Process) -> None:
        super()._take_up(process)
        self._members, self._matches = self._found[:], {one.pid: one for one in self._found}

    def _is_there(self) -> bool:
        # If all had ended before a newcomer is seen, the collectors may have ended too.
        if not self._has_survivor():
            return False
        self._admit()
        return super()._is_there()

    def _has_survivor(self) -> bool:
        oldest = next(filter(Process.is_alive, self._matches.values()), None)
        if oldest:
            self._process, self.pid = oldest, oldest.pid
        return bool(oldest)

    def _admit(self) -> None:
        if loop.now() > self._listed + _LIST_SECONDS:
            self.tree()
        young = self._newcomers.take()
        self._note_cpu(young)
        new = self._group.among(one for one in young if one.pid not in self._matches)
        known = {(one.pid, one.start) for one in self._members if new}
        members, strangers = {pid for pid, _ in known}, []
        for process in new:
            is_known = (process.pid, process.start) in known
            if not (is_known or process.parent in members):  # collectors follow forks themselves
                if process.pid in self.host.census.take():
                    continue
                strangers.append(process.pid)
                self.joined[process.pid] = process.cpu
            members.add(process.pid)
            self._members += [] if is_known else [process]
            self._matches[process.pid] = process
        for recording in self.recordings if strangers else ():
            recording.join(strangers)

"""The processes of one recording, and the CPU time of those that were too brief to be seen."""

import os
import re
import time
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.census import tag_of
from fleetprof.agent.processes.ours import is_ours
from fleetprof.agent.waits.threads import Thread
from fleetprof.protocol import PREFIX

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.waits.stacks import Stacks

_LEAST_BRIEF = 0.02  # seconds; the kernel rounds the two parts of children's time to 0.01
_SAME_CLOCK = 1.0  # seconds; a preloaded library that fakes the time shifts CPU clocks too
_FORK_SECONDS = 1.0  # by then, a fork has run the program that it was made for
_OUR_SCRIPT = re.compile(rb"/%s[^/]+/data/[^\0]+/launch\.sh\0$" % PREFIX.encode())


class Member:
    """A process."""

    def __init__(self, process: procfs.Process) -> None:
        self.pid, self.process = process.pid, process
        self.threads: dict[int, Thread] = {}
        self.stacks: Stacks | None = None
        self.whole_name = ""  # once it has been looked up
        self.is_stirred = True  # a thread of it has run, or ended, since the threads were listed
        self.has_run = True  # since its CPU time was read
        self.cpu = 0.0  # its own, and that of the children it has waited for

    def read_cpu(self) -> None:
        now = procfs.look_up(self.pid)
        if now and now.start == self.process.start:
            own = now.own_cpu
            with suppress(OSError):  # its CPU clock is not rounded
                exact = time.clock_gettime(~self.pid << 3 | 2)
                own = exact if abs(exact - own) < _SAME_CLOCK else own
            self.cpu, self.has_run = own + now.cpu - now.own_cpu, False
            self.process.parent, self.process.ignored = now.parent, now.ignored

    def is_wrapper(self) -> bool:
        """It is the shell that we put around the app's command, or a copy of that."""
        return bool(_OUR_SCRIPT.search(files.peek(f"/proc/{self.pid}/cmdline")))

    def tids(self) -> list[int]:
        try:
            return list(map(int, os.listdir(f"/proc/{self.pid}/task")))
        except OSError:
            return []

    def count_threads(self) -> int:
        try:
            return os.stat(f"/proc/{self.pid}/task").st_nlink - 2
        except OSError:
            return 0

    def forget_program(self) -> None:
        if self.stacks:
            self.stacks.close()
        self.stacks, self.whole_name = None, ""


class Members:
    def __init__(self, pids: list[int] | None, is_under_way: bool, is_launched: bool) -> None:
        """With no `pids`, all of the host's programs."""
        self._is_whole_host, self._is_launched = pids is None, is_launched
        # By the tag, an orphan is known though its parent was never seen.
        self._tag = tag_of(pids[0]) if pids and is_launched else None
        self.by_pid: dict[int, Member] = {}  # parents first
        self._forks: list[int] = []  # the agent's new children, which may yet become apps
        self._departed = self._accounted = 0.0  # CPU seconds
        found = procfs.look_up_all(procfs.all_pids() if pids is None else pids)
        found = procfs.with_kin(found) if pids and is_under_way else found
        for process in sorted(found, key=lambda one: one.start):
            if pids is not None or self._is_its(process):
                self.by_pid[process.pid] = Member(process)

    def _is_its(self, process: procfs.Process) -> bool:
        if self._is_whole_host:
            if process.name == procfs.AGENT_NAME and process.age() < _FORK_SECONDS:
                self._forks.append(process.pid)
            return not (process.is_kernel or is_ours(process.pid, process.name, process.parent))
        if process.parent in self.by_pid:  # as the agent's own is, to sshd and to init
            return not procfs.is_agent(process.name) or self._is_launched
        return self._tag is not None and tag_of(process.pid) == self._tag

    def admit(self, born: list[procfs.Process]) -> None:
        forks, self._forks = self._forks, []
        for process in (*procfs.look_up_all(forks), *born):
            if process.pid not in self.by_pid and self._is_its(process):
                self.by_pid[process.pid] = Member(process)

    def join(self, pids: list[int]) -> None:
        new = procfs.look_up_all(pid for pid in pids if pid not in self.by_pid)
        for process in procfs.with_kin(new):
            self.by_pid.setdefault(process.pid, Member(process))

    def begin(self) -> None:
        """What has been used so far is no part of the recording."""
        for member in self.by_pid.values():
            member.read_cpu()
        self._departed, self._accounted = 0.0, sum(one.cpu for one in self.by_pid.values())

    def remove(self, member: Member) -> None:
        """Its time passes to a parent that waits for it, and must be kept here if none does."""
        del self.by_pid[member.pid]
        member.forget_program()
        for child in (one for one in self.by_pid.values() if one.process.parent == member.pid):
            child.has_run = True  # if it lives, it has another parent now
            if not child.count_threads():
                child.process.parent = member.process.parent  # to which its time has passed on
        parent = self.by_pid.get(member.process.parent)
        if parent and not parent.process.disowns_children():
            parent.has_run = True
        else:
            self._departed += member.cpu

    def account(self, running: float) -> None:
        self._accounted += running

    def take_unseen(self, doubt: float) -> float:
        """The CPU seconds that no thread's row has. The next rows may yet have `doubt` of them."""
        for member in self.by_pid.values():  # so no child counts both alive and in its parent
            if member.has_run:
                member.read_cpu()
        unseen = self._departed + sum(one.cpu for one in self.by_pid.values()) - self._accounted
        if unseen < _LEAST_BRIEF + doubt:
            return 0.0
        self._accounted += unseen - doubt
        return unseen - doubt

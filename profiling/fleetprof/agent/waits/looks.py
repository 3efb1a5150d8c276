"""Looking at a thread that has woken since the last look: what is it doing now?"""

import time

from fleetprof.agent.context.targets import Targets
from fleetprof.agent.processes import procfs
from fleetprof.agent.waits.budget import Budget
from fleetprof.agent.waits.log import OURS, READY, Log
from fleetprof.agent.waits.members import Member
from fleetprof.agent.waits.threads import Thread

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.waits.naming import Naming, Path

_RUNNING = b"running\n"


class Looker:
    """What all recordings share."""

    def __init__(self, budget: Budget) -> None:
        self.targets, self._budget = Targets(), budget
        self.naming: Naming | None = None

    def wait_of(
        self, member: Member, thread: Thread, state: bytes, log: Log, denied: set[str]
    ) -> int:
        """The number in the log of what it waits for. `denied` gets the files that were."""
        if state == b"R":
            return READY
        try:
            line = thread.syscall.read()
        except PermissionError:
            line = b""
            denied.add("syscall")
        except OSError:
            line = b""
        if line == _RUNNING:
            return READY
        wait = self.targets.of(member.pid, thread.tid, state, line, thread.wchan.peek())
        if wait.cause == "child" and member.is_wrapper():
            return OURS
        path = self._path(member, thread, line)
        if member.stacks and member.stacks.is_denied:
            denied.add("mem")
        return log.wait(wait, path, member.pid)

    def _path(self, member: Member, thread: Thread, line: bytes) -> "Path | None":
        fields = line.split()
        if len(fields) < 3 or fields[-1] == b"0x0":
            return None
        began, is_first = time.process_time(), not self.naming
        if not self.naming:
            from fleetprof.agent.waits.naming import Naming

            self.naming = Naming()
        member.stacks = member.stacks or self.naming.stacks_of(member.pid)
        sp, pc = int(fields[-2], 16), int(fields[-1], 16)
        # The call's arguments may differ by then, if it is one of many brief ones.
        path = self.naming.path(
            member.stacks, sp, pc, lambda: thread.syscall.peek().split()[-2:] == fields[-2:]
        )
        if is_first:
            self._budget.excuse(time.process_time() - began)
        return path


def status_of(thread: Thread) -> procfs.Process | None:
    try:
        return procfs.Process(thread.tid, thread.stat.peek())
    except (ValueError, IndexError):
        return None

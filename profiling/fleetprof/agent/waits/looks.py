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
    from fleetprof.agent.stacks.walk import Site
    from fleetprof.agent.waits.naming import Naming
    from fleetprof.agent.waits.stacks import Stack

RUNNING = b"running\n"
# A descriptor may be another file's by then, and a lock have another holder.
_USES, _RECENT_SECONDS, _MOST_RECENT = 8, 2.0, 32


class Recent:
    """A wait that a thread has been found in."""

    __slots__ = ("python", "sp", "stack", "until", "uses", "wait")

    def __init__(self, stack: "Stack", python: "tuple[Site, ...]", sp: int, wait: int) -> None:
        self.stack, self.python, self.sp, self.wait = stack, python, sp, wait
        self.uses, self.until = _USES, time.monotonic() + _RECENT_SECONDS


class Looker:
    """What all recordings share."""

    def __init__(self, budget: Budget) -> None:
        self.targets, self._budget = Targets(), budget
        self.naming: Naming | None = None

    def recognise(self, member: Member, thread: Thread, now: float) -> int | None:
        """Its wait, if it has lately been in that call with those arguments and callers.

        That costs a third of what `wait_of` does.
        """
        line = thread.syscall.peek()
        if line == RUNNING:
            return READY
        alike = thread.recent.get(line, {}).values()
        python = _python_of(member, thread, line) if alike else ()
        for one in (one for one in alike if one.python == python):
            if one.uses and member.stacks and member.stacks.is_at(one.stack, one.sp):
                one.uses -= 1
                return one.wait if now < one.until else None
        return None

    def wait_of(self, member: Member, thread: Thread, state: bytes, log: Log) -> int:
        """The number in the log of what it waits for."""
        if state == b"R":
            return READY
        try:
            line = thread.syscall.read()
        except OSError as error:
            line = b""
            log.denied.update(["syscall"] if isinstance(error, PermissionError) else [])
        if line == RUNNING:
            return READY
        fields = line.split()[-2:]
        sp, pc = (int(one, 16) for one in fields or (b"0", b"0"))
        # The stack comes first, since the thread may wake at any moment.
        stack = self._stack(member, thread, sp, pc, fields) if pc else None
        python = _python_of(member, thread, line) if stack else ()
        wait = self.targets.of(member.pid, thread.tid, state, line, thread.wchan.peek())
        if wait.cause == "child" and member.is_wrapper():
            number = OURS
        elif stack:
            number = log.wait(wait, stack.path_below(python), member.pid)
        else:  # it has moved on, so only its leaf is certain
            leaf = member.stacks.space.site(pc) if pc and member.stacks else None
            number = log.wait(wait, ((leaf,), False) if leaf else None, member.pid)
        if stack and wait.cause != "stopped":
            if len(thread.recent) >= _MOST_RECENT:
                thread.recent.clear()
            recent = Recent(stack, python, sp, number)
            thread.recent.setdefault(line, {})[stack.path_below(python)] = recent
        if member.stacks and member.stacks.is_denied:
            log.denied.add("mem")
        return number

    def _stack(
        self, member: Member, thread: Thread, sp: int, pc: int, fields: list[bytes]
    ) -> "Stack | None":
        if not self.naming:
            began = time.process_time()
            from fleetprof.agent.waits.naming import Naming

            self.naming = Naming()
            self._budget.excuse(time.process_time() - began)
        member.stacks = member.stacks or self.naming.stacks_of(member.pid)
        # The call's arguments may differ by then, if it is one of many brief ones.
        stack = member.stacks.find(sp, pc, lambda: thread.syscall.peek().split()[-2:] == fields)
        if member.stacks.is_stale:
            member.forget_program()
            return None
        return stack


def _python_of(member: Member, thread: Thread, line: bytes) -> "tuple[Site, ...]":
    python = member.stacks and member.stacks.python
    return python.of(thread, line) if python else ()


def status_of(thread: Thread) -> procfs.Process | None:
    try:
        return procfs.Process(thread.tid, thread.stat.peek())
    except (ValueError, IndexError):
        return None

"""The supervisor's children: starting them, noticing their ends, and ending what they leave."""

import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress

from fleetprof.agent import files, loop
from fleetprof.agent.errors import explain, traceback_of
from fleetprof.agent.journal import Journal
from fleetprof.agent.processes import keeper, spawn
from fleetprof.agent.processes.census import MARKER, Census
from fleetprof.agent.processes.procfs import Process, look_up
from fleetprof.protocol.events import ProcessName
from fleetprof.protocol.requests import Login

_GRACE_SECONDS = 5.0
_KILL_SECONDS = 5.0
_MOST_LISTED = 200
_CENSUS_SECONDS = 0.5


class Child:
    def __init__(self, pid: int, family: int) -> None:
        self.pid, self.family = pid, family
        self.code: int | None = None
        self.ended = 0.0
        self.cpu: float | None = None
        # perf stat stops when its target's pid goes, though the target's children run on.
        self.keep_zombie = False

    def has_ended(self) -> bool:
        return self.code is not None

    def signal(self, number: int) -> None:
        if self.code is None:
            try:
                os.killpg(self.pid, number)
            except OSError:
                os.kill(self.pid, number)  # it has yet to make its own group


class Children:
    def __init__(self, census: Census, journal: Journal, patience: loop.Patience) -> None:
        self.census, self._journal, self._patience = census, journal, patience
        self._unreaped: dict[int, Child] = {}
        self.reaped_cpu: dict[int, float] = {}  # of the families that somebody measures
        self.undercounted: set[int] = set()  # those of them that have used more than that
        # They get the pids that are about to be ended, to learn what the dead cannot tell.
        self.before_signals: list[Callable[[set[int]], None]] = []
        spawn.allow_open_files()
        self._counted = 0.0
        self._own_children = f"/proc/self/task/{os.getpid()}/children"
        # Some kernels lack that file.
        self._sees_orphans = keeper.become_subreaper() and os.path.exists(self._own_children)

    def start(
        self,
        argv: Sequence[str],
        env: dict[str, str],
        fds: dict[int, int],
        cwd: str,
        user: Login | None = None,
        cpus: list[int] | None = None,
        is_task: bool = False,
        is_helper: bool = False,
    ) -> Child:
        """`fds` maps the child's descriptors to ours, which are then closed. Input is /dev/null."""
        family = self.census.new_family(is_helper)
        tag = self.census.tag(family)
        try:
            env = {**env, "PWD": cwd, MARKER: str(tag)}
            is_plain_task = is_task and not (user or cpus)
            pid = (is_plain_task and spawn.without_fork(argv, env, fds, cwd, tag)) or _fork()
            if not pid:
                os.setsid()
                spawn.become(argv, env, fds, cwd, tag, user, cpus)
            return self._keep(pid, family)
        finally:
            for fd in set(fds.values()):
                os.close(fd)

    def fork(self, work: Callable[[], None], keep: int, log: str, family: int = 0) -> Child:
        """Do slow work in a copy of this process, which keeps only the descriptor `keep`."""
        family = family or self.census.new_family(is_helper=True)
        pid = _fork()
        if pid:
            os.close(keep)
            return self._keep(pid, family)
        try:
            os.setsid()
            spawn.set_tag(self.census.tag(family))
            os.dup2(keep, 0)
            os.closerange(3, 1 + max(map(int, os.listdir("/proc/self/fd"))))
            work()
            os._exit(0)
        except Exception as error:
            os.write(files.appender(log), os.fsencode(traceback_of(error) + explain(error) + "\n"))
        finally:
            os._exit(1)

    def _keep(self, pid: int, family: int) -> Child:
        self.census.enrol(pid, family)
        child = self._unreaped[pid] = Child(pid, family)
        return child

    def notice_ends(self) -> None:
        peek = os.WEXITED | os.WNOHANG | os.WNOWAIT
        try:
            first = os.waitid(os.P_ALL, 0, peek)
            while first and self._note_end(first):
                first = os.waitid(os.P_ALL, 0, peek)
        except ChildProcessError:
            return
        # waitid names only the first zombie. If we keep that one, each other must be asked for.
        for pid in {*self._unreaped, *self.census.take()} if first else ():
            try:
                ended = os.waitid(os.P_PID, pid, peek)
            except ChildProcessError:
                continue
            if ended:
                self._note_end(ended)

    def let_go(self, child: Child) -> None:
        if child.keep_zombie:
            child.keep_zombie = False
            self.notice_ends()

    def _note_end(self, ended: os.waitid_result) -> bool:
        child = self._unreaped.get(ended.si_pid)
        if child and child.code is None:
            child.ended = loop.now()
            child.code = ended.si_status + (0 if ended.si_code == os.CLD_EXITED else 128)
        if child and child.keep_zombie:
            return False
        family = self.census.strike_off(ended.si_pid)
        zombie = look_up(ended.si_pid) if family in self.reaped_cpu else None
        usage = os.wait4(ended.si_pid, 0)[2]
        cpu = usage.ru_utime + usage.ru_stime
        if family is not None and family in self.reaped_cpu:
            self.reaped_cpu[family] += cpu
            if zombie and zombie.disowns_children():
                self.undercounted.add(family)
        if child:
            child.cpu = cpu
            del self._unreaped[child.pid]
        return True

    def may_live_on(self, families: set[int]) -> bool:
        """False only if nothing is left of these families, which is cheaper to see than what is.

        Whatever outlives a child of ours becomes our child, so no orphan means no survivor.
        """
        # True makes the caller take a census. That is needed twice a second in any case, so that
        # the census forgets a pid before the kernel gives it to another process.
        if not self._sees_orphans or loop.now() - self._counted > _CENSUS_SECONDS:
            self._counted = loop.now()
            return True
        children = map(self._unreaped.get, map(int, files.peek(self._own_children).split()))
        return any(child is None or child.family in families for child in children)

    def end(
        self, families: set[int] | None, unit: str | None = None
    ) -> loop.Steps[list[ProcessName]]:
        """TERM, wait, KILL and verify; None is the whole run. Returns those that live on."""
        seen: dict[tuple[int, int], ProcessName] = {}
        began, pause = loop.now(), 0.001
        while True:
            living = self.census.living(families)
            waited = loop.now() - began
            is_overdue = self._patience.hurry or waited >= _GRACE_SECONDS
            if not living or waited > _GRACE_SECONDS + _KILL_SECONDS:
                break
            new = {one.pid for one in living if (one.pid, one.start) not in seen}
            for look in self.before_signals if new else ():
                with suppress(Exception):  # nothing may keep them from being ended
                    look(new)
            for process in living:
                key = (process.pid, process.start)
                if key not in seen or is_overdue:
                    name = "KILL" if is_overdue else "TERM"
                    seen.setdefault(key, _describe(process))["signal"] = name
                    _send(process, signal.Signals["SIG" + name])
            yield from loop.sleep(pause)
            pause = min(2 * pause, 0.05)
        for process in living:
            seen.pop((process.pid, process.start), None)
        if seen:
            listed = list(seen.values())[:_MOST_LISTED]
            self._journal.add({"e": "ended", "unit": unit, "count": len(seen), "processes": listed})
        return [_describe(process) for process in living[:_MOST_LISTED]]


def _fork() -> int:
    """A TERM for the child must not meet our handler there, which would report it as ours."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    try:
        pid = os.fork()
        if not pid:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
        return pid
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _describe(process: Process) -> ProcessName:
    return {"pid": process.pid, "command": process.command()}


def _send(process: Process, number: int) -> None:
    if not process.is_alive():
        return
    try:
        os.kill(process.pid, number)
        os.kill(process.pid, signal.SIGCONT)  # a stopped process would sit out its grace
    except ProcessLookupError:
        pass
    except PermissionError:
        # The app went through sudo by itself.
        argv = ["sudo", "-n", "kill", f"-{number:d}", str(process.pid)]
        spawn.capture(argv, spawn.login_environment(), 3)

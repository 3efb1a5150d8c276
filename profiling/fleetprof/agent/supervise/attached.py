"""A daemon that we only observe, and follow across its restarts."""

from fleetprof.agent import loop
from fleetprof.agent.processes import procfs, target
from fleetprof.agent.supervise.context import HostContext
from fleetprof.agent.supervise.workload import Workload
from fleetprof.agent.tools.recording import Recording
from fleetprof.protocol.commands import WindowName
from fleetprof.protocol.workloads import AttachedSpec

_SEEK_SECONDS = 0.05
_SETTLING_SECONDS = 2  # in which a new process may yet turn out to have only forked the daemon
_TRIES = 3


class Attached(Workload):
    """It is never signalled, and never counts among the run's processes."""

    spec: AttachedSpec
    watch_seconds = 0.25

    def __init__(self, host: HostContext, spec: AttachedSpec) -> None:
        super().__init__(host, spec)
        self._members: list[procfs.Process] = []
        self._retired: list[Recording] = []
        self._armed_on: set[int] | None = None  # while collectors are started again
        self._is_observing = self._is_out_of_room = False
        self._is_awaited = False  # by a window that is about to open
        self._seen = self._settled = self._successor_after = loop.now()
        self._missed: float | None = None  # when we noticed that it has gone

    def run(self) -> loop.Steps[None]:
        self._take_up(self._find())
        self.is_attached = True
        self.result["command"] = self._process.name  # its arguments may hold a password
        yield from super().run()
        self.result["end"] = self._missed or self.result["end"]

    def observe(self) -> loop.Steps[None]:
        began, self._is_observing = loop.now(), True
        try:
            while self._is_there() or (yield from self._follow()):
                self._is_awaited = False
                if self.stopping:
                    return
                yield from loop.until(lambda: self.stopping or self._is_awaited, self.watch_seconds)
        finally:
            self._is_observing = False
        if not self.spec["may_end"]:
            seconds = (self._missed or loop.now()) - began
            self.fail({"cause": "vanished", "seconds": seconds}, "lost")

    def mark(self, window: WindowName, begins: bool) -> loop.Steps[None]:
        """A window opens only once a daemon that has come back is being recorded."""
        if self._is_observing and (self._missed or not self._is_there()) and begins:
            self._is_awaited = True
            yield from loop.until(lambda: not (self._is_awaited and self._is_observing))
        yield from super().mark(window, begins)

    def tree(self) -> list[procfs.Process]:
        # A child whose parent has ended is no descendant any more, but is still the daemon's.
        self._members = procfs.with_kin(self._members)
        self.host.census.observed.update(process.pid for process in self._members)
        return self._members

    def is_called_off(self) -> bool:
        has_changed = self._armed_on is not None and self._armed_on != self._pids()
        return has_changed or super().is_called_off()

    def families(self) -> set[int]:
        return super().families().union(*(one.families() for one in self._retired))

    def wrap_up(self) -> loop.Steps[None]:
        yield from loop.together([*self.stop_recordings(), *(one.stop() for one in self._retired)])
        yield from super().wrap_up()

    def _cut_recordings(self, why: str) -> None:
        self._is_out_of_room = True
        super()._cut_recordings(why)

    def _find(self) -> procfs.Process:
        return target.find(self.spec["attach"])

    def _successor(self) -> procfs.Process | None:
        seconds = loop.now() - self._successor_after
        return target.successor(self.spec["attach"], self._process, seconds)

    def _take_up(self, process: procfs.Process) -> None:
        self._process, self._members, self.pid = process, [process], process.pid

    def _is_there(self) -> bool:
        now = loop.now()
        if not self._process.is_alive():
            return False
        self._seen = now
        if now >= self._settled:
            self._successor_after = now
        return True

    def _follow(self) -> loop.Steps[bool]:
        """Whether it came back."""
        wanted, patience = self.spec["attach"], self.spec["patience"]
        if self.spec["may_end"] or wanted["by"] == "pid":
            return False
        self._missed = loop.now()
        deadline, last = self._missed + (loop.FOREVER if patience is None else patience), None
        yield from self._retire()
        while loop.now() < deadline:
            found = self._successor()
            # One that is seen only once may be a start script's `postgres -V`.
            if found and (found.pid == last or self._is_awaited or self.stopping):
                if (yield from self._resume(found)):
                    return True
                continue
            if self.stopping:
                break
            last, self._is_awaited = found and found.pid, False
            yield from loop.until(lambda: self.stopping or self._is_awaited, _SEEK_SECONDS)
        return False

    def _resume(self, process: procfs.Process) -> loop.Steps[bool]:
        """False: it has ended too."""
        self._take_up(process)
        part = None
        for tries_left in reversed(range(0 if self._is_out_of_room else _TRIES)):
            if self.stopping:
                break
            # A tool would never see a child that was forked while it started.
            self._armed_on = self._pids() if tries_left else None
            part = self.new_part()
            self.recordings = [self._recording(one, part) for one in self.spec["collectors"]]
            yield from self.loop.run_all(one.arm() for one in self.recordings)
            is_whole, self._armed_on = not self.is_called_off(), None
            if is_whole and process.is_alive():
                self.is_measuring = self._measure_wanted
                yield from self.loop.run_all(
                    one.enable() for one in self.recordings if self.is_measuring
                )
                self.watch_switches()
                break
            yield from self._retire()
            if not process.is_alive():
                return False
        now, self._missed = loop.now(), None
        self.journal.add(
            {
                "e": "returned",
                "unit": self.id,
                "pid": process.pid,
                "since": self._seen,
                "at": now,
                "window": part,
            }
        )
        self._seen, self._settled = now, now + _SETTLING_SECONDS
        return True

    def _retire(self) -> loop.Steps[bool]:
        self.stop_recordings()
        old, self.recordings = self.recordings, []
        self._retired = [one for one in self._retired if not one.stop().done] + old
        return self.host.patience.until(lambda: all(one.has_let_go() for one in old))

    def _pids(self) -> set[int]:
        return {process.pid for process in self.tree() if not process.zombie}

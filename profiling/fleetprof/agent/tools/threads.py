"""The CPU time of an interpreter's threads, which py-spy does not know."""

import os
from contextlib import suppress
from functools import lru_cache

from fleetprof.agent import files
from fleetprof.agent.processes import procfs
from fleetprof.agent.tools.traces import ThreadClock

_GET_ROBUST_LIST = {"x86_64": 274, "aarch64": 100, "ppc64le": 299, "s390x": 305}
_DESCRIPTOR_BYTES = 4096  # glibc's record of a thread is smaller, and a stack lies between two
_FEW = 4  # threads, which are all read each time
_RESTING_SECONDS = _RENAME_SECONDS = 0.5
_ROLL_SECONDS, _ROLL_SECONDS_A_THREAD = 0.05, 0.003


class _Thread:
    def __init__(self, pid: int, tid: int, since: float) -> None:
        self._folder, self.address = f"/proc/{pid}/task/{tid}", _address(tid)
        self.clock, self.used, self.ran = ThreadClock(since), 0.0, since
        self.delay, self.waited = ThreadClock(since), 0.0  # for a core
        self._name_due = since

    def seconds(self) -> tuple[float, float]:
        """On a core, and waiting for one. 0 once it has gone."""
        if _has_schedstats():
            fields = files.peek(self._folder + "/schedstat").split() or [b"0", b"0"]
            return int(fields[0]) / 1e9, int(fields[1]) / 1e9
        text = files.peek(self._folder + "/stat")
        return procfs.Process(0, text).own_cpu if text else 0.0, 0.0

    def read(self, now: float) -> None:
        used, waited = self.seconds()
        self.delay.add(now, waited - self.waited)
        self.waited, more = max(waited, self.waited), max(0.0, used - self.used)
        self.clock.add(now, more)
        if more:
            self.used, self.ran = self.used + more, now
            if now >= self._name_due:
                name = os.fsdecode(files.peek(self._folder + "/comm")[:-1])
                self.clock.name, self._name_due = name or self.clock.name, now + _RENAME_SECONDS


class Threads:
    def __init__(self, pid: int, now: float) -> None:
        self._pid, self._called = pid, now
        self._living: dict[str, _Thread] = {}
        self._ended: list[_Thread] = []
        self._call_roll(now)
        for thread in self._living.values():
            thread.used, thread.waited = thread.seconds()

    def __len__(self) -> int:
        return len(self._living)

    def read(self, now: float) -> None:
        are_few = len(self) <= _FEW
        is_due = now - self._called > max(_ROLL_SECONDS, _ROLL_SECONDS_A_THREAD * len(self))
        if is_due:
            self._call_roll(now)
        for thread in self._living.values():
            if is_due or are_few or now - thread.ran < _RESTING_SECONDS:
                thread.read(now)

    def last_ran(self) -> float:
        return max((one.ran for one in (*self._living.values(), *self._ended)), default=0.0)

    def share_on_core(self, since: float, until: float) -> float | None:
        """Of the time in which they were ready to run, and so could be sampled; if it is known."""
        if not _has_schedstats():
            return None
        total = weighted = 0.0
        for one in (*self._living.values(), *self._ended):
            used = one.clock.at(until) - one.clock.at(since)
            if used > 0:
                total += used
                weighted += used * used / (used + one.delay.at(until) - one.delay.at(since))
        return weighted / total if total else None

    def clocks(self, pthread: int, is_alone: bool) -> list[ThreadClock]:
        """Of the threads that have had this `pthread_t`, one after another."""
        every = [*self._living.values(), *self._ended]
        found = [one.clock for one in every if 0 <= one.address - pthread < _DESCRIPTOR_BYTES]
        return found or ([every[0].clock] if is_alone and len(every) == 1 else [])

    def forget(self, before: float) -> None:
        self._ended = [one for one in self._ended if one.ran >= before]
        for thread in self._living.values():
            thread.clock.forget(before)
            thread.delay.forget(before)

    def _call_roll(self, now: float) -> None:
        known, self._living = self._living, {}
        for tid in files.names_in(f"/proc/{self._pid}/task"):
            thread = known.pop(tid, None) or _Thread(self._pid, int(tid), self._called)
            thread.address = thread.address or _address(int(tid))  # it may have been too new
            self._living[tid] = thread
        self._ended += known.values()
        self._called = now


@lru_cache(maxsize=1)
def _has_schedstats() -> bool:
    """Asked of ourselves, since a thread that has yet to run shows zeroes on any kernel."""
    return bool(procfs.schedstats(procfs.look_up_all([os.getpid()])))


def _address(tid: int) -> int:
    """One within its `pthread_t`, by which py-spy knows it; or 0.

    glibc tells the kernel of a list there, as each thread starts.
    """
    with suppress(ImportError, KeyError, OSError):
        import ctypes

        head, size = ctypes.c_size_t(), ctypes.c_size_t()
        number = ctypes.c_long(_GET_ROBUST_LIST[os.uname().machine])
        ctypes.CDLL(None).syscall(number, tid, ctypes.byref(head), ctypes.byref(size))
        return head.value
    return 0

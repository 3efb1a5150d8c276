"""`perf_event_open`: what this host lets us sample, and the events that do it."""

import errno
import fcntl
import os
import struct
import sys
import time

from fleetprof.agent import files
from fleetprof.agent.errors import Refusal
from fleetprof.agent.processes import seccomp

EVERY_TASK = -1
_SYSCALL, _CLOEXEC = 298, 8
_ENABLE, _SET_OUTPUT, _ID = 0x2400, 0x2405, 0x80082407
# perf_event_attr up to `clockid`, for the software event cpu-clock.
_ATTRIBUTES = struct.Struct("<II8xQQ8xQI28xQIi")
_SOFTWARE = 1
# A sample: ip, pid and tid, time, id, call chain, user registers, user stack.
_SAMPLE = 1 | 1 << 1 | 1 << 2 | 1 << 6 | 1 << 5 | 1 << 12 | 1 << 13
_GENERAL_REGISTERS = 0xFF01FF
_DISABLED, _INHERIT, _NO_IDLE, _WATERMARK = 1, 1 << 1, 1 << 7, 1 << 14
_COMM, _TIMED = 1 << 9, 1 << 18 | 1 << 25  # every record has a time, on our clock
_SIDEBAND = 1 << 8 | _COMM | 1 << 13 | 1 << 23  # mappings of code, names, forks and exits
_USER_ONLY = 1 << 5 | 1 << 6 | 1 << 21
_PARANOID = "/proc/sys/kernel/perf_event_paranoid"


class Events:
    """Raises Refusal unless this host can sample at all."""

    def __init__(self) -> None:
        if os.uname().machine != "x86_64" or sys.maxsize < 1 << 32:
            raise Refusal(f"it is for x86-64, and this is {os.uname().machine} or a 32-bit Python.")
        try:
            import ctypes

            self._syscall, self._errno = ctypes.CDLL(None, use_errno=True).syscall, ctypes.get_errno
        except (ImportError, AttributeError, OSError):
            raise Refusal("this host's Python has no ctypes.") from None
        self._syscall.argtypes = [ctypes.c_long, ctypes.c_char_p, *[ctypes.c_long] * 4]
        if not seccomp.survives(lambda: self._syscall(_SYSCALL, None, 0, 0, 0, 0)):
            raise Refusal("a seccomp filter forbids perf_event_open. Have it allow that call.")
        self.cpus = _online_cpus()
        # A task's own events cost it microseconds at each context switch. A CPU's cost nothing.
        for self.is_per_cpu, self.sees_kernel in ((True, True), (False, True), (False, False)):
            try:
                os.close(self.clock(EVERY_TASK if self.is_per_cpu else 0, self.cpus[0], 10**9, 8))
                return
            except OSError as error:
                code = error.errno
        raise Refusal(_why_refused(code))

    def need_whole_host(self) -> None:
        if not self.is_per_cpu:
            level = files.peek_text(_PARANOID)
            raise Refusal(
                f"whole hosts need kernel.perf_event_paranoid 0 (it is {level}). Set sudo: true."
            )

    def holder(self, cpu: int, watermark: int) -> int:
        """An event that takes no samples, and keeps a CPU's ring while others come and go."""
        if self.is_per_cpu:  # one event on any task adds a little to every context switch
            return self._open(EVERY_TASK, cpu, _WATERMARK, 0, 8, watermark)
        # It notes when we rename ourselves, which is how to make the kernel write a record.
        return self._open(0, cpu, _COMM | _WATERMARK, 0, 8, watermark)

    def clock(self, task: int, cpu: int, period: int, stack_bytes: int) -> int:
        """Not yet started. A task's is inherited by the threads and processes that it makes."""
        flags = _DISABLED | _SIDEBAND | (_NO_IDLE if task == EVERY_TASK else _INHERIT)
        return self._open(task, cpu, flags, period, stack_bytes, 0)

    def _open(self, task: int, cpu: int, flags: int, period: int, stack: int, mark: int) -> int:
        flags |= _TIMED | (0 if self.sees_kernel else _USER_ONLY)
        fields = period, _SAMPLE, flags, mark, _GENERAL_REGISTERS, stack, time.CLOCK_MONOTONIC
        attributes = _ATTRIBUTES.pack(_SOFTWARE, _ATTRIBUTES.size, *fields)
        fd: int = self._syscall(_SYSCALL, attributes, task, cpu, -1, _CLOEXEC)
        if fd < 0:
            raise OSError(self._errno(), os.strerror(self._errno()))
        return fd


def start(clock: int, holder: int) -> int:
    """Returns the id that its samples bear."""
    fcntl.ioctl(clock, _SET_OUTPUT, holder)
    fcntl.ioctl(clock, _ENABLE)
    return int.from_bytes(fcntl.ioctl(clock, _ID, bytes(8)), "little")


def nanoseconds(clock: int) -> int:
    """For which a task and its heirs have run on the event's CPU, in the kernel too."""
    return int.from_bytes(os.read(clock, 8), "little")


def _online_cpus() -> list[int]:
    spans = [
        span.split("-") for span in files.peek_text("/sys/devices/system/cpu/online").split(",")
    ]
    if not spans[0][0]:
        return list(range(os.cpu_count() or 1))
    return [cpu for span in spans for cpu in range(int(span[0]), int(span[-1]) + 1)]


def _why_refused(code: int | None) -> str:
    level = files.peek_number(_PARANOID) or 0
    if code in (errno.EINVAL, errno.E2BIG, errno.EOPNOTSUPP):
        return "it needs Linux 4.1 or later."
    if level > 2 and os.geteuid():
        return (
            f"kernel.perf_event_paranoid is {level}, which keeps sampling from all but root. "
            "Set sudo: true, or lower it to 2."
        )
    return (
        f"perf_event_open is refused ({os.strerror(code or 0)}), as by a seccomp filter. "
        "A container needs CAP_PERFMON."
    )

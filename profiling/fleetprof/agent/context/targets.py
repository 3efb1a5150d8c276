"""Telling what a blocked thread waits on."""

from fleetprof.agent.context.calls import Call
from fleetprof.agent.context.wait import Wait, waiting

_CAUSES = {"futex": "lock", "flock": "lock", "clock_nanosleep": "sleep", "wait4": "child"}


class Targets:
    def of(self, pid: int, tid: int, state: bytes, syscall: bytes, wchan: bytes) -> Wait:
        name = Call(pid, tid, syscall, wchan).name
        cause = "disk" if state == b"D" else _CAUSES.get(name or "", "unknown")
        return waiting(cause)._replace(call=name)

    def close(self) -> None:
        """Nothing is held open."""

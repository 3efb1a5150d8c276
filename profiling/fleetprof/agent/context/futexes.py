"""Telling a mutex from a wait for work, by the futex's operation and the value that it expects."""

import re

from fleetprof.agent.context import kin, mappings
from fleetprof.agent.context.calls import Call
from fleetprof.agent.context.pacing import Cache
from fleetprof.agent.context.wait import Wait, waiting

_WAIT, _WAIT_BITSET, _LOCKS_PI, _PRIVATE = 0, 9, (6, 13), 128
# In glibc, Rust and Go. A read-write lock of glibc's waits with a bit set, and may also expect 3.
_CONTENDED = {(_WAIT, 2), (_WAIT_BITSET, 2), (_WAIT_BITSET, 3)}
_HAS_WAITERS = 0b10  # the top bits of a robust mutex, and of one of musl's
_PYTHON = re.compile(r"(lib)?python\d")
CONDITION = waiting("lock", "condition", is_idle=True)


class Futexes:
    def __init__(self) -> None:
        self._mapped, self._places, self._names = Cache(2.0), Cache(2.0), Cache(1.0)

    def wait(self, call: Call) -> Wait:
        address, flags, value = call.argument(0), call.integer(1), call.argument(2) & 0xFFFFFFFF
        operation, is_shared = flags & 0x7F, not flags & _PRIVATE
        # The kernel clears a thread's id as it ends, and wakes those who wait on that.
        if is_shared and value and operation in (_WAIT, _WAIT_BITSET):
            name = self._names.get((call.pid, value), kin.thread_name, call.pid, value)
            if name:
                return waiting("child", "thread " + name)
        is_mutex = (operation, value) in _CONTENDED or value >> 30 == _HAS_WAITERS
        # musl's condition variables expect 2 as well, but in a word on the waiter's stack.
        if operation in _LOCKS_PI or (is_mutex and not call.is_on_stack(address)):
            place = self._place(call.pid, address)
            holder = _owner(call, address) if is_shared else None
            return waiting("lock", f"mutex at {place}" if place else "mutex", holder)
        # Python's only condition variable outside the heap is the GIL's, which has a timeout.
        if operation == _WAIT_BITSET and call.argument(3):
            place = self._place(call.pid, address)
            return waiting("lock", "GIL") if place and _PYTHON.match(place) else CONDITION
        return CONDITION

    def _place(self, pid: int, address: int) -> str | None:
        def find() -> str | None:
            return mappings.place_of(address, self._mapped.get(pid, mappings.mapped_by, pid))

        place: str | None = self._places.get((pid, address), find)
        return place


def _owner(call: Call, address: int) -> tuple[str, int] | None:
    """Of a mutex that processes share. glibc notes the owner's id after the futex and a count."""
    owner = kin.process_of(int.from_bytes(call.memory(address + 8, 4), "little"))
    return kin.party(owner) if owner and owner != call.pid else None

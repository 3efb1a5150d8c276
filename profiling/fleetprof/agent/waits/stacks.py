"""The user stacks of one process's blocked threads. Their memory is read, and never kept."""

import struct
import time
from collections.abc import Callable
from contextlib import suppress

from fleetprof.agent.context.mounts import remote_folders
from fleetprof.agent.jit.runtime import keeps_frame_pointers
from fleetprof.agent.profiler.binaries import Binaries
from fleetprof.agent.profiler.space import Space
from fleetprof.agent.stacks.walk import BROKEN, TOO_DEEP, WHOLE, Site, StackCopy, walk
from fleetprof.agent.unwind import cfi
from fleetprof.agent.waits import frame_pointer
from fleetprof.agent.waits.proc_file import ProcFile
from fleetprof.agent.waits.python_stacks import python_in, with_callers

_COPY_BYTES = (32 << 10, 512 << 10)  # the second, if the first was too little
_NO_BP = 1  # it points nowhere, and is not the 0 that marks the outermost frame
_MOST_ALIKE, _MOST_PLACES = 32, 1024
_SOONEST_REREAD, _LATEST_REREAD = 0.02, 10.0


class _Words(dict):  # type: ignore[type-arg]  # Python 3.6 cannot subscript it
    """A copy of a stack for `walk`, which holds the words that were asked for."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def __len__(self) -> int:
        return 1 << 32  # `StackCopy` takes it for a ring

    def __missing__(self, word: int) -> int:
        self[word] = value = int.from_bytes(self._data[8 * word : 8 * word + 8], "little")
        return value


class Stack:
    """Rules lead from one return address to the next, so where those are equal, so is the stack."""

    __slots__ = ("addresses", "layout", "path")

    def __init__(self, sites: list[Site], is_whole: bool, returns: dict[int, int]) -> None:
        """`sites` go from the leaf up. `returns` has the addresses by their word of the stack."""
        self.path = tuple(sites), is_whole
        words = sorted(returns)
        gaps = (8 * (word - before - 1) for before, word in zip([-1, *words], words))
        self.layout = struct.Struct("<" + "".join(f"{gap}xQ" for gap in gaps))
        self.addresses = tuple(returns[word] for word in words)

    def path_below(self, python: tuple[Site, ...]) -> tuple[tuple[Site, ...], bool]:
        return with_callers(self.path, python)

    def is_in(self, data: bytes) -> bool:
        return len(data) >= self.layout.size and self.layout.unpack_from(data) == self.addresses


class Stacks:
    def __init__(self, pid: int, binaries: Binaries) -> None:
        self._pid, self._binaries = pid, binaries
        self._memory = ProcFile(f"/proc/{pid}/mem")
        self._patience = _SOONEST_REREAD
        self.is_denied = False
        self.is_stale = False  # the process has run another program, or ended
        self.read_maps()

    def read_maps(self) -> None:
        self.space = Space(self._binaries, remote_folders(self._pid))
        self._read_at = time.monotonic()
        self._known: dict[int, list[Stack]] = {}  # by the address at which they wait
        with suppress(OSError):
            self.space.read(self._pid)
        is_jvm = any(one.name.endswith("/libjvm.so") for one in self.space.mappings)
        self._jit_has_callers = not is_jvm or keeps_frame_pointers(self._pid)
        self.python = python_in(self._pid, self.space.mappings, self._read)

    def close(self) -> None:
        self._memory.close()

    def is_at(self, stack: Stack, sp: int) -> bool:
        return stack.is_in(self._read(sp, stack.layout.size))

    def find(self, sp: int, pc: int, has_stayed: Callable[[], bool]) -> Stack | None:
        """None if the thread has moved on while it was read."""
        alike = self._known.get(pc, [])
        data = self._read(sp, max([one.layout.size for one in alike])) if alike else b""
        for stack in alike:
            if stack.is_in(data) and (stack.path[1] or not self._may_reread()):
                return stack
        for size in _COPY_BYTES:
            data = self._read(sp, size)
            if not has_stayed():
                return None
            stack, ending = self._unwind(data, sp, pc)
            if ending != TOO_DEEP or len(data) < size:
                break
        if len(self._known) >= _MOST_PLACES:
            self._known.clear()
        self._known[pc] = [stack, *self._known.get(pc, ())][:_MOST_ALIKE]
        return stack

    def _may_reread(self) -> bool:
        """A walk that breaks may have met a library that was loaded since. Few do, later on."""
        return time.monotonic() > self._read_at + self._patience

    def _unwind(self, data: bytes, sp: int, pc: int) -> tuple[Stack, str]:
        sites, ending, words = self._walk(data, sp, pc, _NO_BP)
        if ending != WHOLE and sites and sites[-1].has_pointer and not sites[-1].is_go:
            sites, ending, words = self._with_bp(data, sp, pc, (sites, ending, words))
        if ending != WHOLE and self._may_reread():
            self._patience = min(_LATEST_REREAD, 4 * self._patience)
            self.read_maps()
            return self._unwind(data, sp, pc)
        code = self.space.sites
        returns = {at: word for at, word in words.items() if word - 1 in code or word in code}
        if ending != WHOLE:  # with the word at which it broke, or it would pass for whole ones
            returns.update(list(words.items())[-1:])
        made = [] if self._jit_has_callers else [n for n, s in enumerate(sites) if _is_made(s)]
        if made:
            sites, ending = sites[: made[0] + 1], BROKEN
        return Stack(sites, ending == WHOLE, returns), ending

    def _walk(self, data: bytes, sp: int, pc: int, bp: int) -> tuple[list[Site], str, _Words]:
        words = _Words(data)
        copy = StackCopy(words, 0, sp, len(data))  # type: ignore[arg-type]
        registers = {cfi.SP: sp, cfi.IP: pc, cfi.BP: bp}
        return (*walk(self.space, copy, pc, bp, registers.copy, tuple), words)

    def _with_bp(
        self, data: bytes, sp: int, pc: int, stopped: tuple[list[Site], str, _Words]
    ) -> tuple[list[Site], str, _Words]:
        """Go on with a walk that has stopped at the first function that needs bp."""
        (*callees, site), _, words = stopped
        if any(one.bp or one.rule[0][0] != cfi.SP or one.rule[0][2] for one in callees):
            return stopped  # one of those had saved it, so it was known
        below = sum(one.cfa for one in callees)
        address = words[below // 8 - 1] - 1 if callees else pc
        start = self.space.function_start(address)
        if start is None:
            return stopped
        prologue = self._read(start, min(frame_pointer.PROLOGUE_BYTES, address - start))
        for size in frame_pointer.frame_sizes(site, prologue):
            if below + size + 16 > len(data):
                return stopped[0], TOO_DEEP, words
            caller = words[(below + size) // 8 + 1]
            is_code = self.space.site(caller - 1)
            call = self._read(caller - frame_pointer.CALL_BYTES, frame_pointer.CALL_BYTES)
            if is_code and frame_pointer.ends_in_call(call):
                found = self._walk(data, sp, pc, sp + below + size)
                if found[1] == WHOLE or frame_pointer.callee(call, caller) == start:
                    return found
                if found[1] == TOO_DEEP:
                    return stopped[0], TOO_DEEP, words
        return stopped

    def _read(self, address: int, size: int) -> bytes:
        try:
            data = self._memory.read(size, address)
        except (OSError, OverflowError) as error:
            self.is_denied |= isinstance(error, PermissionError)
            return b""
        self.is_stale |= size > 0 and not data
        return data


def _is_made(site: Site) -> bool:
    """At run time. A binary's site has no frame at all until its symbols are read."""
    return hasattr(site, "frame") and not site.frame[0]

"""The user stacks of one process's blocked threads. Their memory is read, and never kept."""

import struct
import time
from contextlib import suppress

from fleetprof.agent.profiler.binaries import Binaries
from fleetprof.agent.profiler.space import Space
from fleetprof.agent.unwind import cfi
from fleetprof.agent.unwind.walk import BROKEN, TOO_DEEP, WHOLE, Site, StackCopy, walk
from fleetprof.agent.waits.frame_pointer import PROLOGUE_BYTES, follows_call, frame_sizes
from fleetprof.agent.waits.proc_file import ProcFile

_COPY_BYTES = (32 << 10, 512 << 10)  # the second, if the first was too little
_NO_BP = 1  # it points nowhere, and is not the 0 that marks the outermost frame
_MOST_ALIKE, _MOST_PLACES = 32, 1024
_REREAD_SECONDS = 1.0


class Stack:
    """Rules lead from one return address to the next, so where those are equal, so is the stack."""

    __slots__ = ("addresses", "is_whole", "layout", "sites")

    def __init__(self, sites: list[Site], is_whole: bool, returns: dict[int, int]) -> None:
        """`sites` go from the leaf up. `returns` has the addresses by their word of the stack."""
        self.sites, self.is_whole = sites, is_whole
        words = sorted(returns)
        gaps = (8 * (word - before - 1) for before, word in zip([-1, *words], words))
        self.layout = struct.Struct("<" + "".join(f"{gap}xQ" for gap in gaps))
        self.addresses = tuple(returns[word] for word in words)


class _Words(dict):  # type: ignore[type-arg]  # Python 3.6 cannot subscript it
    """A copy of a stack for `walk`, which holds the words that were asked for."""

    def __init__(self, data: bytes) -> None:
        self._data = data

    def __len__(self) -> int:
        return 1 << 32  # `StackCopy` takes it for a ring

    def __missing__(self, word: int) -> int:
        self[word] = value = int.from_bytes(self._data[8 * word : 8 * word + 8], "little")
        return value


class Stacks:
    def __init__(self, pid: int, binaries: Binaries) -> None:
        self._pid, self._binaries = pid, binaries
        self._memory = ProcFile(f"/proc/{pid}/mem")
        self.is_denied = False
        self.read_maps()

    def read_maps(self) -> None:
        self.space, self._read_at = Space(self._binaries), time.monotonic()
        self._known: dict[int, list[Stack]] = {}  # by the address at which they wait
        with suppress(OSError):
            self.space.read(self._pid)

    def close(self) -> None:
        self._memory.close()

    def known(self, sp: int, pc: int) -> Stack | None:
        """One that has been met before, in any thread."""
        alike = self._known.get(pc, ())
        data = self._read(sp, max([one.layout.size for one in alike])) if alike else b""
        for one in alike:
            if len(data) >= one.layout.size and one.layout.unpack_from(data) == one.addresses:
                return one
        return None

    def copy(self, sp: int, is_deep: bool = False) -> bytes:
        return self._read(sp, _COPY_BYTES[is_deep])

    def unwind(self, data: bytes, sp: int, pc: int) -> tuple[Stack, bool]:
        """And whether a longer copy would give more of it."""
        sites, ending, words = self._walk(data, sp, pc, _NO_BP)
        if ending == BROKEN and time.monotonic() > self._read_at + _REREAD_SECONDS:
            self.read_maps()  # it may have loaded a library since
            sites, ending, words = self._walk(data, sp, pc, _NO_BP)
        if ending != WHOLE and sites and sites[-1].has_pointer and not sites[-1].is_go:
            sites, ending, words = self._with_bp(data, sp, pc, sites, words) or (
                sites,
                ending,
                words,
            )
        code = self.space.sites
        returns = {
            word: value for word, value in words.items() if value - 1 in code or value in code
        }
        is_cut = ending == TOO_DEEP and len(data) == _COPY_BYTES[0]
        return Stack(sites, ending == WHOLE, returns), is_cut

    def remember(self, pc: int, stack: Stack) -> None:
        """One that was cut short at a bp which is known would pass for others that go on."""
        if stack.is_whole or (stack.addresses and not stack.sites[-1].has_pointer):
            if len(self._known) >= _MOST_PLACES:
                self._known.clear()
            self._known[pc] = [stack, *self._known.get(pc, ())][:_MOST_ALIKE]

    def _walk(self, data: bytes, sp: int, pc: int, bp: int) -> tuple[list[Site], str, _Words]:
        words = _Words(data)
        copy = StackCopy(words, 0, sp, len(data))  # type: ignore[arg-type]
        registers = {cfi.SP: sp, cfi.IP: pc, cfi.BP: bp}
        return (*walk(self.space, copy, pc, bp, registers.copy, tuple), words)

    def _with_bp(
        self, data: bytes, sp: int, pc: int, sites: list[Site], words: _Words
    ) -> tuple[list[Site], str, _Words] | None:
        """The walk has stopped at the first function that needs bp."""
        *callees, site = sites
        if any(one.bp or one.rule[0][0] != cfi.SP or one.rule[0][2] for one in callees):
            return None  # one of those had saved it, so it was known
        above = sum(one.cfa for one in callees)
        address = words[above // 8 - 1] - 1 if callees else pc
        start = self.space.function_start(address)
        if start is None:
            return None
        for size in frame_sizes(site, self._read(start, min(PROLOGUE_BYTES, address - start))):
            if above + size + 16 > len(data):
                return sites, TOO_DEEP, words
            caller = words[(above + size) // 8 + 1]
            if self.space.site(caller - 1) and follows_call(caller, self._read):
                found = self._walk(data, sp, pc, sp + above + size)
                if found[1] == WHOLE or (found[1] == TOO_DEEP and len(data) in _COPY_BYTES):
                    return found
        return None

    def _read(self, address: int, size: int) -> bytes:
        try:
            return self._memory.read(size, address)
        except (OSError, OverflowError) as error:
            self.is_denied |= isinstance(error, PermissionError)
            return b""

"""Names that are looked up only when slices are merged: the kernel's, and those of JIT code."""

import os
import stat
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress

from fleetprof.agent import files

KERNEL = "[kernel.kallsyms]"
_LONGEST_FUNCTION = 1 << 20
_LARGEST_MAP, _LONGEST_LINE = 1 << 30, 1 << 14


class KernelSymbols:
    def __init__(self, is_same_boot: bool) -> None:
        """Each boot puts the kernel at other addresses."""
        self._lines: list[bytes] | None = None if is_same_boot else []

    def find(self, address: int) -> tuple[str, str] | None:
        """The function and its module."""
        if self._lines is None:
            # Addresses have one width, so lines sort by them. To some users they all show as 0.
            self._lines = sorted(files.peek("/proc/kallsyms").splitlines())
        after = bisect_right(self._lines, b"%016x~" % address)
        start = self._lines[after - 1][:16] if after else b"0"
        if not 0 <= address - int(start, 16) < _LONGEST_FUNCTION:
            return None
        aliases = (line.split() for line in self._lines[bisect_left(self._lines, start) : after])
        code = [fields for fields in aliases if fields[1] in (b"t", b"T", b"w", b"W")]
        if not code:
            return None
        _, _, name, *module = min(code, key=lambda f: (len(f[2]) - len(f[2].lstrip(b"_")), f[1]))
        return os.fsdecode(name), os.fsdecode(module[0]) if module else KERNEL


def jit_symbols(path: str, addresses: Iterable[int]) -> dict[int, str]:
    """From a runtime's `perf-PID.map`, in which a later line overrules an earlier one."""
    wanted, found = sorted(addresses), {}
    for line in _lines(path):
        with suppress(ValueError):
            start, size, name = line.split(None, 2)
            first = bisect_left(wanted, int(start, 16))
            for address in wanted[first : bisect_left(wanted, int(start, 16) + int(size, 16))]:
                found[address] = name.rstrip().decode("utf-8", "replace")
    return found


def _lines(path: str) -> Iterator[bytes]:
    """Anybody may have put anything there."""
    with suppress(OSError), open(os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        is_plain = stat.S_ISREG(os.fstat(file.fileno()).st_mode)
        for line in iter(lambda: file.readline(_LONGEST_LINE), b"") if is_plain else ():
            if file.tell() > _LARGEST_MAP:
                return
            yield line

"""Names that are looked up only when slices are merged: the kernel's, and those of JIT code."""

import os
import re
import stat
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from fleetprof.agent import files

KERNEL = "[kernel.kallsyms]"
_LONGEST_FUNCTION = 1 << 20
_LARGEST_MAP, _MOST_LINES, _LONGEST_LINE = 1 << 30, 5_000_000, 1 << 14
_AT_A_TIME = 1 << 16
_CODE = re.compile(rb"[0-9a-f]{16} ([tTwW]) (\S+)\s*(\S*)")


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
        start = self._lines[after - 1][:16] if after else b""
        aliases = map(_CODE.match, self._lines[bisect_left(self._lines, start) : after])
        code = [one.groups() for one in aliases if one] if start.strip(b"0") else []
        if not code or address - int(start, 16) >= _LONGEST_FUNCTION:
            return None
        _, name, module = min(code, key=lambda f: (len(f[1]) - len(f[1].lstrip(b"_")), f[0]))
        return os.fsdecode(name), os.fsdecode(module) or KERNEL


def jit_symbols(path: str, addresses: Iterable[int]) -> dict[int, str]:
    """From a runtime's `perf-PID.map`, in which a later line overrules an earlier one."""
    wanted = sorted(addresses)
    found: dict[int, str] = {}
    for line in islice(_lines_from_last(path), _MOST_LINES):
        try:
            start, size, name = line.split(None, 2)
            first = bisect_left(wanted, int(start, 16))
            after = bisect_left(wanted, int(start, 16) + int(size, 16))
        except ValueError:
            continue
        if first < after:
            text = name[:_LONGEST_LINE].rstrip().decode("utf-8", "replace")
            found.update(dict.fromkeys(wanted[first:after], text))
            del wanted[first:after]
        if not wanted:
            break
    return found


def _lines_from_last(path: str) -> Iterator[bytes]:
    """Anybody may have put anything there."""
    with suppress(OSError):
        fd = os.open(path, os.O_NOFOLLOW | os.O_NONBLOCK)
        try:
            status, rest = os.fstat(fd), b""
            size = status.st_size if stat.S_ISREG(status.st_mode) else 0
            for end in range(size, max(0, size - _LARGEST_MAP), -_AT_A_TIME):
                start = max(0, end - _AT_A_TIME)
                lines = (os.pread(fd, end - start, start) + rest).split(b"\n")
                rest = lines.pop(0)[:_LONGEST_LINE] if start else b""
                yield from lines[::-1]
        finally:
            os.close(fd)

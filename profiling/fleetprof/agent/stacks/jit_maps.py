"""The maps in which runtimes name their JIT code. They are read only when slices are merged."""

import os
import stat
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

_LARGEST_MAP, _MOST_LINES, _LONGEST_LINE = 1 << 30, 5_000_000, 1 << 14
_AT_A_TIME = 1 << 16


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

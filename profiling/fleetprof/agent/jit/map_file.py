"""Reading a runtime's `perf-PID.map`: as it grows, or from its end."""

import os
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from fleetprof.agent.jit.home import open_file

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.jit.home import Place

    # Between two times, the code of some lines went and that of others came.
    Change = tuple[float, float, str, str]

EVER = -1.0  # before any sample
_LARGEST_MAP, _MOST_LINES, _LONGEST_LINE = 1 << 30, 5_000_000, 1 << 14
_AT_A_TIME = 1 << 16
_MOST_UNTAKEN = 8 << 20
_PUNCH_HOLE = 3  # with FALLOC_FL_KEEP_SIZE


class Tail:
    """A runtime names code before it runs it, so the map's length at each time dates its lines."""

    def __init__(self, place: "Place") -> None:
        self._place = place
        self._fd: int | None = None
        self._offset = self._untaken = self._freed = 0
        self._looked, self._is_in_line = EVER, False
        self._changes: list[Change] = []
        self.has_skipped = False

    def look(self, now: float) -> bool:
        """Whether it has grown."""
        try:
            if self._fd is None:
                self._fd = open_file(self._place)
            status = os.fstat(self._fd)
            if status.st_size < self._offset:  # it is being written anew
                self._offset, self._is_in_line = 0, False
            has_grown = status.st_size > self._offset and self._read(status.st_size, now)
            if not status.st_nlink and os.path.lexists(self._place[0]):
                self.close()
                return self.look(now) or has_grown
        except OSError:
            return False
        self._looked = now
        return has_grown

    def _read(self, size: int, now: float) -> bool:
        if size - self._offset > _MOST_UNTAKEN - self._untaken:
            # What is left out may have taken the place of any code that was named before.
            self._changes = [(self._looked, now, f"0 {1 << 64:x} all", "")]
            self._untaken, self.has_skipped = 0, True
            if size - self._offset > _MOST_UNTAKEN:
                self._offset, self._is_in_line = size - _MOST_UNTAKEN // 2, True
        data = os.pread(self._fd or 0, size - self._offset, self._offset)
        first, end = data.find(b"\n") + 1 if self._is_in_line else 0, data.rfind(b"\n") + 1
        self._is_in_line = (self._is_in_line and not end) or len(data) - end > _LONGEST_LINE
        self._offset += len(data) if self._is_in_line else end
        if first < end:
            text = data[first:end].replace(b"\0", b"").decode("utf-8", "replace")
            self._changes.append((self._looked, now, "", text))
            self._untaken += end - first
        return first < end

    def take(self) -> "list[Change]":
        changes, self._changes, self._untaken = self._changes, [], 0
        return changes

    def free_disk(self) -> None:
        """Of a map that nobody else asked for. Its writer goes on at its own offset."""
        end = self._offset - 2 * _MOST_UNTAKEN
        if end > self._freed + _MOST_UNTAKEN // 8:
            self._freed = end
            with suppress(OSError, ImportError):
                import ctypes

                with open(open_file(self._place, os.O_WRONLY), "wb") as file:
                    span = ctypes.c_int64(0), ctypes.c_int64(end)
                    ctypes.CDLL(None).fallocate(file.fileno(), _PUNCH_HOLE, *span)

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
        self._fd, self._offset, self._is_in_line = None, 0, False


def jit_symbols(place: "Place", addresses: Iterable[int]) -> dict[int, str]:
    """From a runtime's `perf-PID.map`, in which a later line overrules an earlier one."""
    wanted = sorted(addresses)
    found: dict[int, str] = {}
    for line in islice(_lines_from_last(place), _MOST_LINES):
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


def _lines_from_last(place: "Place") -> Iterator[bytes]:
    with suppress(OSError):
        fd = open_file(place)
        try:
            size, rest = os.fstat(fd).st_size, b""
            for end in range(size, max(0, size - _LARGEST_MAP), -_AT_A_TIME):
                start = max(0, end - _AT_A_TIME)
                lines = (os.pread(fd, end - start, start) + rest).split(b"\n")
                rest = lines.pop(0)[:_LONGEST_LINE] if start else b""
                yield from lines[::-1]
        finally:
            os.close(fd)

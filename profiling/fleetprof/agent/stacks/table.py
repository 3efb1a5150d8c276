"""Samples summed by time bucket and stack, in bounded memory, and the files that hold them.

A frame is coded as one character and a stack as a string of them, leaf first, with the thread's
name last: Python stores, joins and hashes strings faster than anything else it has.

A `.stacks` file is MAGIC, one line of JSON, the body, and the CRC-32 of all before it. The body
is the stacks (UTF-8, NUL between them), then the little-endian columns that COLUMNS names.
"""

from __future__ import annotations

import json
import os
import sys
from array import array
from binascii import crc32
from bisect import bisect_right

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator, Sequence
    from typing import Any

MAGIC = b"fleetprof-stacks 1\n"
# (name, array type, the header's field that gives its length)
COLUMNS = (
    ("bucket_time", "d", "buckets"),
    ("bucket_rows", "I", "buckets"),
    ("stack", "I", "rows"),
    ("samples", "I", "rows"),
    ("weight", "d", "rows"),
)
TRUNCATED = "[truncated]"
# A tally is `weight << SAMPLE_BITS | samples`, so that a sample costs one addition.
SAMPLE_BITS = 32
_SAMPLE_MASK = (1 << SAMPLE_BITS) - 1
_FINEST_BUCKET = 0.01
_MOST_BUCKETS = 2048
_FEWEST_BUCKETS = 64
_SPARE_ROWS = 250_000
_MOST_ROWS = 1_500_000
_MEMORY_BYTES = 100_000_000
_ENTRY_BYTES = 180  # what Python needs for a string in a dict, beyond its characters


class Bucket:
    __slots__ = ("first", "samples", "stack", "weight")

    def __init__(self, first: float) -> None:
        self.first = first
        self.stack = array("I")
        self.samples = array("I")
        self.weight = array("d")

    def merge_rows(self) -> None:
        if len(set(self.stack)) == len(self.stack):
            return
        place: dict[int, int] = {}
        samples, weight = array("I"), array("d")
        for stack, count, amount in zip(self.stack, self.samples, self.weight):
            row = place.setdefault(stack, len(place))
            if row == len(samples):
                samples.append(count)
                weight.append(amount)
            else:
                samples[row] += count
                weight[row] += amount
        self.stack, self.samples, self.weight = array("I", place), samples, weight


class Table:
    def __init__(self, edges: Sequence[float], limit_bytes: int) -> None:
        self.stacks: dict[str, int] = {}
        self.truncated: set[int] = set()
        self._codes: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._modules: dict[str, str] = {}
        self._kernel: dict[str, bool] = {}
        self._edges = [float("-inf"), *sorted(set(edges)), float("inf")]
        self._width = _FINEST_BUCKET
        self._buckets: dict[tuple[int, int], Bucket] = {}
        self._rows = 0
        self._rows_allowed = _SPARE_ROWS
        self._most_rows = min(_MOST_ROWS, limit_bytes // 64)
        self._limit_bytes = limit_bytes
        # The shares of memory and of the size limit that the tables have used.
        self._memory = 0.0
        self._disk = 0.0
        self._cut = self.frame(TRUNCATED)

    def frame(self, name: str, module: str | None = None, kernel: bool = False) -> str:
        code = self._codes.get(name)
        if code is None:
            if self._codes and max(self._memory, self._disk) > 1.1:
                return self._cut
            code = self._codes[name] = chr(len(self._codes) + 1)
            self._names[code] = name
            self._memory += (len(name) + 2 * _ENTRY_BYTES) / _MEMORY_BYTES
            self._disk += 2 * (2 * len(name) + len(module or "") + 12) / self._limit_bytes
        if module:
            self._modules.setdefault(code, sys.intern(module))
            # `read` is in both libc and the kernel; a name is the kernel's only if it always is.
            self._kernel[code] = kernel and self._kernel.get(code, True)
        return code

    def add_stack(self, coded: str) -> int:
        """Number a new stack. Once the table is full, only the leaf is kept, and then nothing."""
        used = max(self._memory, self._disk)
        if used > 1:
            coded = self._cut if used > 1.1 else coded[0] + self._cut + coded[-1]
            if coded in self.stacks:
                return self.stacks[coded]
        number = self.stacks[coded] = len(self.stacks)
        if used > 1 or self._cut in coded:
            self.truncated.add(number)
        self._memory += (2 * len(coded) + _ENTRY_BYTES) / _MEMORY_BYTES
        self._disk += 2 * (3 * len(coded) + 17) / self._limit_bytes
        return number

    def span(self, time: float) -> tuple[float, float]:
        """The stretch around `time` that one bucket covers."""
        after = bisect_right(self._edges, time)
        start = time // self._width * self._width
        return max(start, self._edges[after - 1]), min(start + self._width, self._edges[after])

    def add(self, first: float, tallies: dict[int, int]) -> None:
        """Take the tallies, by stack, of samples from the span around `first`."""
        bucket = self._bucket(first)
        bucket.stack.extend(tallies)
        bucket.samples.extend([tally & _SAMPLE_MASK for tally in tallies.values()])
        bucket.weight.extend([tally >> SAMPLE_BITS for tally in tallies.values()])
        self._rows += len(tallies)
        if self._rows > self._rows_allowed or self._has_too_many_buckets():
            self._compact()

    def _bucket(self, time: float) -> Bucket:
        key = (int(time // self._width), bisect_right(self._edges, time))
        bucket = self._buckets.get(key)
        if bucket is None:
            bucket = self._buckets[key] = Bucket(time)
        bucket.first = min(bucket.first, time)
        return bucket

    def _has_too_many_buckets(self) -> bool:
        return len(self._buckets) > _MOST_BUCKETS + len(self._edges)

    def _compact(self) -> None:
        """Merge equal rows, and double the buckets' width until the table is small enough."""
        wanted = _SPARE_ROWS + len(self.stacks)
        while True:
            for bucket in self._buckets.values():
                bucket.merge_rows()
            self._rows = sum(len(bucket.stack) for bucket in self._buckets.values())
            cells = len({cell for cell, _ in self._buckets})
            if not (
                self._has_too_many_buckets()
                or (self._rows > wanted and cells > _FEWEST_BUCKETS)
                or (self._rows > self._most_rows and cells > 1)
            ):
                break
            self._width *= 2
            narrow, self._buckets = self._buckets, {}
            while narrow:
                old = narrow.popitem()[1]
                new = self._bucket(old.first)
                new.stack.extend(old.stack)
                new.samples.extend(old.samples)
                new.weight.extend(old.weight)
        self._rows_allowed = max(wanted, 3 * self._rows // 2)

    def write(self, stem: str, facts: dict[str, Any]) -> dict[str, Any]:
        """Write `<stem>.stacks` and `<stem>.folded`; return `facts` with the table's own."""
        self._compact()
        buckets = sorted(self._buckets.values(), key=lambda bucket: bucket.first)
        counts = array("Q", bytes(8 * len(self.stacks)))
        for bucket in buckets:
            for stack, count in zip(bucket.stack, bucket.samples):
                counts[stack] += count
        facts = dict(
            facts,
            samples=sum(counts),
            stacks=len(self.stacks),
            truncated=sum(counts[stack] for stack in self.truncated),
            bucket_seconds=self._width,
        )
        room = self._limit_bytes - _write(stem + ".stacks", _with_crc(self._parts(facts, buckets)))
        _write(stem + ".folded", self._folded(counts, room))
        return facts

    def _parts(self, facts: dict[str, Any], buckets: list[Bucket]) -> Iterator[bytes]:
        header = dict(
            facts,
            frames=[
                [name, self._modules.get(code, ""), int(self._kernel.get(code, False))]
                for code, name in sorted(self._names.items())
            ],
            buckets=len(buckets),
            rows=self._rows,
        )
        yield MAGIC + json.dumps(header, separators=(",", ":")).encode() + b"\n"
        for coded in self.stacks:
            yield (coded + "\0").encode("utf-8", "surrogatepass")
        yield _little_endian(array("d", [bucket.first for bucket in buckets]))
        yield _little_endian(array("I", [len(bucket.stack) for bucket in buckets]))
        for column, _, _ in COLUMNS[2:]:
            for bucket in buckets:
                yield _little_endian(getattr(bucket, column))

    def _folded(self, counts: Sequence[int], room: int) -> Iterator[bytes]:
        name = self._names.__getitem__
        left_out = 0
        for coded, count in zip(self.stacks, counts):
            line = (";".join(map(name, coded[::-1])) + " " + str(count) + "\n").encode()
            if len(line) + 40 > room:
                left_out += count
            elif count:
                room -= len(line)
                yield line
        if left_out:
            yield (TRUNCATED + " " + str(left_out) + "\n").encode()


def _little_endian(column: array[Any]) -> bytes:
    if sys.byteorder == "big":
        column = column[:]
        column.byteswap()
    return column.tobytes()


def _with_crc(parts: Iterable[bytes]) -> Iterator[bytes]:
    crc = 0
    for part in parts:
        crc = crc32(part, crc)
        yield part
    yield crc.to_bytes(4, "little")


def _write(path: str, parts: Iterable[bytes]) -> int:
    with open(path + ".part", "wb") as file:
        file.writelines(parts)
        size = file.tell()
    os.replace(path + ".part", path)
    return size

"""Samples summed by time bucket and stack, in bounded memory, and the files that hold them.

A stack is the bytes of an array of ids: its event's, then its frames' from the thread's name down.
As a tuple it would take twice the memory. docs/run-format.md has the layout of a `.stacks` file.
"""

from __future__ import annotations

import json
import os
import sys
from array import array
from binascii import crc32
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from .owners import STACK_BITS, STACK_MASK, Owners, fewer

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .owners import Owner

    # `frame_of` names the fields.
    Frame = tuple[str, str, bool, str | None, int | None, str | None, int | None, bool, int | None]
    Part = bytes | memoryview

MAGIC = b"fleetprof-stacks 2\n"
# (name, array type, the header's field that gives its length)
COLUMNS = (
    ("tree_frame", "I", "nodes"),
    ("tree_depth", "H", "nodes"),
    ("stack_end", "I", "stacks"),
    ("stack_event", "H", "stacks"),
    ("bucket_time", "d", "buckets"),
    ("bucket_rows", "I", "buckets"),
    ("stack", "I", "rows"),
    ("samples", "I", "rows"),
    ("weight", "d", "rows"),
)
OWNER_COLUMN = ("owner", "H", "rows")  # follows them, if the header has `owners`
FRAME_FIELDS = ("function", "binary", "kernel", "file", "line", "build_id", "offset", "inlined")
TRUNCATED = "[truncated]"  # stands for callers that the table had no room for
INCOMPLETE = "[incomplete]"  # and this for those that the sampler did not reach
DEEPEST_STACK = 16384
ID_BYTES = 4
# A tally is `weight << SAMPLE_BITS | samples`, so that a sample costs one addition.
SAMPLE_BITS = 32
SAMPLE_MASK = (1 << SAMPLE_BITS) - 1
FINEST_BUCKET = 0.01
_MOST_BUCKETS = 2048
_FEWEST_BUCKETS = 64
_SPARE_ROWS = 250_000
_MOST_ROWS = 1_500_000
_MOST_PIDS, _MOST_NAMES, _BYTES_A_NAME = 128, 2048, 2048
_SPARE_OWNERS = 20_000
_LATELY_SECONDS = 3.0
_MEMORY_BYTES = 100_000_000
_LEAST_LIMIT = 16 << 10
_ENTRY_BYTES = 180  # what Python needs for a key in a dict, beyond its content
# Addresses and lines multiply the stacks. Beyond these shares of the table, new ones go without.
_ROOM_FOR_CALL_SITES, _ROOM_FOR_LEAVES = 0.25, 0.6


def frame_of(
    function: str,
    binary: str = "",
    kernel: bool = False,
    file: str | None = None,
    line: int | None = None,
    build_id: str | None = None,
    offset: int | None = None,
    inlined: bool = False,
    address: int | None = None,
) -> Frame:
    """In the binary, the function begins at `offset`, and the instruction lies at `address`."""
    return function, binary, kernel, file, line, build_id, offset, inlined, address


def at_address(frame: Frame, address: int | None) -> Frame:
    return (*frame[:-1], address)


def packed(number: int) -> bytes:
    return number.to_bytes(ID_BYTES, sys.byteorder)


class Bucket:
    def __init__(self, first: float) -> None:
        self.first = first
        self.key = array("Q")  # an owner and a stack
        self.samples = array("I")
        self.weight = array("d")

    def merge_rows(self) -> None:
        if len(set(self.key)) == len(self.key):
            return
        place: dict[int, int] = {}
        samples, weight = array("I"), array("d")
        for key, count, amount in zip(self.key, self.samples, self.weight):
            row = place.setdefault(key, len(place))
            if row == len(samples):
                samples.append(count)
                weight.append(amount)
            else:
                samples[row] += count
                weight[row] += amount
        self.key, self.samples, self.weight = array("Q", place), samples, weight

    def stacks(self) -> array[int]:
        return array("I", self.key.tobytes())[sys.byteorder == "big" :: 2]

    def owners(self) -> array[int]:
        return array("I", self.key.tobytes())[sys.byteorder == "little" :: 2]


class Stacks:
    """Frames and stacks, each with a number, and somewhere to add their samples."""

    def __init__(self) -> None:
        self.stacks: dict[bytes, int] = {}
        self.frames: list[Frame] = []
        self.owners = Owners()  # what it gives holds only until the next `add`
        self._ids: dict[Frame, bytes] = {}

    def frame(self, function: str, binary: str = "", kernel: bool = False) -> bytes:
        return self.id_of(frame_of(function, sys.intern(binary), kernel))

    def at_line(self, frame: bytes, file: str | None, line: int | None) -> bytes:
        known = self.frames[int.from_bytes(frame, sys.byteorder)]
        return self.id_of((*known[:3], file, line, *known[5:]))

    def id_of(self, frame: Frame) -> bytes:
        return self._ids.get(frame) or self._add_frame(frame)

    def number(self, stack: bytes) -> int:
        number = self.stacks.get(stack)
        return self.add_stack(stack) if number is None else number

    def _add_frame(self, frame: Frame) -> bytes:
        found = self._ids[frame] = packed(len(self.frames))
        self.frames.append(frame)
        return found

    def add_stack(self, stack: bytes) -> int:
        return self.stacks.setdefault(stack, len(self.stacks))

    def without_addresses(self) -> tuple[list[tuple[Any, ...]], list[tuple[int, int | None]]]:
        """The frames that are then distinct; and each frame's place among them, and its address."""
        places: dict[tuple[Any, ...], int] = {}
        sites = [(places.setdefault(one[:-1], len(places)), one[-1]) for one in self.frames]
        return list(places), sites

    def span(self, time: float) -> tuple[float, float]:
        """The stretch around `time` whose samples are added together."""
        raise NotImplementedError

    def add(self, first: float, tallies: dict[int, int]) -> None:
        """Take the tallies, by owner and stack, of samples from the span around `first`."""
        raise NotImplementedError

    def replace_owners(self, new: list[Owner]) -> None:
        """`new` has one for each of `owners`."""
        raise NotImplementedError


class Table(Stacks):
    def __init__(self, edges: Sequence[float], limit_bytes: int) -> None:
        """No time bucket straddles one of `edges`."""
        super().__init__()
        limit_bytes = max(limit_bytes, _LEAST_LIMIT)
        self._truncated: list[int] = []
        self._edges = [float("-inf"), *sorted(set(edges)), float("inf")]
        self.width = FINEST_BUCKET
        self._buckets: dict[tuple[int, int], Bucket] = {}
        self._rows = 0
        self._rows_allowed = _SPARE_ROWS
        self._most_rows = min(_MOST_ROWS, limit_bytes // 64)
        self._limit_bytes = limit_bytes
        self._most_names = min(_MOST_NAMES, limit_bytes // _BYTES_A_NAME)
        self._most_pids = min(_MOST_PIDS, self._most_names)
        # The shares of memory and of the size limit that the tables have used.
        self._memory = 0.0
        self._disk = 0.0
        self._functions = array("I")  # for each frame, its id without an address or line
        self._is_coarse = False
        self.cut = self.frame(TRUNCATED)

    def is_full(self) -> bool:
        return max(self._memory, self._disk) > 1

    def _is_spent(self) -> bool:
        """What was reckoned for the disk is twice the need, so that leaves find room for longer."""
        return self._memory > 1.1 or self._disk > 1.5

    def _add_frame(self, frame: Frame) -> bytes:
        if frame[0] and (frame[-1] is not None or frame[4] is not None):
            return self._add_site(frame)
        if self.frames and self._is_spent():
            return self.cut
        text = len(frame[0]) + len(frame[3] or "")
        self._memory += (text + 2 * _ENTRY_BYTES) / _MEMORY_BYTES
        place = len(frame[1]) + len(frame[5] or "")
        self._disk += 2 * (2 * text + place + 34) / self._limit_bytes
        self._functions.append(len(self.frames))
        return super()._add_frame(frame)

    def _add_site(self, frame: Frame) -> bytes:
        function = self.id_of(at_address((*frame[:4], None, *frame[5:]), None))
        if max(self._memory, self._disk) > _ROOM_FOR_LEAVES:
            self._is_coarse = True
            return function
        self._memory += 2 * _ENTRY_BYTES / _MEMORY_BYTES
        # One with a line is written out in full.
        texts = 0 if frame[4] is None else len(repr(frame))
        self._disk += 2 * (20 + texts) / self._limit_bytes
        self._functions.append(int.from_bytes(function, sys.byteorder))
        # So that its texts are held once.
        known = self.frames[self._functions[-1]]
        return super()._add_frame(at_address((*known[:4], frame[4], *known[5:]), frame[-1]))

    def _coarsened(self, stack: bytes) -> bytes:
        used = max(self._memory, self._disk)
        if used <= _ROOM_FOR_CALL_SITES:
            return stack
        ids = array("I", stack)
        end = len(ids) - (used <= _ROOM_FOR_LEAVES)
        ids[1:end] = array("I", map(self._functions.__getitem__, ids[1:end]))
        self._is_coarse |= ids.tobytes() != stack
        return ids.tobytes()

    def add_stack(self, stack: bytes) -> int:
        """Number a new stack. As the table fills, it loses its addresses, its callers, and all."""
        stack = self._coarsened(stack)
        if stack in self.stacks:
            return self.stacks[stack]
        if self._is_spent():
            stack = stack[:ID_BYTES] + self.cut
        elif self.is_full() or len(stack) > DEEPEST_STACK * ID_BYTES:
            stack = stack[: 2 * ID_BYTES] + self.cut + stack[-ID_BYTES:]
        if stack in self.stacks:
            return self.stacks[stack]
        number = self.stacks[stack] = len(self.stacks)
        if self.cut in (stack[ID_BYTES : 2 * ID_BYTES], stack[2 * ID_BYTES : 3 * ID_BYTES]):
            self._truncated.append(number)
        self._memory += (len(stack) + _ENTRY_BYTES) / _MEMORY_BYTES
        self._disk += 2 * (1.5 * len(stack) + 17) / self._limit_bytes
        return number

    def span(self, time: float) -> tuple[float, float]:
        after = bisect_right(self._edges, time)
        start = time // self.width * self.width
        return max(start, self._edges[after - 1]), min(start + self.width, self._edges[after])

    def add(self, first: float, tallies: dict[int, int]) -> None:
        bucket = self._bucket(first)
        bucket.key.extend(tallies)
        bucket.samples.extend([tally & SAMPLE_MASK for tally in tallies.values()])
        bucket.weight.extend([tally >> SAMPLE_BITS for tally in tallies.values()])
        self._rows += len(tallies)
        is_crowded = self._rows > self._rows_allowed or len(self.owners) > _SPARE_OWNERS
        if is_crowded or self._has_too_many_buckets():
            self._compact()

    def replace_owners(self, new: list[Owner]) -> None:
        if new != list(self.owners):
            keys = self.owners.become(new)
            for bucket in self._buckets.values():
                moved = [keys[key >> STACK_BITS] | key & STACK_MASK for key in bucket.key]
                bucket.key = array("Q", moved)

    def _weights(self, since: float) -> dict[Owner, float]:
        sums = [0.0] * len(self.owners)
        for bucket in self._buckets.values():
            if bucket.first >= since:
                for key, weight in zip(bucket.key, bucket.weight):
                    sums[key >> STACK_BITS] += weight
        return dict(zip(self.owners, sums))

    def _count_pids(self) -> int:
        return len({owner[:2] for owner in self.owners if owner[1]})

    def _shed_owners(self) -> None:
        if self._count_pids() > self._most_pids or len(self.owners) > self._most_names:
            last = max((bucket.first for bucket in self._buckets.values()), default=0.0)
            ever, lately = self._weights(float("-inf")), self._weights(last - _LATELY_SECONDS)
            self.replace_owners(fewer(ever, lately, self._most_pids, self._most_names))

    def _bucket(self, time: float) -> Bucket:
        key = (int(time // self.width), bisect_right(self._edges, time))
        bucket = self._buckets.get(key)
        if bucket is None:
            bucket = self._buckets[key] = Bucket(time)
        bucket.first = min(bucket.first, time)
        return bucket

    def _has_too_many_buckets(self) -> bool:
        return len(self._buckets) > _MOST_BUCKETS + len(self._edges)

    def _compact(self) -> None:
        """Merge equal rows. Until the table is small enough, widen buckets and give up pids."""
        wanted = _SPARE_ROWS + len(self.stacks)
        while True:
            self._shed_owners()
            for bucket in self._buckets.values():
                bucket.merge_rows()
            self._rows = sum(len(bucket.key) for bucket in self._buckets.values())
            cells = len({cell for cell, _ in self._buckets})
            is_coarse = cells <= _FEWEST_BUCKETS and self._rows > self._most_rows
            if is_coarse and self._most_pids and self._count_pids() > 1:
                self._most_pids = min(self._most_pids, self._count_pids()) // 4
                continue
            if not (
                self._has_too_many_buckets()
                or (self._rows > wanted and cells > _FEWEST_BUCKETS)
                or (self._rows > self._most_rows and cells > 1)
            ):
                break
            self.width *= 2
            narrow, self._buckets = self._buckets, {}
            while narrow:
                old = narrow.popitem()[1]
                new = self._bucket(old.first)
                new.key.extend(old.key)
                new.samples.extend(old.samples)
                new.weight.extend(old.weight)
        self._rows_allowed = max(wanted, 3 * self._rows // 2)

    def limits(self, before: dict[str, Any]) -> dict[str, bool]:
        """Those that it has reached, or that were reached `before`."""
        reached = {"at_size_limit": self._disk > 1, "lacks_addresses": self._is_coarse}
        return {name: now or before.get(name, False) for name, now in reached.items()}

    def _in_order(self) -> list[Bucket]:
        self._compact()
        return sorted(self._buckets.values(), key=lambda bucket: bucket.first)

    def _counts(self) -> array[int]:
        counts = array("Q", bytes(8 * len(self.stacks)))
        for bucket in self._buckets.values():
            for stack, count in zip(bucket.stacks(), bucket.samples):
                counts[stack] += count
        return counts

    def copy_to(self, other: Stacks) -> None:
        other.frames, other.stacks, other.owners = self.frames, self.stacks, self.owners
        for bucket in self._in_order():
            rows = zip(bucket.key, bucket.samples, bucket.weight)
            other.add(bucket.first, {s: int(weight) << SAMPLE_BITS | n for s, n, weight in rows})

    def write_stacks(self, stem: str, facts: dict[str, Any]) -> dict[str, Any]:
        """Write `<stem>.stacks`, and return `facts` with the table's own."""
        buckets, counts = self._in_order(), self._counts()
        facts = dict(
            facts,
            samples=sum(counts),
            stacks=len(self.stacks),
            truncated=sum(counts[stack] for stack in self._truncated),
            bucket_seconds=self.width,
            **self.limits(facts),
        )
        _write(stem + ".stacks", _with_crc(self._parts(facts, buckets)))
        return facts

    def write_folded(self, stem: str) -> None:
        """Into the room that `<stem>.stacks` has left. It empties the table."""
        room = self._limit_bytes - os.path.getsize(stem + ".stacks")
        _write(stem + ".folded", self._folded(self._counts(), room))

    def _parts(self, facts: dict[str, Any], buckets: list[Bucket]) -> Iterator[Part]:
        tree = self._tree()
        fields = FRAME_FIELDS if facts.get("raw_symbols") else FRAME_FIELDS[:5]
        distinct, sites = self.without_addresses()
        frames = dict(zip(fields, zip(*distinct)))
        sizes = {"nodes": len(tree[0]), "buckets": len(buckets), "rows": self._rows}
        if len(distinct) < len(sites):
            facts = dict(facts, sites=dict(zip(("frame", "address"), zip(*sites))))
        if len(self.owners) > 1:
            facts = dict(facts, owners=list(self.owners))
        header = json.dumps(dict(facts, frames=frames, **sizes), separators=(",", ":"))
        yield MAGIC + header.encode() + b"\n"
        yield from map(_little_endian, tree)
        yield _little_endian(array("d", [bucket.first for bucket in buckets]))
        yield _little_endian(array("I", [len(bucket.key) for bucket in buckets]))
        yield from (_little_endian(bucket.stacks()) for bucket in buckets)
        yield from (_little_endian(bucket.samples) for bucket in buckets)
        yield from (_little_endian(bucket.weight) for bucket in buckets)
        if "owners" in facts:
            yield from (_little_endian(array("H", bucket.owners())) for bucket in buckets)

    def _tree(self) -> list[array[int]]:
        """The first four COLUMNS. Once sorted, stacks list their call tree depth first."""
        frames, depths = array("I"), array("H")
        ends, events = array("I", [0]) * len(self.stacks), array("H", [0]) * len(self.stacks)
        last = array("I")
        for stack in sorted(self.stacks):
            ids, shared = array("I", stack), 0
            # A stack sorts before those that extend it, so it always adds a frame.
            while shared < len(last) and ids[shared] == last[shared]:
                shared += 1
            shared = max(shared, 1)
            frames.extend(ids[shared:])
            depths.extend(range(shared - 1, len(ids) - 1))
            number, last = self.stacks[stack], ids
            ends[number], events[number] = len(frames) - 1, ids[0]
        return [frames, depths, ends, events]

    def _folded(self, counts: Sequence[int], room: int) -> Iterator[bytes]:
        """The first event's stacks. Those that differ only in binaries or lines are one line."""
        names = [frame[0] for frame in self.frames]
        namesake = {name: number for number, name in enumerate(names)}
        merged = [namesake[name] for name in names].__getitem__
        totals: dict[bytes, int] = {}
        while self.stacks:  # emptied on the way, so that memory stays within its bound
            stack, number = self.stacks.popitem()
            ids = array("I", stack)
            if ids[0] == 0 and counts[number]:
                stack = array("I", map(merged, ids[1:])).tobytes()
                totals[stack] = totals.get(stack, 0) + counts[number]
        left_out = 0
        while totals:
            stack, count = totals.popitem()
            text = ";".join(map(names.__getitem__, array("I", stack)))
            line = f"{text} {count}\n".encode()
            if len(line) + 40 > room:
                left_out += count
            else:
                room -= len(line)
                yield line
        if left_out:
            yield f"{TRUNCATED} {left_out}\n".encode()


def _little_endian(column: array[Any]) -> memoryview:
    if sys.byteorder == "big":
        column = column[:]
        column.byteswap()
    return memoryview(column)  # not a copy: the tree's columns take tens of MB


def _with_crc(parts: Iterable[Part]) -> Iterator[Part]:
    crc = 0
    for part in parts:
        crc = crc32(part, crc)
        yield part
    yield crc.to_bytes(4, "little")


def _write(path: str, parts: Iterable[Part]) -> None:
    try:
        with open(path + ".part", "wb") as file:
            file.writelines(parts)
    except OSError:
        with suppress(OSError):
            os.unlink(path + ".part")
        raise
    os.replace(path + ".part", path)

"""The buffers, one for each CPU, into which the kernel writes its records."""

import mmap
import os
import resource
from collections.abc import Sequence
from contextlib import suppress

from fleetprof.agent.errors import Refusal
from fleetprof.agent.profiler.events import Events
from fleetprof.agent.stacks.walk import LARGEST_COPY

LOST, COMM, EXIT, FORK, SAMPLE, MMAP2 = 2, 3, 4, 7, 9, 10
# The words of each kind's fixed fields, with the three that end every record.
_SHORTEST = {LOST: 6, COMM: 6, EXIT: 7, FORK: 7, SAMPLE: 8, MMAP2: 13}
_HEAD, _TAIL = 128, 129  # words of the first page
_LARGEST, _USUAL, _SMALLEST = 4 << 20, 1 << 20, 32 << 10
_ALL_BYTES = 32 << 20  # of a host's rings, unless they would then be smaller than usual
_NEAR_FUTURE = 3600 * 10**9
_LONGEST_RECORD = 1 << 16


class Ring:
    """Positions count words, and never wrap; `words[position & mask]` is the word at one.

    x86 orders loads and stores as the kernel's protocol needs, so there are no barriers.
    """

    def __init__(self, control: Sequence[int], words: Sequence[int], cpu: int = 0) -> None:
        self._control, self.words, self.mask, self.cpu = control, words, len(words) - 1, cpu
        self.holder = -1
        self.was_full = False  # the kernel tells of a loss only with the next record that fits
        self._read = 0

    def some(self, position: int, count: int) -> list[int]:
        first = position & self.mask
        found = list(self.words[first : first + count])
        return found + list(self.words[: count - len(found)]) if len(found) < count else found

    def text(self, position: int, end: int) -> str:
        data = b"".join(
            [word.to_bytes(8, "little") for word in self.some(position, end - position)]
        )
        return os.fsdecode(data.partition(b"\0")[0])

    def records(self, until: int, found: "list[tuple[int, int, int, int, Ring]]") -> None:
        """Add the time, position, end and kind of each record up to a time. `release` follows."""
        words, mask = self.words, self.mask
        position, head = self._read, self._control[_HEAD] >> 3
        self.was_full |= 8 * (len(words) - head + position) < min(_LONGEST_RECORD, 4 * len(words))
        if not 0 <= head - position <= len(words):
            position = head
        while position < head:
            header = words[position & mask]
            kind, end = header & 0xFFFFFFFF, position + (header >> 51)
            if (
                not position + _SHORTEST.get(kind, 1) <= end <= head
            ):  # nothing after it can be found
                position = head
                break
            if kind in _SHORTEST:
                time = words[(position + 3 if kind == SAMPLE else end - 2) & mask]
                if until < time < until + _NEAR_FUTURE:  # a later one would never be reached
                    break
                # A task of another PID namespace has no pid here.
                if kind != SAMPLE or words[position + 2 & mask]:
                    found.append((time, position, end, kind, self))
            position = end
        self._read = position

    def release(self) -> None:
        self._control[_TAIL] = self._read << 3  # type: ignore[index]

    def __lt__(self, other: "Ring") -> bool:
        return self.cpu < other.cpu


def open_rings(events: Events) -> list[Ring]:
    """As large as this user may lock."""
    with suppress(ValueError, OSError):
        most = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (most, most))
    size = _LARGEST
    while size > _USUAL and size * len(events.cpus) > _ALL_BYTES:
        size //= 2
    while size >= _SMALLEST:
        holders, maps = [events.holder(cpu, size // 3) for cpu in events.cpus], []
        with suppress(OSError):
            for holder in holders:
                maps.append(mmap.mmap(holder, mmap.PAGESIZE + size))
            return list(map(_ring, events.cpus, holders, maps))
        for memory in maps:
            memory.close()
        for holder in holders:
            os.close(holder)
        size //= 2
    raise Refusal("it may lock too little memory. Raise `ulimit -l`, or set sudo: true.")


def _ring(cpu: int, holder: int, memory: mmap.mmap) -> Ring:
    words = memoryview(memory).cast("Q")
    ring = Ring(words, words[mmap.PAGESIZE // 8 :], cpu)
    ring.holder = holder
    return ring


def stack_bytes(ring: Ring) -> int:
    """How much of a stack to copy. A sample takes that much of the ring, however deep it is."""
    size = 8 * len(ring.words)
    return LARGEST_COPY if size >= _LARGEST else min(32 << 10, max(8 << 10, size * 3 // 64))

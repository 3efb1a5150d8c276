"""Finding `runtime.moduledata`, which says where the tables of a Go program lie.

Stripping removes its symbol, and an external linker merges the tables into other sections.
"""

import struct

from fleetprof.agent.unwind.elf import Elf, Section

# The first Go of each layout of the tables.
GO_16, GO_18, GO_20 = 16, 18, 20
_LAYOUTS = {b"\xfa": GO_16, b"\xf0": GO_18, b"\xf1": GO_20}
_REST_OF_HEADER = b"\xff\xff\xff\0\0\1\x08"
_WORDS = 44  # of the structure, as far as it is needed
_AT_A_TIME, _MOST_BYTES = 1 << 16, 4 << 20  # the linker puts small variables first
_MOST_CANDIDATES = 16
_RELOCATION, _RELATIVE = struct.Struct("<QQQ"), 8


class Span:
    """One of the tables."""

    def __init__(self, elf: Elf, address: int, size: int) -> None:
        self._elf, self.offset, self.size = elf, elf.offset_of(address) if size else 0, size

    def read(self, at: int, size: int) -> bytes:
        if not 0 <= at <= self.size - size:
            raise ValueError("beyond the table")
        return self._elf.read(self.offset + at, size)

    def until_zero(self, at: int, most: int, skip: int = 0) -> bytes:
        """A zero among the first `skip` bytes ends nothing. Beyond `most` bytes it is cut."""
        if not 0 <= at < self.size:
            raise ValueError("beyond the table")
        for size in (1024, most):
            data = self.read(at, min(size, self.size - at))
            end = data.find(0, skip)
            if end >= 0:
                return data[:end]
        if len(data) < most:
            raise ValueError("cut short")
        return data


class Module:
    def __init__(self, elf: Elf, layout: int, words: list[int]) -> None:
        self.layout = layout
        self.names = Span(elf, words[1], words[2])
        self.units = Span(elf, words[4], 4 * words[5])  # the files of each compilation unit
        self.files = Span(elf, words[7], words[8])
        self.values = Span(elf, words[10], words[11])
        self.functions = Span(elf, words[13], words[14])
        self.count, self.first = words[17] - 1, words[20]
        # Where the offsets of code, and those of functions' data, count from.
        self.text = self.data = 0
        if layout == GO_18:
            self.text, self.data = words[22], words[38]
        elif layout == GO_20:  # Go 1.27 has a size in the place of `etypes`, and three more fields
            self.text, self.data = words[22], words[43 if words[38] < words[37] else 40]


def find_module(elf: Elf) -> Module | None:
    """None if it is no Go program, or one from before Go 1.16."""
    section = elf.section(b".go.module") or elf.section(b".noptrdata")
    size, candidates = min(section.size, _MOST_BYTES) if section else 0, 0
    for at in range(0, size, _AT_A_TIME):
        assert section
        words = _words(elf, section, at, min(_AT_A_TIME + 8 * _WORDS, size - at) // 8)
        # It begins with the address of a header, and the slice of names that follows that.
        for place in [n for n, (a, b) in enumerate(zip(words, words[1:])) if 64 <= b - a <= 128]:
            found = words[place : place + _WORDS]
            if len(found) < _WORDS or not 0 < found[2] == found[3] or found[13] != found[16]:
                continue
            candidates += 1
            if candidates > _MOST_CANDIDATES:
                return None
            layout = _layout_at(elf, found[0])
            if layout:
                return Module(elf, layout, found)
    return None


def _layout_at(elf: Elf, address: int) -> int | None:
    try:
        header = elf.read(elf.offset_of(address), 8)
    except ValueError:
        return None
    return _LAYOUTS.get(header[:1]) if header[1:] == _REST_OF_HEADER else None


def _words(elf: Elf, section: Section, at: int, count: int) -> list[int]:
    """lld leaves a PIE's pointers 0, and has their values only in the relocations."""
    words = memoryview(elf.read(section.offset + at, 8 * count)).cast("Q").tolist()
    table, address, size = elf.section(b".rela.dyn"), section.address + at, _RELOCATION.size
    if table:
        total = table.size // size
        low, high = 0, total
        while low < high:  # the relative ones come first, in order
            middle = (low + high) // 2
            place, kind, _ = _RELOCATION.unpack(elf.read(table.offset + middle * size, size))
            low, high = (
                (middle + 1, high) if kind == _RELATIVE and place < address else (low, middle)
            )
        data = elf.read(table.offset + low * size, min(count, total - low) * size)
        for place, kind, value in _RELOCATION.iter_unpack(data):
            if kind == _RELATIVE and 0 <= place - address < 8 * count:
                words[place - address >> 3] = value
    return words

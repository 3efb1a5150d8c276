"""`.eh_frame`: an entry (FDE) for each function, which even a stripped binary keeps."""

import struct
from array import array
from bisect import bisect_right
from collections.abc import Sequence

from fleetprof.agent.unwind.cfi import STRETCH, Cie
from fleetprof.agent.unwind.dwarf import Cursor
from fleetprof.agent.unwind.elf import PT_GNU_EH_FRAME, UNREADABLE, Elf, Segment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.unwind.cfi import Mark, Rule

_MOST_FUNCTIONS = 1_000_000
_MOST_UNINDEXED, _MOST_UNINDEXED_BYTES = 100_000, 8 << 20  # they have to be read one by one
_LONGEST_ENTRY, _LONGEST_CIE = 1 << 15, 512
_MOST_LONG_BYTES = 1 << 19  # of all long entries in use; GCC itself has a sixth of that
_MOST_CIES = 256
_SORTED_TABLE = 0x3B  # pairs of 32-bit offsets from the header, as every linker writes it


class EhFrame:
    def __init__(self, elf: Elf) -> None:
        self._elf, self._base = elf, 0
        self._cies: dict[int, Cie | None] = {}
        self._marks: dict[int, list[Mark]] = {}  # of long entries
        self._long_bytes = 0
        # Where each function and its entry begin, from `_base`.
        self._starts: Sequence[int] = ()
        self._entries: Sequence[int] = ()
        header = next((one for one in elf.segments if one.kind == PT_GNU_EH_FRAME), None)
        if not (header and self._read_index(header)):
            self._make_index()

    def weight(self) -> int:
        return 8 * len(self._starts) + 16 * self._long_bytes

    def find(self, address: int) -> "tuple[int, Rule | None] | None":
        """The start of the function that holds an address, and the rule there if it is usable."""
        place = bisect_right(self._starts, address - self._base) - 1
        if place < 0:
            return None
        entry = self._base + self._entries[place]
        cursor = self._entry(entry, _LONGEST_ENTRY)
        cie = self._cie(entry + 4 - cursor.fixed("<I"))
        if cie is None:
            raise ValueError("no CIE")
        start, size = cursor.pointer(cie.encoding), cursor.pointer(cie.encoding & 15)
        if not 0 <= address - start < size:
            return None
        try:
            if cie.has_data:
                cursor.block()
            return start, cie.rule(cursor, start, address, self._marks_of(entry, len(cursor.data)))
        except UNREADABLE:
            return start, None

    def _marks_of(self, entry: int, size: int) -> "list[Mark]":
        if size > STRETCH and entry not in self._marks:
            if self._long_bytes + size > _MOST_LONG_BYTES:
                raise ValueError("too many long entries")
            self._marks[entry], self._long_bytes = [], self._long_bytes + size
        return self._marks.get(entry, [])

    def _read_index(self, header: Segment) -> bool:
        cursor = Cursor(self._elf.read_some(header.offset, 32), header.address)
        version, of_pointer, of_count, of_table = (cursor.byte() for _ in range(4))
        if version != 1 or of_table != _SORTED_TABLE:
            return False
        cursor.pointer(of_pointer)
        count = cursor.pointer(of_count)
        if not 0 < count <= _MOST_FUNCTIONS:
            return False
        table = memoryview(self._elf.read(header.offset + cursor.at, 8 * count)).cast("i")
        self._base, self._starts, self._entries = header.address, table[::2], table[1::2]
        return True

    def _make_index(self) -> None:
        """A static program has none."""
        section, found = self._elf.section(b".eh_frame"), []
        if section is None:
            return
        self._base, at = section.address, 0
        data = self._elf.read_some(section.offset, min(section.size, _MOST_UNINDEXED_BYTES))
        cursor = Cursor(data, self._base)
        for _ in range(_MOST_UNINDEXED):
            length, to_cie = struct.unpack_from("<II", data, at) if at + 8 <= len(data) else (0, 0)
            if not length:
                break
            cie, cursor.at = to_cie and self._cie(self._base + at + 4 - to_cie), at + 8
            try:
                start = cursor.pointer(cie.encoding) - self._base if cie else None
            except UNREADABLE:
                start = None
            if start is not None and abs(start) < 1 << 31:
                found.append(start << 32 | at)  # a pair would take three times the memory
            at += 4 + length
        found.sort()
        self._starts = array("i", (one >> 32 for one in found))
        self._entries = array("i", (one & 0xFFFFFFFF for one in found))

    def _cie(self, address: int) -> Cie | None:
        if address not in self._cies and len(self._cies) < _MOST_CIES:
            try:
                cursor = self._entry(address, _LONGEST_CIE)
                self._cies[address] = None if cursor.fixed("<I") else Cie(cursor)
            except UNREADABLE:
                self._cies[address] = None
        return self._cies.get(address)

    def _entry(self, address: int, most: int) -> Cursor:
        """What follows its length. To read beyond `most` bytes is an error."""
        offset = self._elf.offset_of(address)
        data = self._elf.read_some(offset, 256)
        length = struct.unpack_from("<I", data)[0]
        size = min(length, most)
        data = data[4 : 4 + size] if size <= len(data) - 4 else self._elf.read(offset + 4, size)
        cursor = Cursor(data, address + 4)
        cursor.end = length
        return cursor

"""`.eh_frame`: an entry (FDE) for each function, which even a stripped binary keeps."""

import struct
from array import array
from bisect import bisect_right

from fleetprof.agent.unwind.cfi import Cie
from fleetprof.agent.unwind.dwarf import Cursor
from fleetprof.agent.unwind.elf import PT_GNU_EH_FRAME, Elf, Segment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.unwind.cfi import Rule

_MOST_FUNCTIONS = 1_000_000
_MOST_UNINDEXED = 50_000  # they have to be read one by one
_LONGEST_ENTRY, _LONGEST_CIE = 1 << 15, 512
_MOST_CIES = 256
_SORTED_TABLE = 0x3B  # pairs of 32-bit offsets from the header, as every linker writes it


class EhFrame:
    def __init__(self, elf: Elf) -> None:
        self._elf, self._base = elf, 0
        self._cies: dict[int, Cie] = {}
        # Where each function and its entry begin, from `_base`.
        self._starts, self._entries = array("i"), array("i")
        header = next((one for one in elf.segments if one.kind == PT_GNU_EH_FRAME), None)
        if not (header and self._read_index(header)):
            self._make_index()

    def weight(self) -> int:
        return 8 * len(self._starts)

    def find(self, address: int) -> "tuple[int, Rule] | None":
        """The start of the function that holds an address, and the rule there."""
        place = bisect_right(self._starts, address - self._base) - 1
        if place < 0:
            return None
        cie, start, size, program = self._function(self._base + self._entries[place])
        return (start, cie.rule(program, start, address)) if 0 <= address - start < size else None

    def _read_index(self, header: Segment) -> bool:
        cursor = Cursor(self._elf.read_some(header.offset, 32), header.address)
        version, of_pointer, of_count, of_table = (cursor.byte() for _ in range(4))
        if version != 1 or of_table != _SORTED_TABLE:
            return False
        cursor.pointer(of_pointer)
        count = cursor.pointer(of_count)
        if not 0 <= count <= _MOST_FUNCTIONS:
            raise ValueError("too many functions")
        table = array("i", self._elf.read(header.offset + cursor.at, 8 * count))
        self._base, self._starts, self._entries = header.address, table[::2], table[1::2]
        return True

    def _make_index(self) -> None:
        """A static program has none."""
        section, found = self._elf.section(b".eh_frame"), []
        if section is None:
            return
        self._base = address = section.address
        for _ in range(_MOST_UNINDEXED):
            head = self._elf.read_some(section.offset + address - self._base, 8).ljust(8, b"\0")
            length, to_cie = struct.unpack("<II", head)
            if not length or address - self._base + length >= section.size:
                break
            if to_cie:
                found.append((self._function(address, 32)[1] - self._base, address - self._base))
            address += 4 + length
        for start, entry in sorted(found):
            self._starts.append(start)
            self._entries.append(entry)

    def _function(self, address: int, most: int = _LONGEST_ENTRY) -> tuple[Cie, int, int, Cursor]:
        """Its CIE, start, size and program."""
        cursor = self._entry(address, most)
        of_cie = address + 4 - cursor.fixed("<I")
        cie = self._cies.get(of_cie)
        if cie is None:
            common = self._entry(of_cie, _LONGEST_CIE)
            if common.fixed("<I") or len(self._cies) >= _MOST_CIES:
                raise ValueError("no CIE")
            cie = self._cies[of_cie] = Cie(common)
        start, size = cursor.pointer(cie.encoding), cursor.pointer(cie.encoding & 15)
        if cie.has_data:
            cursor.block()
        return cie, start, size, cursor

    def _entry(self, address: int, most: int) -> Cursor:
        """What follows its length. Beyond `most` bytes stands an instruction that none knows."""
        offset = self._elf.offset_of(address)
        data = self._elf.read_some(offset, 256)
        length = struct.unpack_from("<I", data)[0]
        size = min(length, most)
        data = data[4 : 4 + size] if size <= len(data) - 4 else self._elf.read(offset + 4, size)
        return Cursor(data + b"\x3f" * (length > most), address + 4)

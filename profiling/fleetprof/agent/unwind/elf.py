"""The headers of a 64-bit little-endian ELF file. It is not trusted, and is read piece by piece."""

import struct
from collections.abc import Callable

# What reading a file that is cut, malformed or gone may raise.
UNREADABLE = (OSError, ValueError, IndexError, OverflowError, struct.error)
PT_LOAD, PT_NOTE, PT_GNU_EH_FRAME = 1, 4, 0x6474E550
LONGEST_TEXT = 1 << 14
X86_64 = 62
_HEADER = struct.Struct("<6s12xH12xQQ6xHHHHH")
_SEGMENT = struct.Struct("<IIQQ8xQ8xQ")
_SECTION = struct.Struct("<IIQQQQI20x")
_MOST_SEGMENTS, _MOST_SECTIONS = 256, 4096
_MOST_NOTES, _MOST_NOTE_BYTES = 8, 4096
_SHT_NOBITS, _SHF_EXECINSTR, _NT_GNU_BUILD_ID = 8, 4, 3


class Segment:
    def __init__(self, fields: tuple[int, ...]) -> None:
        self.kind, self.flags, self.offset, self.address, self.size, self.alignment = fields


class Section:
    def __init__(self, fields: tuple[int, ...], names: bytes) -> None:
        name, self.kind, flags, self.address, self.offset, self.size, self.link = fields
        self.name = names[name : name + 32].partition(b"\0")[0]
        self.is_code = bool(flags & _SHF_EXECINSTR)


class Elf:
    def __init__(self, read: Callable[[int, int], bytes]) -> None:
        """`read(offset, size)` gives fewer bytes at the end of the file."""
        self.read_some = read
        magic, self.machine, segments, sections, *sizes = _HEADER.unpack(self.read(0, _HEADER.size))
        if magic != b"\x7fELF\2\1" or (sizes[1] and sizes[0] != _SEGMENT.size):
            raise ValueError("no 64-bit little-endian ELF file")
        table = self.read(segments, min(sizes[1], _MOST_SEGMENTS) * _SEGMENT.size)
        self.segments = list(map(Segment, _SEGMENT.iter_unpack(table)))
        # Addresses end up in columns of signed 64-bit numbers.
        fitting = (one for one in self.segments if one.address + one.size < 1 << 63)
        self._loaded = [one for one in fitting if one.kind == PT_LOAD]
        try:
            self.sections = self._sections(sections, min(sizes[3], _MOST_SECTIONS), sizes[4])
        except UNREADABLE:  # a program runs without them
            self.sections = []

    def read(self, offset: int, size: int) -> bytes:
        data = self.read_some(offset, size)
        if len(data) < size:
            raise ValueError("cut short")
        return data

    def text(self, table: Section, at: int) -> bytes:
        room = max(0, min(table.size - at, LONGEST_TEXT))
        data = self.read_some(table.offset + at, min(room, 256))
        if b"\0" not in data:
            data = self.read_some(table.offset + at, room)
        if b"\0" not in data and len(data) < LONGEST_TEXT:
            raise ValueError("cut short")
        return data.partition(b"\0")[0]

    def _sections(self, offset: int, count: int, of_names: int) -> list[Section]:
        fields = list(_SECTION.iter_unpack(self.read(offset, count * _SECTION.size)))
        names = self.read_some(fields[of_names][4], min(fields[of_names][5], 1 << 16))
        return [Section(one, names) for one in fields]

    def section(self, name: bytes) -> Section | None:
        found = (one for one in self.sections if one.name == name and one.kind != _SHT_NOBITS)
        return next(found, None)

    def address_of(self, offset: int) -> int:
        for segment in self._loaded:
            if 0 <= offset - segment.offset < segment.size:
                return offset - segment.offset + segment.address
        raise ValueError("not loaded")

    def offset_of(self, address: int) -> int:
        for segment in self._loaded:
            if 0 <= address - segment.address < segment.size:
                return address - segment.address + segment.offset
        raise ValueError("not in the file")

    def build_id(self) -> str | None:
        # A file of debug information keeps its notes' sections, but not always their segments.
        section = self.section(b".note.gnu.build-id")
        places = [(section.offset, section.size, 4)] if section else []
        places += [(s.offset, s.size, s.alignment) for s in self.segments if s.kind == PT_NOTE]
        for offset, size, alignment in places[:_MOST_NOTES]:
            notes, at = self.read_some(offset, min(size, _MOST_NOTE_BYTES)), 0
            padding = 7 if alignment == 8 else 3
            while at + 12 <= len(notes):
                name_size, size, kind = struct.unpack_from("<III", notes, at)
                body = at + 12 + name_size + padding & ~padding
                is_id = kind == _NT_GNU_BUILD_ID and notes[at + 12 : body].startswith(b"GNU\0")
                if is_id and 4 <= size <= min(64, len(notes) - body):
                    return notes[body : body + size].hex()
                at = body + size + padding & ~padding
        return None

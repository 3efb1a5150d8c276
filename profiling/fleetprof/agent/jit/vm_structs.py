"""HotSpot's own tables of its types and their fields, which it exports for debuggers.

All is read from the JVM's memory while it runs on. Nothing there is trusted.
"""

import os
import re
import struct

from fleetprof.agent import files
from fleetprof.agent.unwind.elf import Elf

_LIBRARY = re.compile(rb"(?m)^([0-9a-f]+)-\S+ \S+ 0+ .*/libjvm\.so(?: \(deleted\))?$")
_PT_DYNAMIC, _DT_STRTAB, _DT_SYMTAB, _DT_STRSZ = 2, 5, 6, 10
_SYMBOL = struct.Struct("<I4xQ8x")
_LARGEST_TABLE, _MOST_ENTRIES, _LONGEST_NAME = 8 << 20, 5000, 200


class Memory:
    """Reading it neither stops nor signals the process."""

    def __init__(self, pid: int) -> None:
        self._fd = os.open(f"/proc/{pid}/mem", os.O_RDONLY)

    def read(self, address: int, size: int) -> bytes:
        """It may give less. Raises what `UNREADABLE` lists."""
        return os.pread(self._fd, size, address)

    def number(self, address: int, size: int = 8) -> int:
        data = self.read(address, size)
        if len(data) < size:
            raise ValueError("cut short")
        return int.from_bytes(data, "little")

    def text(self, address: int) -> str:
        return self.read(address, _LONGEST_NAME).partition(b"\0")[0].decode("latin-1")

    def close(self) -> None:
        os.close(self._fd)


class VmStructs:
    def __init__(self, pid: int, memory: Memory) -> None:
        """Raises KeyError, or what `UNREADABLE` lists, if it is no HotSpot that we can read."""
        library = _LIBRARY.search(files.peek(f"/proc/{pid}/maps"))
        if not library:
            raise ValueError("no libjvm")
        self._memory, self._exports = memory, _exports(memory, int(library.group(1), 16))
        self.sizes = dict(self._table("Type", ["TypeName"], "Size"))
        # By `Type::field`. A static field has an address, and any other an offset.
        self.offsets = dict(self._table("Struct", ["TypeName", "FieldName"], "Offset"))
        self.addresses = dict(self._table("Struct", ["TypeName", "FieldName"], "Address"))

    def offset(self, *names: str) -> int:
        """Of the first that it has: fields move between types from one release to the next."""
        return self.offsets[next((name for name in names if name in self.offsets), names[0])]

    def _table(self, kind: str, keys: list[str], value: str) -> list[tuple[str, int]]:
        def exported(suffix: str) -> int:
            return self._memory.number(self._exports[f"gHotSpotVM{kind}{suffix}"])

        start, stride = exported("s"), min(exported("EntryArrayStride"), 256)
        columns = [exported(f"Entry{name}Offset") for name in (*keys, value)]
        data, rows = self._memory.read(start, stride * _MOST_ENTRIES), []
        for at in range(0, len(data), stride):
            *texts, number = (struct.unpack_from("<Q", data, at + one)[0] for one in columns)
            if not texts[0]:
                break
            rows.append(("::".join(map(self._memory.text, texts)), number))
        return rows


def _exports(memory: Memory, base: int) -> dict[str, int]:
    """From memory too, since the file may be in a container, or have been upgraded since."""
    elf = Elf(lambda offset, size: memory.read(base + offset, size))
    dynamic = {one.kind: one for one in elf.segments}[_PT_DYNAMIC]
    entries = memory.read(base + dynamic.address, min(dynamic.size, 4096))
    tags = dict(struct.iter_unpack("<QQ", entries))
    # glibc turns these into addresses, and musl does not.
    symbols, strings = (tags[tag] + base * (tags[tag] < base) for tag in (_DT_SYMTAB, _DT_STRTAB))
    names = memory.read(strings, min(tags[_DT_STRSZ], _LARGEST_TABLE))
    wanted = {one.start(): one.group().decode() for one in re.finditer(rb"gHotSpotVM\w+", names)}
    # Nothing gives the table's length, but linkers put the strings after it.
    size = strings - symbols if 0 < strings - symbols < _LARGEST_TABLE else _LARGEST_TABLE
    table, found = memory.read(symbols, size), {}
    for name, value in _SYMBOL.iter_unpack(table[: len(table) - len(table) % _SYMBOL.size]):
        if name in wanted:
            found[wanted.pop(name)] = base + value
    return found

"""The functions of an ELF file's symbol table, and the stubs of its PLT."""

import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator

from fleetprof.agent.unwind.elf import Elf, Section

_SYMBOL = struct.Struct("<IB3xQQ")
_RELOCATION = struct.Struct("<Q4xIQ")
_NO_TYPE, _FUNCTION, _INDIRECT_FUNCTION = 0, 2, 10
_GLOBAL, _WEAK = 1, 2
_AT_A_TIME = 16_384  # symbols, which take a few milliseconds
_MOST_SYMBOLS = 2_000_000
_MOST_ALIASES = 16
_MOST_KNOWN_BYTES = 1 << 20
_MOST_RELOCATION_BYTES = 1 << 20
_JUMP = b"\xff\x25"  # jmp *offset(%rip)


class Symbols:
    """Only addresses are held in memory, in sorted runs. A name is read when it is asked for."""

    def __init__(self, elf: Elf, table: Section) -> None:
        if table.size > _MOST_SYMBOLS * _SYMBOL.size:
            raise ValueError("too many symbols")
        self._elf, self._table = elf, table
        self._runs: list[tuple[array[int], array[int]]] = []  # addresses, and symbols' numbers
        self._known: dict[int, tuple[bytes, int]] = {}
        self._known_bytes = 0

    def weight(self) -> int:
        return 12 * sum(len(run[0]) for run in self._runs) + self._known_bytes

    def load(self) -> Iterator[None]:
        """In steps, so that samples can be taken in between."""
        count = self._table.size // _SYMBOL.size
        code = {number for number, one in enumerate(self._elf.sections) if one.is_code}
        for first in range(0, count, _AT_A_TIME):
            size = min(_AT_A_TIME, count - first) * _SYMBOL.size
            data = memoryview(self._elf.read(self._table.offset + first * _SYMBOL.size, size))
            addresses = data.cast("Q")[1::3].tolist()
            numbers = [
                number
                for number, (info, section) in enumerate(zip(data[4::24], data.cast("H")[3::12]))
                if section in code and info & 15 in (_FUNCTION, _INDIRECT_FUNCTION, _NO_TYPE)
            ]
            numbers.sort(key=addresses.__getitem__)
            run = array("Q", map(addresses.__getitem__, numbers))
            self._runs.append((run, array("I", [first + number for number in numbers])))
            yield

    def find(self, address: int, function: int | None) -> tuple[int, bytes] | None:
        """The start and name of what holds an address. `function` is the start of its FDE."""
        if function is not None:
            name, size = self._at(function)
            if name and address - function < size:
                return function, name
        start = 0
        for run, _ in self._runs:
            after = bisect_right(run, address)
            start = max(start, run[after - 1]) if after else start
        name, size = self._at(start)
        # Assembly gives no sizes. In a stripped file, such a label would take its neighbours too.
        reaches = self._table.name == b".symtab" if function is None else start >= function
        return (start, name) if name and (address - start < size if size else reaches) else None

    def _at(self, address: int) -> tuple[bytes, int]:
        """Of several names, the one that perf would choose."""
        if address not in self._known:
            if self._known_bytes > _MOST_KNOWN_BYTES:
                self._known, self._known_bytes = {}, 0
            numbers: list[int] = []
            for run, its in self._runs:
                first = bisect_left(run, address)
                numbers += its[first : min(bisect_right(run, address), first + _MOST_ALIASES)]
            best = max(map(self._ranked, numbers[:_MOST_ALIASES]), default=None, key=lambda r: r[0])
            self._known[address] = best[1] if best else (b"", 0)
            self._known_bytes += 200 + len(self._known[address][0])
        return self._known[address]

    def _ranked(self, number: int) -> tuple[tuple[int, ...], tuple[bytes, int]]:
        name, info, size = _symbol(self._elf, self._table, number)
        underscores = len(name) - len(name.lstrip(b"_"))
        rank = size > 0, info >> 4 != _WEAK, info >> 4 == _GLOBAL, -underscores, len(name)
        return rank, (name, size)


def plt_stub(elf: Elf, address: int, symbols: Symbols | None) -> tuple[int, bytes] | None:
    """No symbol names a stub. It jumps through a slot, whose relocation names the callee."""
    stubs = (one for one in elf.sections if one.name.startswith(b".plt"))
    section = next((one for one in stubs if 0 <= address - one.address < one.size), None)
    imports = section and elf.section(b".dynsym")
    if not section or not imports:
        return None
    is_short = elf.read(section.offset, 2) == _JUMP and section.name == b".plt.got"
    size = 8 if is_short else 16
    start = address - (address - section.address) % size
    code = elf.read(section.offset + start - section.address, size)
    jump = code.find(_JUMP, 0, size - 4)
    if jump < 0:
        return None
    slot = start + jump + 6 + struct.unpack_from("<i", code, jump + 2)[0]
    for table in filter(None, map(elf.section, (b".rela.plt", b".rela.dyn"))):
        # Those with a symbol come last.
        skipped = max(0, table.size - _MOST_RELOCATION_BYTES) // 24 * 24
        data = elf.read(table.offset + skipped, table.size - skipped)
        at = data.rfind(struct.pack("<Q", slot))
        if at >= 0 and at % _RELOCATION.size == 0:
            _, number, resolver = _RELOCATION.unpack_from(data, at)
            name = _symbol(elf, imports, number)[0]
            if symbols and not number:  # its own function, in a form for each CPU, as strlen is
                name = (symbols.find(resolver, resolver) or (0, b""))[1]
            return (start, name + b"@plt") if name else None
    return None


def _symbol(elf: Elf, table: Section, number: int) -> tuple[bytes, int, int]:
    entry = elf.read(table.offset + number * _SYMBOL.size, _SYMBOL.size)
    name, info, _, size = _SYMBOL.unpack(entry)
    return elf.text(elf.sections[table.link], name), info, size

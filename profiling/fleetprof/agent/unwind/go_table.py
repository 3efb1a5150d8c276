"""Go's `pclntab`, which is never stripped: each address's frame size, line and inlined calls."""

import struct
from array import array
from bisect import bisect_right
from collections.abc import Iterator

from fleetprof.agent.unwind.elf import LONGEST_TEXT, Elf
from fleetprof.agent.unwind.go_module import GO_16, GO_18, GO_20, Module, Span

TYPE_CHECKING = False
if TYPE_CHECKING:
    Call = tuple[str, str | None, int | None]  # a function, and the file and line that it is at

# Of `runtime._func`: its name; the tables of sizes, files and lines; the number of further tables;
# its compilation unit; and the number of its data.
_FUNCTIONS = {
    GO_16: struct.Struct("<8xi8x5I3xB"),
    GO_18: struct.Struct("<4xi8x5I3xB"),
    GO_20: struct.Struct("<4xi8x5I7xB"),
}
# Of `runtime.inlinedCall`: the callee's name, and an instruction that has the line of the call.
_OLD_CALL, _CALL = struct.Struct("<12xii"), struct.Struct("<4xii4x")
_INLINE_TABLE, _INLINE_TREE = 2, 3
_NONE = 0xFFFFFFFF
_MOST_INDEX_BYTES = 8 << 20
_LONGEST_TABLE = 1 << 16
_MOST_INLINED = 64
_MOST_KNOWN_BYTES = 6 << 20


class _Steps:
    """A value that changes along a function: pairs of a change, and the bytes that it lasts.

    Decoding is most of what a new address costs, so it goes only as far as was asked for.
    """

    __slots__ = ("_ends", "_rest", "_values")

    def __init__(self, data: bytes) -> None:
        self._rest, self._values, self._ends = iter(data), array("q", [-1]), array("q", [0])

    def at(self, offset: int) -> int | None:
        values, ends, rest = self._values, self._ends, self._rest
        value, end = values[-1], ends[-1]
        if offset < end:
            return values[bisect_right(ends, offset)]
        for change in rest:
            if change > 127:
                change = _varint(change, rest)
            length = next(rest, 0)
            end += length if length < 128 else _varint(length, rest)
            value += ~(change >> 1) if change & 1 else change >> 1
            ends.append(end)
            values.append(value)
            if offset < end:
                return value
        return None

    def is_constant(self) -> bool:
        self.at(1 << 31)
        return len(self._ends) == 2


def _varint(first: int, rest: Iterator[int]) -> int:
    second = next(rest, 0)
    number = first & 127 | (second & 127) << 7
    if second > 127:
        for shift, byte in zip((14, 21, 28), rest):
            number |= (byte & 127) << shift
            if byte < 128:
                break
    return number


class Function:
    def __init__(self, table: "GoTable", start: int, end: int, at: int) -> None:
        module, layout = table.module, _FUNCTIONS[table.module.layout]
        self._table, self.start, self.end = table, start, end
        name, *tables, further, self._unit, data = layout.unpack(
            module.functions.read(at, layout.size)
        )
        self.name = table.name(name)
        self.sizes, self._files, self._lines = map(table.steps, tables)
        self._inlined, self._tree = table.steps(0), 0
        if further > _INLINE_TABLE and data > _INLINE_TREE:
            at += layout.size
            self._inlined = table.steps(_number(module.functions, at + 4 * _INLINE_TABLE))
            at += 4 * further
            if module.layout == GO_16:
                self._tree = _number(module.functions, (at + 7 & ~7) + 8 * _INLINE_TREE, 8)
            else:
                self._tree = module.data + _number(module.functions, at + 4 * _INLINE_TREE)
        self._calls: dict[int, tuple[str, int]] = {}

    def calls(self, address: int) -> "list[Call]":
        """The function itself, and then each that is inlined in the last."""
        offset, found = address - self.start, []
        index = self._inlined.at(offset)
        while index is not None and index >= 0:
            if index not in self._calls:
                self._calls[index] = self._table.inlined_call(self._tree, index)
            name, parent = self._calls[index]
            found.append((name, *self._source(offset)))
            if len(found) > _MOST_INLINED or not 0 <= parent < self.end - self.start:
                raise ValueError("no tree of calls")
            offset, index = parent, self._inlined.at(parent)
        return [(self.name, *self._source(offset)), *found[::-1]]

    def _source(self, offset: int) -> tuple[str | None, int | None]:
        file, line = self._files.at(offset), self._lines.at(offset)
        if file is None or line is None or file < 0 or not 0 < line < 1 << 31:
            return None, None
        return self._table.file(self._unit + file), line


class GoTable:
    """Only the index is held in memory, and what was read of the functions that were met."""

    def __init__(self, elf: Elf, module: Module) -> None:
        self._elf, self.module = elf, module
        is_wide = module.layout == GO_16
        size = (2 * module.count + 1) * (8 if is_wide else 4)
        if not 0 < size <= _MOST_INDEX_BYTES:
            raise ValueError("too many functions")
        data = memoryview(module.functions.read(0, size))
        index = data.cast("Q") if is_wide else data.cast("I")
        self._starts, self._places, self._index_bytes = index[::2], index[1::2], size
        if module.text + self._starts[0] != module.first:
            raise ValueError("an unknown layout")
        self.forget()

    def forget(self) -> None:
        self._functions: dict[int, Function] = {}
        self._steps = {0: _Steps(b"")}  # the linker writes equal ones once
        self._names: dict[int, str] = {}
        self._files: dict[int, str | None] = {}
        self._known_bytes = 0

    def weight(self) -> int:
        return self._index_bytes + self._known_bytes

    def find(self, address: int) -> Function | None:
        """The padding after a function counts as its own."""
        text = self.module.text
        number = bisect_right(self._starts, address - text) - 1
        if not 0 <= number < len(self._places):
            return None
        if self._known_bytes > _MOST_KNOWN_BYTES:
            self.forget()
        if number not in self._functions:
            start, end = text + self._starts[number], text + self._starts[number + 1]
            self._functions[number] = Function(self, start, end, self._places[number])
            self._known_bytes += 600
        return self._functions[number]

    def steps(self, at: int) -> _Steps:
        if at not in self._steps:
            data = self.module.values.until_zero(at, _LONGEST_TABLE, skip=1)
            self._steps[at] = _Steps(data)
            self._known_bytes += 400 + 8 * len(data)
        return self._steps[at]

    def name(self, at: int) -> str:
        """Without type arguments, as in Go's tracebacks: they are not the source's types."""
        if at not in self._names:
            name = self._text(self.module.names, at)
            first, last = name.find("["), name.rfind("]")
            name = f"{name[:first]}[...{name[last:]}" if 0 <= first < last else name
            self._names[at] = name.replace(";", ":")
        return self._names[at]

    def file(self, number: int) -> str | None:
        if number not in self._files:
            at = _number(self.module.units, 4 * number)
            self._files[number] = None if at == _NONE else self._text(self.module.files, at)
        return self._files[number]

    def inlined_call(self, tree: int, index: int) -> tuple[str, int]:
        layout = _CALL if self.module.layout == GO_20 else _OLD_CALL
        offset = self._elf.offset_of(tree + index * layout.size)
        name, parent = layout.unpack(self._elf.read(offset, layout.size))
        if name and self.module.names.read(name - 1, 1) != b"\0":
            raise ValueError("no name begins there")
        self._known_bytes += 200
        return self.name(name), parent

    def _text(self, table: Span, at: int) -> str:
        text = table.until_zero(at, LONGEST_TEXT).decode("utf-8", "replace")
        if not text:
            raise ValueError("no name")
        self._known_bytes += 100 + text.__sizeof__()
        return text


def _number(table: Span, at: int, size: int = 4) -> int:
    return int.from_bytes(table.read(at, size), "little")

"""DWARF's encodings of numbers, and the expressions that call frame information may hold."""

import operator
import struct
from collections.abc import Callable

WORD = (1 << 64) - 1
_FIXED = {0: "<Q", 2: "<H", 3: "<I", 4: "<Q", 10: "<h", 11: "<i", 12: "<q"}
_PC_RELATIVE = 0x10
_CONSTANTS = dict(zip(range(0x08, 0x10), ("<B", "<b", "<H", "<h", "<I", "<i", "<Q", "<q")))
_BINARY: dict[int, Callable[[int, int], int]] = {
    0x1A: operator.and_,
    0x1C: operator.sub,
    0x1E: operator.mul,
    0x21: operator.or_,
    0x22: operator.add,
    0x24: lambda value, bits: value << min(bits, 64),
    0x25: operator.rshift,
    0x29: operator.eq,
    0x2A: operator.ge,
    0x2B: operator.gt,
    0x2C: operator.le,
    0x2D: operator.lt,
    0x2E: operator.ne,
}


class Cursor:
    def __init__(self, data: bytes, address: int = 0) -> None:
        """`address` is where the data lies in the program."""
        self.data, self.at, self._address = data, 0, address
        self.end = len(data)  # beyond that, where only the first part has been read

    def byte(self) -> int:
        self.at += 1
        return self.data[self.at - 1]

    def fixed(self, layout: str) -> int:
        value: int = struct.unpack_from(layout, self.data, self.at)[0]
        self.at += struct.calcsize(layout)
        return value

    def unsigned(self) -> int:
        """LEB128."""
        value = 0
        for shift in range(0, 70, 7):
            byte = self.byte()
            value |= (byte & 127) << shift
            if byte < 128:
                return value
        raise ValueError("too long a number")

    def signed(self) -> int:
        began, value = self.at, self.unsigned()
        return value - (1 << 7 * (self.at - began)) if self.data[self.at - 1] & 64 else value

    def block(self) -> bytes:
        size = self.unsigned()
        self.at += size
        if self.at > len(self.data):
            raise ValueError("cut short")
        return self.data[self.at - size : self.at]

    def pointer(self, encoding: int) -> int:
        """In one of the DW_EH_PE encodings."""
        base, form = self._address + self.at, encoding & 15
        if form in _FIXED:
            value = self.fixed(_FIXED[form])
        else:
            value = self.unsigned() if form == 1 else self.signed()
        return (value + base if encoding & 0x70 == _PC_RELATIVE else value) & WORD


def evaluate(
    code: bytes, stack: list[int], registers: dict[int, int], word: Callable[[int], int]
) -> int:
    """Without branches, which no compiler writes here, so it always ends."""
    cursor = Cursor(code)
    while cursor.at < len(code):
        op = cursor.byte()
        if 0x70 <= op <= 0x8F:  # breg
            value = registers[op - 0x70] + cursor.signed()
        elif 0x30 <= op <= 0x4F:  # lit
            value = op - 0x30
        elif op == 0x06:  # deref
            value = word(stack.pop())
        elif op in _BINARY:
            right = stack.pop()
            value = _BINARY[op](stack.pop(), right)
        elif op in _CONSTANTS:
            value = cursor.fixed(_CONSTANTS[op])
        elif op in (0x10, 0x11):  # constu, consts
            value = cursor.unsigned() if op == 0x10 else cursor.signed()
        elif op == 0x23:  # plus_uconst
            value = stack.pop() + cursor.unsigned()
        elif op == 0x12:  # dup
            value = stack[-1]
        elif op == 0x13:  # drop
            stack.pop()
            continue
        else:
            raise ValueError("an unknown operation")
        stack.append(value & WORD)
    return stack[-1]

"""CPython's structures in another process's memory, on x86-64. What does not check out raises."""

import struct
from collections import namedtuple
from collections.abc import Callable, Iterator

# Offsets in bytes, as the headers of each version have them.
Layout = namedtuple(
    "Layout",
    "interpreters threads"  # in _PyRuntimeState, and in PyInterpreterState
    " pthread top cframe"  # in PyThreadState, and in the _PyCFrame to which `top` may point
    " caller code instruction owner"  # in a frame
    " first_line file name lines bytecode"  # in PyCodeObject; `co_qualname` from 3.11 on
    " ascii compact",  # where a string's characters begin
)
# fmt: off
_LAYOUTS = {
    8:  Layout(32,  8, 176, 24, None, 24, 32, 104, None, 40, 104, 112, 120, None, 48, 72),
    9:  Layout(32,  8, 176, 24, None, 24, 32, 104, None, 40, 104, 112, 120, None, 48, 72),
    10: Layout(32,  8, 176, 24, None, 24, 32,  96, None, 40, 104, 112, 120, None, 48, 72),
    11: Layout(40, 16, 152, 56,    8, 48, 32,  56,   69, 72, 112, 128, 136,  184, 48, 72),
    12: Layout(40, 72, 136, 56,    0,  8,  0,  56,   70, 68, 112, 128, 136,  192, 40, 56),
    13: Layout( 0,  0, 152, 72, None,  8,  0,  56,   70, 68, 112, 128, 136,  200, 40, 56),
}
# fmt: on
VERSIONS = frozenset(_LAYOUTS)
# From 3.13 on the runtime begins with a cookie, whether it is free-threaded, and its own offsets.
_DEBUG_OFFSETS = struct.Struct("<8s8xQ16xQ24xQ")
_TID_IN_PTHREAD = 720  # glibc's
_OWNED_BY_C = 3
_MOST_THREADS, _LONGEST_TEXT, _LONGEST_TABLE = 4096, 4096, 1 << 18
_CODECS = {1: "latin-1", 2: "utf-16-le", 4: "utf-32-le"}
_WORD, _INT = struct.Struct("<Q").unpack_from, struct.Struct("<i").unpack_from

TYPE_CHECKING = False
if TYPE_CHECKING:
    # The address of a code object, the instruction that is under way, and the object's fields.
    Place = tuple[int, int, tuple[int, ...]]


class Objects:
    def __init__(self, read: Callable[[int, int], bytes], minor: int, runtime: int) -> None:
        """`read(address, size)` gives less where there is none. `runtime` is `&_PyRuntime`."""
        self._read_some, self._minor, self._runtime = read, minor, runtime
        self._at = at = _LAYOUTS[minor]
        rest = {at.instruction: "Q", at.owner: "B"} if at.owner else {at.instruction: "i"}
        self._frame = _fields({at.caller: "Q", at.code: "Q", **rest})
        self._caller = int(at.caller > at.code)  # which of the first two it is
        pointers = dict.fromkeys((8, at.file, at.name, at.lines), "Q")  # the first is to its type
        self._code = _fields({16: "Q", at.first_line: "i", **pointers})
        self._types: dict[bytes, int] = {}

    def thread_states(self) -> dict[int, tuple[int, int]]:
        """Each one's address and pthread, by the id that its thread has in its own namespace."""
        at, found = self._at, {}
        interpreters, threads = at.interpreters, at.threads
        if self._minor >= 13:
            head = self._read(self._runtime, _DEBUG_OFFSETS.size)
            cookie, is_free_threaded, interpreters, threads = _DEBUG_OFFSETS.unpack(head)
            if cookie != b"xdebugpy" or is_free_threaded:
                raise ValueError("another build")
        newest, main = struct.unpack("<QQ", self._read(self._runtime + interpreters, 16))
        if newest != main:  # a thread may then have a state in each
            raise ValueError("subinterpreters")
        state = self._word(main + threads)
        for _ in range(_MOST_THREADS):
            if not state:
                break
            data = self._read(state, at.pthread + 8)
            following, interpreter = struct.unpack_from("<8xQQ", data)
            if interpreter != main:
                raise ValueError("no thread state")
            (pthread,) = _WORD(data, at.pthread)
            # Before 3.12, that of a thread which has yet to start has its parent's pthread.
            # The list has the newest first, so the parent's own replaces it.
            found[self._tid_of(pthread)] = state, pthread
            state = following
        return found

    def _tid_of(self, pthread: int) -> int:
        data = self._read_some(pthread, _TID_IN_PTHREAD + 4)
        is_one = len(data) == _TID_IN_PTHREAD + 4 and _WORD(data)[0] == pthread
        return _INT(data, _TID_IN_PTHREAD)[0] if is_one else 0

    def places(self, state: int, pthread: int, tid: int) -> "Iterator[Place | None]":
        """From the innermost frame out, with None for one that stands for a call from C."""
        at = self._at
        data = self._read(state, at.pthread + 8)
        if _WORD(data, at.pthread)[0] != pthread or self._tid_of(pthread) != tid:
            raise ValueError("another thread's by now")
        (frame,) = _WORD(data, at.top)
        if at.cframe is not None:
            frame = self._word(frame + at.cframe)
        read, of_frame, of_code = self._read_some, self._frame, self._code
        while frame:
            fields = of_frame.unpack(read(frame, of_frame.size))
            frame, code = fields[self._caller], fields[1 - self._caller]
            if at.owner and fields[3] == _OWNED_BY_C:
                yield None
            else:
                yield code, fields[2], of_code.unpack(read(code, of_code.size))

    def describe(self, place: "Place") -> tuple[str, str, int | None]:
        """Its function, file and line."""
        code, instruction, (kind, size, first, file, name, table) = place
        self._check_type(kind, b"code")
        if self._at.bytecode:
            offset = instruction - code - self._at.bytecode
            if not -2 <= offset < 2 * size:
                raise ValueError("not in its code")
        else:
            offset = instruction * (2 if self._minor == 10 else 1)
        return self.text(name), self.text(file), self.line(table, first, offset)

    def text(self, address: int) -> str:
        data = self._object(address, self._at.ascii, b"str", 64)
        (length,), flags = _WORD(data, 16), data[32]
        width, is_compact, is_ascii = flags >> 2 & 7, flags & 32, flags & 64
        if not is_compact or width not in _CODECS or length > _LONGEST_TEXT:
            raise ValueError("no plain string")
        start, size = self._at.ascii if is_ascii else self._at.compact, length * width
        raw = data[start : start + size]
        raw = raw if len(raw) == size else self._read(address + start, size)
        return raw.decode(_CODECS[width], "replace")

    def line(self, table: int, first: int, offset: int) -> int | None:
        (size,) = _WORD(self._object(table, 32, b"bytes"), 16)
        if size > _LONGEST_TABLE:
            return None
        spans = _located if self._minor > 10 else _ranged if self._minor == 10 else _stepped
        for end, line in spans(self._read(table + 32, size) if size else b"", first):
            if offset < end:
                return line if line and line > 0 else None
        return None

    def _object(self, address: int, size: int, kind: bytes, more: int = 0) -> bytes:
        """With up to `more` bytes of what follows it."""
        data = self._read_some(address, size + more)
        if len(data) < size:
            raise ValueError("not mapped")
        self._check_type(_WORD(data, 8)[0], kind)
        return data

    def _check_type(self, address: int, kind: bytes) -> None:
        if address != self._types.get(kind):
            if self._read(self._word(address + 24), len(kind) + 1) != kind + b"\0":  # tp_name
                raise ValueError("another type")
            self._types[kind] = address

    def _word(self, address: int) -> int:
        return int.from_bytes(self._read(address, 8), "little")

    def _read(self, address: int, size: int) -> bytes:
        data = self._read_some(address, size)
        if len(data) < size:
            raise ValueError("not mapped")
        return data


def _fields(formats: dict[int, str]) -> struct.Struct:
    """Of the fields at these offsets, in their order."""
    layout = "<"
    for offset in sorted(formats):
        layout += f"{offset - struct.calcsize(layout)}x{formats[offset]}"
    return struct.Struct(layout)


# Each of these gives where a span of bytecode ends, and its line.
def _stepped(table: bytes, line: int) -> Iterator[tuple[int, int | None]]:
    """`co_lnotab`, until 3.9."""
    end = 0
    for size, step in struct.iter_unpack("Bb", table):
        end += size
        yield end, line
        line += step
    yield 1 << 32, line


def _ranged(table: bytes, line: int) -> Iterator[tuple[int, int | None]]:
    """`co_linetable` of 3.10."""
    end = 0
    for size, step in struct.iter_unpack("Bb", table):
        end, line = end + size, line if step == -128 else line + step
        yield end, None if step == -128 else line


def _located(table: bytes, line: int) -> Iterator[tuple[int, int | None]]:
    """That of 3.11 and later, in which only an entry's first byte has the top bit."""
    end = 0
    for at, byte in enumerate(table):
        if byte & 128:
            form, end = byte >> 3 & 15, end + 2 * (1 + (byte & 7))
            if form in (13, 14):
                line += _signed(table[at + 1 : at + 7])
            elif form in (11, 12):
                line += form - 10
            yield end, None if form == 15 else line


def _signed(varint: bytes) -> int:
    value = 0
    for place, byte in enumerate(varint):
        value |= (byte & 63) << 6 * place
        if not byte & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1

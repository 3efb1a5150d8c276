"""Call frame information: the program that says, for each address, where the caller's state is."""

from fleetprof.agent.unwind.dwarf import Cursor

BP, SP, IP = 6, 7, 16  # DWARF's numbers; IP is the column of the return address
# How a register of the caller is found. One with no rule is unchanged.
UNDEFINED, AT_OFFSET, IS_OFFSET, IN_REGISTER, AT_EXPRESSION, IS_EXPRESSION = range(6)
# After `push %rbp; mov %rsp, %rbp`.
BY_POINTER: "Rule" = (
    (BP, 16, b""),
    ((BP, (AT_OFFSET, -16, b"")), (IP, (AT_OFFSET, -8, b""))),
    False,
)
STRETCH = 512  # bytes of a program, after each of which its state is marked
_MOST_STATES = 8
_LONGEST_EXPRESSION = 256
_ADVANCES = {2: "<B", 3: "<H", 4: "<I"}

TYPE_CHECKING = False
if TYPE_CHECKING:
    Saved = tuple[int, int, bytes]  # how, and the number or the expression that this takes
    # The canonical frame address, which is the caller's stack pointer: a register plus an offset,
    # unless there is an expression.
    Cfa = tuple[int, int, bytes]
    # The last says that the caller was interrupted by a signal, and so made no call.
    Rule = tuple[Cfa, tuple[tuple[int, Saved], ...], bool]
    Row = tuple[Cfa, dict[int, Saved]]
    Mark = tuple[int, int, list[Row]]  # a place in a program, its address, and the stack of rows


class Cie:
    """What many functions' entries have in common."""

    def __init__(self, cursor: Cursor) -> None:
        """From its version on."""
        version, end = cursor.byte(), cursor.data.index(b"\0", cursor.at)
        augmentation, cursor.at = cursor.data[cursor.at : end], end + 1
        self._code_factor, self._data_factor = cursor.unsigned(), cursor.signed()
        if version not in (1, 3) or cursor.unsigned() != IP:
            raise ValueError("an unknown kind of CIE")
        self.has_data, self._is_signal = augmentation[:1] == b"z", b"S" in augmentation
        self.encoding = 0
        data = Cursor(cursor.block() if self.has_data else b"")
        for letter in augmentation.decode("ascii"):
            if letter == "R":
                self.encoding = data.byte()
            elif letter == "P":
                data.pointer(data.byte())
            elif letter == "L":
                data.byte()
        self._saved: dict[int, Saved] = {}
        self._cfa, self._saved = self._run(cursor, 0, [(cursor.at, 0, [((SP, 0, b""), {})])])

    def rule(self, program: Cursor, start: int, address: int, marks: "list[Mark]") -> "Rule":
        """`marks`, empty at first, spare the next call most of a long program."""
        if not marks:
            marks.append((program.at, start, [(self._cfa, self._saved)]))
        cfa, saved = self._run(program, address, marks)
        return cfa, tuple(sorted(saved.items())), self._is_signal

    def _run(self, cursor: Cursor, address: int, marks: "list[Mark]") -> "Row":
        cursor.at, location, rows = next(mark for mark in marks[::-1] if mark[1] <= address)
        states, cfa, saved = rows[:-1], rows[-1][0], dict(rows[-1][1])
        unmarked = marks[-1][0] + STRETCH
        while cursor.at < cursor.end and location <= address:
            if cursor.at >= unmarked:
                marks.append((cursor.at, location, [*states, (cfa, dict(saved))]))
                unmarked = cursor.at + STRETCH
            op = cursor.byte()
            if op >> 6 == 1:  # advance_loc
                location += (op & 63) * self._code_factor
            elif op in _ADVANCES:
                location += cursor.fixed(_ADVANCES[op]) * self._code_factor
            elif op == 0x01:  # set_loc
                location = max(location, cursor.pointer(self.encoding))
            elif 0x0C <= op <= 0x0F or op in (0x12, 0x13):
                cfa = self._new_cfa(op, cursor, cfa)
            elif op == 0x0A and len(states) < _MOST_STATES:  # remember_state
                states.append((cfa, dict(saved)))
            elif op == 0x0B:  # restore_state
                cfa, saved = states[-1][0], dict(states.pop()[1])
            elif op == 0x2E:  # GNU_args_size
                cursor.unsigned()
            elif op:
                register = op & 63 if op >> 6 else cursor.unsigned()
                rule = self._new_saved(op, cursor, register)
                if rule and register <= IP:  # no frame is found by a vector register
                    saved[register] = rule
                else:
                    saved.pop(register, None)
        return cfa, saved

    def _new_cfa(self, op: int, cursor: Cursor, old: "Cfa") -> "Cfa":
        if op == 0x0F:  # def_cfa_expression
            return old[0], old[1], _expression(cursor)
        register = old[0] if op in (0x0E, 0x13) else cursor.unsigned()
        if op == 0x0D:  # def_cfa_register
            return register, old[1], b""
        return (
            register,
            cursor.unsigned() if op < 0x12 else cursor.signed() * self._data_factor,
            b"",
        )

    def _new_saved(self, op: int, cursor: Cursor, register: int) -> "Saved | None":
        if op >> 6 == 2 or op in (0x05, 0x14):  # offset, offset_extended, val_offset
            offset = cursor.unsigned() * self._data_factor
            return IS_OFFSET if op == 0x14 else AT_OFFSET, offset, b""
        if op in (0x11, 0x15):  # their signed forms
            return IS_OFFSET if op == 0x15 else AT_OFFSET, cursor.signed() * self._data_factor, b""
        if op >> 6 == 3 or op == 0x06:  # restore
            return self._saved.get(register)
        if op in (0x07, 0x08):  # undefined, same_value
            return (UNDEFINED, 0, b"") if op == 0x07 else None
        if op == 0x09:
            return IN_REGISTER, cursor.unsigned(), b""
        if op in (0x10, 0x16):
            return AT_EXPRESSION if op == 0x10 else IS_EXPRESSION, 0, _expression(cursor)
        raise ValueError("an unknown instruction")


def _expression(cursor: Cursor) -> bytes:
    code = cursor.block()
    if not 0 < len(code) <= _LONGEST_EXPRESSION:
        raise ValueError("no usable expression")
    return code

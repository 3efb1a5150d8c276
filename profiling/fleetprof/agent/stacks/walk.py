"""From a thread's registers and the top of its stack, to the places from which it was called."""

from collections.abc import Callable, Sequence

from fleetprof.agent.stacks.table import frame_of
from fleetprof.agent.unwind import cfi
from fleetprof.agent.unwind.cfi import BY_POINTER
from fleetprof.agent.unwind.dwarf import WORD, evaluate
from fleetprof.agent.unwind.elf import UNREADABLE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.stacks.table import Frame
    from fleetprof.agent.unwind.cfi import Rule

# Where a walk ended: at the thread's first function, at the end of the copy, at the end of the
# kernel's chain of frame pointers, at code that has no usable rule, or at code that has
# a stack of its own: a signal handler, or C that Go has called.
WHOLE, TOO_DEEP, TOO_LONG, BROKEN, ELSEWHERE = (
    "whole",
    "too_deep",
    "too_long",
    "broken",
    "elsewhere",
)
_FROM_SP, _FROM_BP, _OUTERMOST, _INTRICATE = range(4)
LARGEST_COPY = 63 << 10  # of a stack, since a sample's size has 16 bits
# Of the slow walk: frames, saved registers and bytes of expressions. A full copy of realigned
# frames takes under half of that.
_MOST_STEPS = 1 << 15
_LONGEST_CHAIN = 100  # the kernel stops at 127 frames, its own among them
# For code that has no rule, such as a JIT's. It is only a guess, and so is told apart by identity.
_FRAME_POINTER: "Rule" = (BY_POINTER[0], BY_POINTER[1], False)


class Site:
    """An address in code. Nearly every rule needs only sp and bp, and is then held ready."""

    __slots__ = (
        "address",
        "bp",
        "cfa",
        "frame",
        "has_pointer",
        "how",
        "inlined",
        "is_go",
        "rule",
        "size",
    )
    frame: "Frame"

    def __init__(self, rule: "Rule | None", is_go: bool = False) -> None:
        self.rule, self.is_go = rule or _FRAME_POINTER, is_go
        self.address: int | None = None  # for its frame, which all of a function's sites share
        self.inlined: tuple[Frame, ...] = ()  # the calls within its frame, the outermost first
        (register, self.cfa, expression), registers, is_signal = self.rule
        saved = dict(registers)
        self.size = 2 + len(expression) + sum([1 + len(one[2]) for one in saved.values()])
        bp_how, self.bp, _ = saved.get(cfi.BP, (cfi.AT_OFFSET, 0, b""))
        returns = saved.get(cfi.IP, (cfi.UNDEFINED, 0, b""))
        is_usual = returns[:2] == (cfi.AT_OFFSET, -8) and bp_how == cfi.AT_OFFSET and self.bp <= 0
        if returns[0] == cfi.UNDEFINED:
            self.how = _OUTERMOST
        elif not is_usual or expression or is_signal or cfi.SP in saved or (self.cfa | self.bp) & 7:
            self.how = _INTRICATE
        elif register == cfi.SP and self.cfa > 0:
            self.how = _FROM_SP
        else:
            self.how = _FROM_BP if register == cfi.BP else _INTRICATE
        # Whether bp points to its frame. In Go it does wherever the caller's has been saved.
        self.has_pointer = self.bp == -16 and (is_go or (self.how, self.cfa) == (_FROM_BP, 16))


# The caller of a Go function that has no frame. Frame pointers lead past it.
UNSEEN = Site(BY_POINTER, is_go=True)
UNSEEN.frame = frame_of("[unknown]")


class Code:
    """What a process has mapped."""

    def __init__(self) -> None:
        self.sites: dict[int, Site] = {}  # those that `site` has given, by address

    def site(self, address: int) -> Site | None:
        raise NotImplementedError


class StackCopy:
    """`size` bytes from `sp` up. They lie from `first` on in a ring of words, whose length is a
    power of two, and are read where they lie: no copy of them could reach swap or a core file."""

    def __init__(self, words: Sequence[int], first: int, sp: int, size: int) -> None:
        self.words, self.mask, self.origin = words, len(words) - 1, first - (sp >> 3)
        self.low, self.high = sp, sp if sp & 7 else sp + size

    def word(self, address: int) -> int:
        if address & 7 or address < self.low:
            raise ValueError("not on the stack")
        if address + 8 > self.high:
            raise _Beyond
        return self.words[self.origin + (address >> 3) & self.mask]


class _Beyond(Exception):
    pass


def walk(
    code: Code,
    stack: StackCopy,
    ip: int,
    bp: int,
    registers: Callable[[], dict[int, int]],
    chain: Callable[[], Sequence[int]],
) -> tuple[list[Site], str]:
    """The sites from the leaf up, and how the walk ended.

    `chain` is what the kernel found by frame pointers: `ip`, and then return addresses.
    """
    sites, words, mask, origin = code.sites, stack.words, stack.mask, stack.origin
    sp, low, high, first_bp = stack.low, stack.low, stack.high, bp
    found: list[Site] = []
    while True:
        site = sites.get(ip) or code.site(ip)
        if site is None:
            return found, WHOLE if ip < 0 and found else BROKEN
        found.append(site)
        how = site.how
        if how == _FROM_SP:
            cfa = sp + site.cfa
        elif how == _FROM_BP:
            cfa = bp + site.cfa
            if not sp < cfa <= high or cfa & 7:
                return found, _by_chain(code, stack, found, (first_bp, bp), chain())
        elif how == _OUTERMOST:
            return found, WHOLE
        else:
            return _walk_with_all(code, stack, registers(), chain)
        if cfa > high:
            if site.is_go:
                return found, _by_chain(code, stack, found, (first_bp, bp), chain())
            return found, TOO_DEEP
        # After its `pop`, a register's slot lies below the stack, and it has its old value again.
        if site.bp and cfa + site.bp >= low:
            bp = words[origin + (cfa + site.bp >> 3) & mask]
        # The call lies before the return address, which may belong to the next function.
        ip, sp = words[origin + (cfa >> 3) - 1 & mask] - 1, cfa


def _by_chain(
    code: Code, stack: StackCopy, found: list[Site], bps: tuple[int, int], chain: Sequence[int]
) -> str:
    """Go on beyond the copy, for as long as each function is known to keep a frame pointer."""
    (pointer, bp), place = bps, 1
    if bp == 0 and len(found) > 1 and found[-1].rule is _FRAME_POINTER:
        return WHOLE  # the ABI's mark of the outermost frame
    is_guess = found[-1].rule is _FRAME_POINTER
    failure = BROKEN if bp < stack.high or (is_guess and bp - stack.high > 1 << 23) else TOO_DEEP
    if found[-1].is_go:
        failure = ELSEWHERE if found[-1].how == _FROM_BP else TOO_DEEP
    try:
        while pointer != bp and place < len(chain):
            pointer, place = stack.word(pointer), place + 1
    except (ValueError, _Beyond):
        return failure
    for address in chain[place:]:
        if found[-1].is_go and not found[-1].has_pointer:
            found.append(UNSEEN)
        site = code.site(address - 1) if found[-1].has_pointer else None
        if site is None:
            return failure
        found.append(site)
        if site.how == _OUTERMOST:
            return WHOLE
    if len(chain) >= _LONGEST_CHAIN and found[-1].has_pointer:
        return TOO_LONG
    has_ended = place < len(chain) and found[-1].rule is _FRAME_POINTER
    return WHOLE if has_ended else failure


def _into_goroutine(
    code: Code,
    stack: StackCopy,
    found: list[Site],
    ip: int,
    bps: tuple[int, int],
    chain: Sequence[int],
) -> str:
    """Go handles signals on a stack of their own. The kernel's chain leads on from there."""
    site = code.site(ip)
    if site is None or not site.is_go:
        return ELSEWHERE
    found.append(site)
    if site.how == _OUTERMOST:
        return WHOLE
    return WHOLE if _by_chain(code, stack, found, bps, chain) == WHOLE else ELSEWHERE


def _walk_with_all(
    code: Code, stack: StackCopy, registers: dict[int, int], chain: Callable[[], Sequence[int]]
) -> tuple[list[Site], str]:
    """For the PLT, signal frames, realigned stacks and assembly, which may use any register."""
    found: list[Site] = []
    address, first_bp, steps = registers[cfi.IP], registers[cfi.BP], 0
    while steps < _MOST_STEPS:
        site = code.site(address)
        if site is None:
            return found, WHOLE if address < 0 else BROKEN
        found.append(site)
        is_first = site.rule is _FRAME_POINTER and registers.get(cfi.BP) == 0 and len(found) > 1
        if site.how == _OUTERMOST or is_first:
            return found, WHOLE
        steps += site.size
        try:
            caller = _caller(site.rule, registers, stack)
            if site.rule[2] and not 0 <= caller[cfi.SP] - registers[cfi.SP] <= LARGEST_COPY:
                bps = first_bp, caller[cfi.BP]
                return found, _into_goroutine(code, stack, found, caller[cfi.IP], bps, chain())
            # Only a leaf can have its return address in a register, and so no frame at all.
            if caller[cfi.SP] < registers[cfi.SP] + (len(found) > 1):
                return found, BROKEN
            registers, address = caller, caller[cfi.IP] - (not site.rule[2])
        except (_Beyond, *UNREADABLE, KeyError) as error:
            if site.is_go and cfi.BP in registers:
                return found, _by_chain(code, stack, found, (first_bp, registers[cfi.BP]), chain())
            is_deep = isinstance(error, _Beyond) and site.rule is not _FRAME_POINTER
            return found, TOO_DEEP if is_deep else BROKEN
    return found, TOO_DEEP


def _caller(rule: "Rule", registers: dict[int, int], stack: StackCopy) -> dict[int, int]:
    (base, offset, expression), saved, _ = rule
    if expression:
        cfa = evaluate(expression, [], registers, stack.word)
    else:
        cfa = registers[base] + offset & WORD
    caller = {**registers, cfi.SP: cfa}
    for register, (how, number, expression) in saved:
        if how == cfi.UNDEFINED:
            caller.pop(register, None)
        elif how == cfi.IN_REGISTER:
            caller[register] = registers[number]
        else:
            value = (
                evaluate(expression, [cfa], registers, stack.word) if expression else cfa + number
            )
            if how in (cfi.IS_OFFSET, cfi.IS_EXPRESSION):
                caller[register] = value
            elif register == cfi.IP or value >= stack.low:  # else it has been popped
                caller[register] = stack.word(value)
    return caller

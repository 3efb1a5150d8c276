"""Unwind rules for Go: by the size of each frame, but for the runtime's changes of stack."""

import re

from fleetprof.agent.unwind import cfi
from fleetprof.agent.unwind.cfi import BY_POINTER
from fleetprof.agent.unwind.elf import Elf
from fleetprof.agent.unwind.go_table import Function, GoTable

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.unwind.cfi import Rule


def _runtime(*names: str) -> frozenset[str]:
    return frozenset(f"runtime.{name}" for name in names)


# A goroutine or a thread begins there, or the scheduler, which belongs to no goroutine.
_ROOTS = _runtime("goexit", "mstart", "rt0_go", "mcall", "morestack", "gogo") | {"gogo"}
# These may be on their thread's stack, from which only bp leads back to the goroutine's.
_SWITCHERS = _runtime(
    "systemstack", "asmcgocall", "nanotime1", "walltime", "walltime1", "vgetrandom1"
) | {"time.now"}
# A signal handler has made it look as if the interrupted instruction had called these.
_INJECTED = _runtime("asyncPreempt", "sigpanic", "sigpanic0")
_SIGNAL_RETURNS = _runtime("sigreturn", "sigreturn__sigaction")
# Their first instructions serve as return addresses, with no call before them.
_RETURNED_TO = _SIGNAL_RETURNS | _runtime("systemstack_switch")
# Before these, bp is still or again the caller's: it is saved or set, or the frame is dropped.
_AT_FRAMES_EDGE = re.compile(rb"\x48(\x89\xe5|[\x89\x8d][\x2c\x6c\xac]\x24)")
_DROPS_FRAME = b"\x48\x83\xc4"

_RETURN = cfi.IP, (cfi.AT_OFFSET, -8, b"")
_SAVED = (cfi.BP, (cfi.AT_OFFSET, -16, b"")), _RETURN
_OUTERMOST: "Rule" = ((cfi.SP, 8, b""), (), False)
# sp points to the kernel's `ucontext`, which has bp at 120, sp at 160 and ip at 168.
_SIGNAL: "Rule" = (
    (cfi.SP, 0, b"\x77\xa0\x01\x06"),
    (
        (cfi.BP, (cfi.AT_EXPRESSION, 0, b"\x77\xf8\x00")),
        (cfi.IP, (cfi.AT_EXPRESSION, 0, b"\x77\xa8\x01")),
    ),
    True,
)


def find_rule(elf: Elf, table: GoTable, address: int) -> "tuple[Function, int, Rule, bool] | None":
    """The function, the address that is meant, its rule, and whether that skips its caller."""
    function = table.find(address)
    if function and address + 1 == function.end:
        following = table.find(address + 1)
        if following and following.name in _RETURNED_TO:
            function, address = following, address + 1
    size = function.sizes.at(address - function.start) if function else None
    if function is None or size is None:  # Go's own linker lists C functions too
        return None
    name = function.name
    if name in _ROOTS or name in _SIGNAL_RETURNS:
        return function, address, _OUTERMOST if name in _ROOTS else _SIGNAL, False
    is_switcher = name in _SWITCHERS and address > function.start
    # Before Go 1.21 some have no frame, so that bp is their caller's. Around vfork, the return
    # address is taken off the stack.
    if size < 0 or (is_switcher and function.sizes.is_constant()):
        return function, address, BY_POINTER, True
    code = elf.read_some(elf.offset_of(address), 4) if size else b""
    has_frame = size > 0 and not _AT_FRAMES_EDGE.match(code)
    if is_switcher and has_frame and not code.startswith(_DROPS_FRAME):
        return function, address, BY_POINTER, False
    saved = _SAVED if has_frame else (_RETURN,)
    return function, address, ((cfi.SP, size + 8, b""), saved, name in _INJECTED), False

"""Finding the bp of a blocked thread, which /proc does not give.

A search of the stack would meet the return addresses of calls that are long over. So the frame's
size is taken from its function's prologue, and is believed only if a call lies before the return
address that it leads to.
"""

import re
from collections.abc import Iterator

from fleetprof.agent.stacks.walk import Site

PROLOGUE_BYTES, CALL_BYTES = 128, 7
# `sub $n, %rsp` with one byte or four, and `add $-128, %rsp`.
_GROWS_STACK = re.compile(rb"\x48\x83\xec([\0-\x7f])|\x48\x81\xec(...\0)|\x48\x83\xc4(\x80)", re.S)
# To an address; or through a register or memory, with each length that the operand may have.
_CALL = re.compile(
    rb"(?:\xe8....|\xff(?:[\x10-\x13\x16\x17\xd0-\xd7]|[\x14\x50-\x53\x55-\x57].|\x54.."
    rb"|[\x15\x90-\x93\x95-\x97]....|[\x14\x94].....))\Z",
    re.S,
)


def frame_sizes(site: Site, prologue: bytes) -> Iterator[int]:
    """The distances from sp to bp that the function's first instructions allow, likeliest first."""
    # The rule lists the registers that it has pushed, each by its distance from the caller's sp.
    sizes = [-min(place for _, (_, place, _) in site.rule[1]) - 16]
    for match in _GROWS_STACK.finditer(prologue):
        sizes.append(sizes[-1] + int.from_bytes(match.group(match.lastindex or 0), "little"))
    return (size for size in sizes[1:] or sizes if not size & 7)


def ends_in_call(code: bytes) -> bool:
    return bool(_CALL.search(code))


def callee(code: bytes, end: int) -> int | None:
    """The address that the last instruction calls, if that names one. `end` is where it ends."""
    is_direct = code[-5:-4] == b"\xe8"
    return end + int.from_bytes(code[-4:], "little", signed=True) if is_direct else None

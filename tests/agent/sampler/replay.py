"""Walks what snapshot.c printed. Python 3.6 runs this too."""

import os
from array import array

from fleetprof.agent.profiler.binaries import Binaries
from fleetprof.agent.profiler.space import Space
from fleetprof.agent.stacks.walk import StackCopy, walk


def replay(text):
    """The frames from the leaf up, and how the walk ended."""
    registers, stack, *maps = text.splitlines()
    ip, sp, bp = (int(one, 16) for one in registers.split())
    binaries, data = Binaries(), bytes.fromhex(stack)
    space = Space(binaries)
    for span, rights, offset, _, inode, *path in map(str.split, maps):
        if "x" in rights:
            start, end = (int(one, 16) for one in span.split("-"))
            place = start, end, int(offset, 16)
            space.map((os.getpid(),), place, (0, int(inode)), "".join(path), None)
    copy = StackCopy(array("Q", data.ljust(1 << 16, b"\0")), 0, sp, len(data))
    sites, ending = walk(space, copy, ip, bp, lambda: {16: ip, 7: sp, 6: bp}, list)
    binaries.tidy(set(), 0)
    return [site.frame for site in sites], ending

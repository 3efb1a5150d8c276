"""The files that a process has mapped."""

import os
from collections import namedtuple

from fleetprof.agent import files

Mapped = namedtuple("Mapped", "start end path inode is_code")
_DELETED = " (deleted)"
_NO_FILE = ("/dev/", "/memfd:", "/SYSV", "/anon_hugepage", "/[aio]")
_DOMINANT_SHARE = 0.75


def undeleted(path: str) -> str:
    return path[: -len(_DELETED)] if path.endswith(_DELETED) else path


def mapped_by(pid: int) -> list[Mapped]:
    """In order of address. A binary's zeroed data, which follows it unnamed, counts as its own."""
    found: list[Mapped] = []
    has_code: set[str] = set()
    is_extensible = False
    for line in os.fsdecode(files.peek(f"/proc/{pid}/maps")).split("\n")[:-1]:
        is_file = "/" in line
        if is_file or is_extensible:
            span, rights, _, _, inode, path = [*line.split(None, 5), ""][:6]
            start, end = (int(number, 16) for number in span.split("-"))
            is_file = path.startswith("/") and not path.startswith(_NO_FILE)
            if is_file:
                found.append(Mapped(start, end, undeleted(path), int(inode), "x" in rights))
                has_code.update([path] if "x" in rights else ())
            elif is_extensible and not path and start == found[-1].end:
                found[-1] = found[-1]._replace(end=end)
            is_extensible = is_file and "w" in rights and path in has_code
    return found


def place_of(address: int, mapped: list[Mapped]) -> str | None:
    """As `libc.so.6+0x1d2c60`, which is the same wherever the file was loaded."""
    path = next((one.path for one in mapped if one.start <= address < one.end), None)
    if path is None:
        return None
    base = next(one.start for one in mapped if one.path == path)
    return f"{os.path.basename(path)}+{address - base:#x}"


def faulting_file(pid: int) -> str | None:
    """/proc gives no fault's address. So a file is named only if little else could be read in."""
    swapped = files.peek(f"/proc/{pid}/status").partition(b"VmSwap:")[2].split()[:1]
    mapped = mapped_by(pid) if swapped in ([], [b"0"]) else []
    sizes: dict[str, int] = {}
    for one in mapped:
        sizes[one.path] = sizes.get(one.path, 0) + one.end - one.start
    code, least = {one.path for one in mapped if one.is_code}, sum(sizes.values()) * _DOMINANT_SHARE
    return next((path for path in sizes if sizes[path] >= least and path not in code), None)

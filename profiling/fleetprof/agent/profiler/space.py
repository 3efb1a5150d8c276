"""The code that a process has mapped: from an address to its site."""

import os
from bisect import bisect_left, bisect_right
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.programs import as_run
from fleetprof.agent.profiler.binaries import VDSO, Binaries, Binary
from fleetprof.agent.stacks.table import frame_of
from fleetprof.agent.stacks.walk import Code, Site

_DELETED = " (deleted)"
# What runs there was made at run time, though some of it has an inode.
_NO_FILE = ("//anon", "/memfd:", "/dev/zero", "/anon_hugepage", "/SYSV")


class Mapping:
    __slots__ = ("binary", "end", "name", "shift", "start")

    def __init__(self, start: int, end: int, shift: int, binary: Binary | None, name: str) -> None:
        """An address plus `shift` is its place in the file. JIT code has none, but a map's name."""
        self.start, self.end, self.shift, self.binary, self.name = start, end, shift, binary, name

    def is_same(self, other: "Mapping") -> bool:
        mine = self.start, self.end, self.shift, self.binary
        return mine == (other.start, other.end, other.shift, other.binary)


class Space(Code):
    """After a fork both processes have the same one, until either maps something."""

    def __init__(self, binaries: Binaries, shunned: tuple[str, ...] = ()) -> None:
        """No file in the folders that are `shunned` is touched."""
        super().__init__()
        self._binaries, self._shunned = binaries, shunned
        self._starts: list[int] = []
        self.mappings: list[Mapping] = []
        self.is_shared = False
        self.program = ""  # its whole name, of which a thread's keeps 15 bytes
        self.command = ""  # the name by which its program was run, until that has been mapped

    def own(self) -> "Space":
        if not self.is_shared:
            return self
        copy = Space(self._binaries, self._shunned)
        copy._starts, copy.mappings = self._starts[:], self.mappings[:]
        copy.program = self.program
        return copy

    def site(self, address: int) -> Site | None:
        site, place = self.sites.get(address), bisect_right(self._starts, address) - 1
        if site or place < 0 or address >= self.mappings[place].end:
            return site
        mapping = self.mappings[place]
        if mapping.binary:
            site = mapping.binary.site(mapping.name, address + mapping.shift)
        else:  # named as slices are merged, since a JVM tells of its code only after it has run
            site = Site(None)
            is_jit = mapping.name.startswith("/")
            site.frame = frame_of("" if is_jit else f"[{mapping.name}]", mapping.name)
            site.address = address if is_jit else None
            self._binaries.jit_maps.saw(mapping.name, address)
        self.sites[address] = site
        return site

    def function_start(self, address: int) -> int | None:
        """Of the function that holds an address which has a site."""
        mapping = self.mappings[bisect_right(self._starts, address) - 1]
        depth = (
            mapping.binary.depth_in_function(address + mapping.shift) if mapping.binary else None
        )
        return None if depth is None else address - depth

    def read(self, pid: int) -> None:
        """What a process had mapped before we came. Raises OSError."""
        program, process = "", procfs.look_up(pid)
        with suppress(OSError):
            program = os.readlink(f"/proc/{pid}/exe")
        for line in os.fsdecode(files.read_bytes(f"/proc/{pid}/maps")).split("\n")[:-1]:
            span, rights, offset, device, inode, path = [*line.split(None, 5), ""][:6]
            if "x" in rights:
                start, end, major, minor = (int(n, 16) for n in span.split("-") + device.split(":"))
                self.command = process.name if process and path == program else ""
                file = major | minor << 32, int(inode)
                self.map((pid,), (start, end, int(offset, 16)), file, path, None)

    def map(
        self,
        pids: tuple[int, ...],
        span: tuple[int, int, int],
        file: tuple[int, int],
        path: str,
        at: float | None,
    ) -> None:
        """`span` is its start, end and offset. `pids` are the process, and then its ancestors."""
        (start, end, offset), pid = span, pids[0]
        name = path[: -len(_DELETED)] if path.endswith(_DELETED) else path
        binary = None
        if name == VDSO:
            binary = self._binaries.vdso() if start >> 32 else None
        elif name.startswith("/") and not name.startswith(_NO_FILE):
            live = [f"/proc/{pid}/map_files/{start:x}-{end:x}", f"/proc/{pid}/exe"]
            roots = [*(f"/proc/{one}/root" for one in pids), ""]
            if name.startswith(self._shunned):
                live, roots = [], []
            elif self._shunned and not self.command:  # a library, whose program may be shunned
                del live[1:]
            binary = self._binaries.pin(name, file, live, roots, at)
            if self.command:
                name = as_run(name, file[1], self.command, pid, roots, self._shunned)
                self.program, self.command = os.path.basename(name), ""
        if not binary and name not in (VDSO, "[vsyscall]"):
            name = self._binaries.jit_maps.note(*pids)
        self._add(Mapping(start, end, offset - start, binary, name))

    def _add(self, new: Mapping) -> None:
        """The kernel tells of no unmapping, so a new mapping displaces what was there."""
        if new.end <= new.start:
            return
        first, after = bisect_right(self._starts, new.start), bisect_left(self._starts, new.end)
        if first and self.mappings[first - 1].end > new.start:
            first -= 1
        old, pieces = self.mappings[first:after], [new]
        if old and new.binary and old[0].is_same(new):  # each clock tells of it
            return
        if old and old[0].start < new.start:
            pieces.insert(
                0, Mapping(old[0].start, new.start, old[0].shift, old[0].binary, old[0].name)
            )
        if old and old[-1].end > new.end:
            pieces.append(
                Mapping(new.end, old[-1].end, old[-1].shift, old[-1].binary, old[-1].name)
            )
        self.mappings[first:after], self._starts[first:after] = pieces, [p.start for p in pieces]
        if any(one.binary or new.binary for one in old):
            self.sites.clear()

"""Folding the text of `perf script` into slices, while `perf record` still feeds it."""

import os
import re
import select
import time
from contextlib import suppress
from functools import partial

from fleetprof.agent import files
from fleetprof.agent.stacks import slices
from fleetprof.agent.stacks.fold import CHUNK_BYTES, Folder
from fleetprof.agent.stacks.frames import is_jit_map, names_in
from fleetprof.agent.stacks.jit_maps import JitMaps
from fleetprof.agent.stacks.slices import Slice
from fleetprof.agent.stacks.table import frame_of
from fleetprof.agent.unwind.elf import UNREADABLE, Elf

_MAPPING = re.compile(rb" *PERF_RECORD_MMAP2 (\d+)/\d+: \[.* (\d+) \d+\]: ..x. (/[^/].*)")
_MOST_FILES = 10_000


class _Files:
    """perf reads a binary by its path, when a sample first needs it. It may be another by then."""

    def __init__(self) -> None:
        self._mapped: dict[str, tuple[int, int]] = {}  # the last pid and inode of each path
        self.jit_maps = JitMaps()
        self._checked: dict[tuple[str, int], tuple[bool, str | None]] = {}

    def note(self, line: bytes) -> None:
        found = _MAPPING.match(line)
        if len(self._mapped) + len(self._checked) > _MOST_FILES:
            self._mapped, self._checked = {}, {}
        if found:
            self._mapped[found.group(3).decode("utf-8", "replace")] = (
                int(found.group(1)),
                int(found.group(2)),
            )

    def check(self, path: str) -> tuple[bool, str | None]:
        """Whether perf's names are of the file that ran, and its build id."""
        pid, inode = self._mapped.get(path, (0, 0))
        if (path, inode) not in self._checked:
            root = f"/proc/{pid}/root"
            place = root + path if os.path.isdir(root) else path
            is_same, build_id = True, None
            with suppress(*UNREADABLE):
                is_same = not inode or files.has_inode(os.stat(place), inode)
                if is_same and os.path.isfile(place):
                    with open(place, "rb") as file:
                        build_id = Elf(partial(_read, file.fileno())).build_id()
            self._checked[path, inode] = is_same, build_id
        return self._checked[path, inode]


def _read(fd: int, offset: int, size: int) -> bytes:
    return os.pread(fd, size, offset)


class _SliceFolder(Folder):
    def __init__(self, known: _Files, rest: bytes) -> None:
        self.slice, self._files = Slice(), known
        self.replaced: dict[str, str] = {}
        self.jit_maps: set[str] = set()
        super().__init__(self.slice, rest)

    def on_sideband(self, what: bytes) -> None:
        self._files.note(what)

    def ids_of(self, names: list[str], binary: str, kernel: bool, address: bytes) -> bytes:
        if is_jit_map(binary):  # perf reads a map once, and so before most of it is written
            self.jit_maps.add(
                self._files.jit_maps.note(int(binary[len("/tmp/perf-") : -len(".map")]))
            )
            return self.slice.id_of(frame_of("", binary, address=int(address, 16)))
        is_same, build_id = self._files.check(binary) if binary[:1] == "/" else (True, None)
        if not is_same:
            names, self.replaced[binary] = names_in("", binary), "gone"
        frames = (frame_of(name, binary, kernel, build_id=build_id) for name in names[::-1])
        return b"".join(map(self.slice.id_of, frames))


def fold_to_slices(source: int, folder: str) -> None:
    known, rest, is_over = _Files(), b"", False
    maps: set[str] = set()
    while not is_over:
        due, reader = time.monotonic() + slices.SECONDS, _SliceFolder(known, rest)
        while not is_over and time.monotonic() < due:
            if select.select([source], [], [], max(0, due - time.monotonic()))[0]:
                chunk = os.read(source, CHUNK_BYTES)
                reader.feed(chunk)
                is_over = not chunk
                # perf script writes a page at a time, and each would wake us.
                time.sleep(0.02 if 0 < len(chunk) < 1 << 14 else 0)
        rest = b"" if is_over else reader.take_rest()
        facts, maps = reader.finish(), maps | reader.jit_maps
        places = known.jit_maps.places(maps, folder)
        reader.slice.facts = dict(facts, unnamed_files=reader.replaced, jit_maps=places)
        reader.slice.write(folder)
        maps = {name for name in maps if os.path.exists("/proc/" + re.sub(r"\D", "", name))}
        known.jit_maps.keep_only(maps)

"""The files that perf says were mapped: whether they are still there, and their addresses."""

import os
import re
from contextlib import suppress
from functools import partial

from fleetprof.agent import files, roots
from fleetprof.agent.unwind.elf import UNREADABLE, Elf

_MAPPING = re.compile(
    rb" *PERF_RECORD_MMAP2 (\d+)/\d+: \[(?:0x)?([\da-f]+)\((?:0x)?([\da-f]+)\) @ (?:0x)?([\da-f]+) "
    rb".* (\d+) \d+\]: ..x. (/[^/].*)"
)
_MOST_FILES, _MOST_PLACES = 10_000, 256


class MappedFile:
    """perf reads a binary by its path, when a sample first needs it. It may be another by then."""

    def __init__(self, inode: int) -> None:
        self.inode, self.pid = inode, 0
        self.places: dict[tuple[int, int, int], None] = {}  # each start, size and offset
        self.is_read, self.is_same = False, True
        self.build_id: str | None = None
        self.elf: Elf | None = None  # closed, but it has its segments

    def read(self, path: str) -> None:
        self.is_read, root = True, f"/proc/{self.pid}/root"
        root = root if os.path.isdir(root) else ""
        with suppress(*UNREADABLE):
            self.is_same = not self.inode or files.has_inode(roots.status(root, path), self.inode)
            if self.is_same:
                with open(roots.open_plain(root, path), "rb") as file:
                    self.elf = Elf(partial(_read, file.fileno()))
                    self.build_id, self.elf.sections = self.elf.build_id(), []


class MappedFiles:
    def __init__(self) -> None:
        self._files: dict[str, MappedFile] = {}  # the last at each path
        self._prints_offsets: bool | None = None

    def note(self, line: bytes) -> None:
        found = _MAPPING.match(line)
        if len(self._files) > _MOST_FILES:
            self._files = {}
        if found:
            pid, inode = int(found.group(1)), int(found.group(5))
            start, size, offset = (int(number, 16) for number in found.group(2, 3, 4))
            path = found.group(6).decode("utf-8", "replace")
            if path not in self._files or self._files[path].inode != inode:
                self._files[path] = MappedFile(inode)
            file = self._files[path]
            file.pid, file.places[start, size, offset] = pid, None
            if len(file.places) > _MOST_PLACES:
                del file.places[next(iter(file.places))]

    def at(self, path: str) -> MappedFile:
        file = self._files.setdefault(path, MappedFile(0))
        if not file.is_read:
            file.read(path)
        return file

    def address(self, file: MappedFile, printed: int) -> int | None:
        """Some versions of perf print a place in the file, and others one in the process."""
        is_offset = any(0 <= printed - offset < size for _, size, offset in file.places)
        if not (is_offset and self._prints_offsets):
            places = file.places
            offsets = {printed - at + skip for at, size, skip in places if 0 <= printed - at < size}
            if is_offset != bool(offsets):
                self._prints_offsets = is_offset
            if offsets and self._prints_offsets is False and len(offsets) == 1:
                printed = offsets.pop()
            elif offsets or not is_offset:
                return None
        with suppress(ValueError):
            return file.elf.address_of(printed) if file.elf and file.build_id else None
        return None


def _read(fd: int, offset: int, size: int) -> bytes:
    return os.pread(fd, size, offset)

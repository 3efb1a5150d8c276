"""Telling debug files by their build ids, and finding them below folders."""

import contextlib
import os
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, NamedTuple

from fleetprof.agent.unwind.elf import UNREADABLE, Elf


class Contents(NamedTuple):
    build_id: str | None
    has_lines: bool
    has_symbols: bool
    supplement: str | None  # the build id of the file into which dwz moved what it shares


def elf_of(file: BinaryIO) -> Elf:
    return Elf(lambda offset, size: os.pread(file.fileno(), size, offset))


def contents_of(file: BinaryIO) -> Contents | None:
    """None if it is no ELF file."""
    try:
        elf = elf_of(file)
        link = elf.section(b".gnu_debugaltlink")  # a path, NUL, and a build id
        shared = elf.read(link.offset, min(link.size, 8192)).partition(b"\0")[2] if link else b""
        has_lines = any(map(elf.section, (b".debug_line", b".zdebug_line")))
        return Contents(
            elf.build_id(), has_lines, bool(elf.section(b".symtab")), shared.hex() or None
        )
    except UNREADABLE:
        return None


class Folder:
    """A folder at any depth, or one file. Names say nothing, but for a short cut."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def files(self, build_id: str) -> Iterator[tuple[Path, Contents]]:
        """Those with this build id. All are read only once the usual places have been tried."""
        usual = f".build-id/{build_id[:2]}/{build_id[2:]}.debug"
        for path in (self.path / usual, self.path / "usr/lib/debug" / usual):
            if (contents := _contents_at(path)) and contents.build_id == build_id:
                yield path, contents
        yield from self._index.get(build_id, ())

    @cached_property
    def _index(self) -> dict[str | None, list[tuple[Path, Contents]]]:
        found = defaultdict(list)
        for path in (self.path, *self._below()):
            if contents := _contents_at(path):
                found[contents.build_id].append((path, contents))
        return found

    def _below(self) -> Iterator[Path]:
        """Links to folders are followed, as Bazel and Nix make them, but each only once."""
        seen = set()
        for top, folders, names in os.walk(self.path, followlinks=True):
            if (real := os.path.realpath(top)) in seen:
                folders.clear()
            else:
                seen.add(real)
                folders.sort()
                yield from (Path(top, name) for name in sorted(names))


def _contents_at(path: Path) -> Contents | None:
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return contents_of(file)
    return None

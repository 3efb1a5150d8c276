"""A profile while it is recorded: a folder with a file for each few seconds of it.

A slice is whole or absent, and needs no other, so whoever writes them may die at any time.
"""

import json
import os
import time
from array import array
from binascii import crc32
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.stacks.owners import STACK_BITS, STACK_MASK, Owners
from fleetprof.agent.stacks.table import SAMPLE_BITS, SAMPLE_MASK, Stacks, frame_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from fleetprof.agent.stacks.owners import Owner


SECONDS = 3.0
MERGED = ".merged"  # ends the name of one that stands for all up to its own number
_PART = ".part"


class Slice(Stacks):
    """Its rows keep their own times, since the edges of windows are not yet known.

    A frame with no function is JIT code, to be named later. Its address is its process's.
    """

    def __init__(self) -> None:
        super().__init__()
        self.time, self.stack, self.owner = array("d"), array("I"), array("I")
        self.samples, self.weight = array("I"), array("Q")
        self.facts: dict[str, Any] = {}

    def span(self, time: float) -> tuple[float, float]:
        return time, time

    def add(self, first: float, tallies: dict[int, int]) -> None:
        for key, tally in tallies.items():
            self.time.append(first)
            self.stack.append(key & STACK_MASK)
            self.owner.append(key >> STACK_BITS)
            self.samples.append(tally & SAMPLE_MASK)
            self.weight.append(tally >> SAMPLE_BITS)

    def replace_owners(self, new: "list[Owner]") -> None:
        keys = self.owners.become(new)
        self.owner = array("I", [keys[owner] >> STACK_BITS for owner in self.owner])

    def write(self, folder: str, name: str = "") -> None:
        binaries: dict[tuple[str, bool, str | None], int] = {}
        distinct, sites = self.without_addresses()
        frames = [
            (function, binaries.setdefault((binary, kernel, build_id), len(binaries)), *rest)
            for function, binary, kernel, file, line, build_id, offset, inlined in distinct
            for rest in [(offset, file, line, inlined) if file or inlined else (offset,)]
        ]
        sizes = array("I", map(len, self.stacks))
        columns = sizes, self.time, self.stack, self.samples, self.weight, self.owner
        lengths = [len(column) for column in columns]
        header = self.facts, list(binaries), frames, sites, list(self.owners), lengths
        text = json.dumps(header, separators=(",", ":")).encode()
        data = b"".join([text, b"\n", *(column.tobytes() for column in columns), *self.stacks])
        path = f"{folder}/{name or format(int(time.monotonic() * 1e6), '020')}"
        try:
            with open(files.appender(path + _PART), "wb") as file:
                file.truncate(0)
                file.write(crc32(data).to_bytes(4, "little") + data)
                if name:  # it is about to replace others
                    file.flush()
                    os.fsync(file.fileno())
            os.replace(path + _PART, path)
        except OSError:
            files.remove(path + _PART)
            raise

    @classmethod
    def read(cls, path: str) -> "Slice | None":
        """None if it is damaged, as the last may be when the host loses power."""
        data, found = files.peek(path), cls()
        if len(data) <= 4 or crc32(memoryview(data)[4:]).to_bytes(4, "little") != data[:4]:
            return None
        at = data.index(b"\n", 4) + 1
        found.facts, binaries, frames, sites, owners, lengths = json.loads(data[4:at])
        found.owners = Owners(map(tuple, owners))
        for number, address in sites:
            function, of_binary, offset, *place = frames[number]
            binary, kernel, build_id = binaries[of_binary]
            file, line, inlined = place or (None, None, False)
            found.frames.append(
                frame_of(function, binary, kernel, file, line, build_id, offset, inlined, address)
            )
        sizes = array("I")
        columns: list[array[Any]] = [sizes, found.time, found.stack, found.samples, found.weight]
        for column, length in zip([*columns, found.owner], lengths):
            column.frombytes(data[at : at + length * column.itemsize])
            at += length * column.itemsize
        for size in sizes:
            found.stacks[data[at : at + size]] = 0
            at += size
        return found


def current(folder: str) -> list[str]:
    """The paths of those that count, in order of time."""
    names = [
        name for name in files.names_in(folder) if name[0].isdigit() and not name.endswith(_PART)
    ]
    first = max((n for n, name in enumerate(names) if name.endswith(MERGED)), default=0)
    return [f"{folder}/{name}" for name in names[first:]]


def drop_superseded(folder: str) -> None:
    paths = current(folder)
    for name in files.names_in(folder):
        with suppress(OSError):
            if paths and f"{folder}/{name}" < paths[0]:
                os.unlink(f"{folder}/{name}")

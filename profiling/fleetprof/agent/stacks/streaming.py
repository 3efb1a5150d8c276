"""Folding the text of `perf script` into slices, while `perf record` still feeds it."""

import os
import re
import select
import time
from array import array

from fleetprof.agent.jit.runtime import Reader
from fleetprof.agent.stacks import slices
from fleetprof.agent.stacks.fold import CHUNK_BYTES, Folder
from fleetprof.agent.stacks.frames import is_jit_map, names_in
from fleetprof.agent.stacks.host_tasks import HostTasks
from fleetprof.agent.stacks.jit_stream import JitStream
from fleetprof.agent.stacks.mapped import MappedFiles
from fleetprof.agent.stacks.perf_tasks import PerfTasks
from fleetprof.agent.stacks.slices import Slice
from fleetprof.agent.stacks.table import ID_BYTES, at_address, frame_of, packed

_INLINED = re.compile(rb"\t *([0-9a-f]+) .* \(inlined\)\n")


class _SliceFolder(Folder):
    keeps_addresses = True

    def __init__(self, mapped: MappedFiles, jit: JitStream, tasks: PerfTasks, rest: bytes) -> None:
        self.slice, self._mapped, self._jit = Slice(), mapped, jit
        self.replaced: dict[str, str] = {}
        self._expanded: set[bytes] = set()  # addresses whose inlined calls perf has printed
        super().__init__(self.slice, rest, tasks)

    def feed(self, chunk: bytes) -> None:
        text = self._rest + chunk
        self._expanded.update(_INLINED.findall(text) if b"(inlined)" in text else ())
        super().feed(chunk)

    def on_sideband(self, what: bytes) -> None:
        self._mapped.note(what)
        self._jit.on_sideband(what)

    def ids_of(self, names: list[str], binary: str, kernel: bool, address: bytes) -> bytes:
        if is_jit_map(binary):  # perf reads a map once, and so before most of it is written
            self._jit.saw(binary, int(address, 16))
            return self.slice.id_of(frame_of("", binary, address=int(address, 16)))
        if kernel or binary[:1] != "/":
            return super().ids_of(names, binary, kernel, address)
        file, at = self._mapped.at(binary), None
        if not file.is_same:
            names, self.replaced[binary] = names_in("", binary), "gone"
        elif address not in self._expanded:
            at = self._mapped.address(file, int(address, 16))
        frames = (
            frame_of(name, binary, build_id=file.build_id, address=at) for name in names[::-1]
        )
        return b"".join(map(self.slice.id_of, frames))

    def step_back_to_calls(self) -> None:
        """A return address may belong to the next line, or to another inlined function."""
        part, frames = self.slice, self.slice.frames[:]
        calls = [
            part.id_of(at_address(one, one[-1] - 1)) if one[5] and one[-1] else packed(number)
            for number, one in enumerate(frames)
        ]
        stacks, part.stacks = part.stacks, {}
        for stack, number in stacks.items():
            ids = array("I", stack)
            leaf = len(ids) - 1
            while leaf > 1 and frames[ids[leaf]][2]:  # the kernel's
                leaf -= 1
            callers = b"".join(map(calls.__getitem__, ids[1:leaf]))
            part.stacks[stack[:ID_BYTES] + callers + stack[leaf * ID_BYTES :]] = number


def fold_to_slices(source: int, recording: Reader) -> None:
    mapped, jit, rest, is_over = MappedFiles(), JitStream(recording), b"", False
    tasks = PerfTasks() if recording.is_of_app else HostTasks()
    while not is_over:
        due, reader = time.monotonic() + slices.SECONDS, _SliceFolder(mapped, jit, tasks, rest)
        while not is_over and time.monotonic() < due:
            if select.select([source], [], [], jit.look(max(0, due - time.monotonic())))[0]:
                chunk = os.read(source, CHUNK_BYTES)
                reader.feed(chunk)
                is_over = not chunk
                # perf script writes a page at a time, and each would wake us.
                time.sleep(0.02 if 0 < len(chunk) < 1 << 14 else 0)
        rest = b"" if is_over else reader.take_rest()
        facts, news = reader.finish(), jit.news(is_over)
        reader.slice.facts = dict(facts, unnamed_files=reader.replaced, jit_maps=news)
        reader.step_back_to_calls()
        reader.slice.write(recording.folder)

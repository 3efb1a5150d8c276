"""Unwinding and naming for all recordings. It is loaded with the first blocked thread."""

import time
from collections.abc import Iterable
from contextlib import suppress

from fleetprof.agent.jit.code_cache import UNKNOWN_LAYOUT, CodeCache
from fleetprof.agent.jit.home import Home
from fleetprof.agent.jit.map_file import jit_symbols
from fleetprof.agent.processes import procfs
from fleetprof.agent.profiler.binaries import Binaries
from fleetprof.agent.stacks import questions
from fleetprof.agent.stacks.frames import is_jit_map
from fleetprof.agent.stacks.jit_frames import frames_of_symbol
from fleetprof.agent.stacks.table import INCOMPLETE, at_address, frame_of
from fleetprof.agent.stacks.walk import Site
from fleetprof.agent.waits.python_stacks import without_interpreter
from fleetprof.agent.waits.stacks import Stacks

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.stacks.table import Frame

    # Its sites from the leaf up, and whether they reach the thread's first function.
    Path = tuple[tuple[Site, ...], bool]

_LOADING_SECONDS = 0.005


class Naming:
    def __init__(self) -> None:
        self._binaries = Binaries()
        self._jvms: dict[tuple[int, int | None], CodeCache | None] = {}  # by pid and start

    def stacks_of(self, pid: int) -> Stacks:
        return Stacks(pid, self._binaries)

    def is_ready(self) -> bool:
        """Whether every site has its frame."""
        return not self._binaries.loading

    def load(self, is_all: bool = False) -> float:
        """Read symbols for a moment. Returns the CPU time that it took."""
        began = time.process_time()
        self._binaries.work(float("inf") if is_all else _LOADING_SECONDS)
        return time.process_time() - began

    def frames(self, paths: "list[tuple[int, Path]]") -> "list[list[Frame]]":
        """Each from the root. A path comes with the pid of a process that had it."""
        made: dict[int, set[int]] = {}
        for pid, (sites, _) in paths:
            for site in (one for one in sites if not one.frame[0]):
                made.setdefault(pid, set()).add(site.address or 0)
        symbols = {pid: self._jit_symbols(pid, wanted) for pid, wanted in made.items()}
        found = []
        for pid, (sites, is_whole) in paths:
            frames = [] if is_whole else [frame_of(INCOMPLETE)]
            for site in reversed(sites):
                if site.frame[0]:
                    frames += (at_address(site.frame, site.address), *site.inlined)
                elif site.address in symbols[pid]:
                    frames += frames_of_symbol(symbols[pid][site.address], site.frame[1])
                else:  # by its address, it may yet be named
                    frames.append(at_address(frames_of_symbol("", site.frame[1])[0], site.address))
            found.append(without_interpreter(frames))
        return found

    def _jit_symbols(self, pid: int, addresses: set[int]) -> dict[int, str]:
        home = Home(pid)  # it holds open the folder that its map's path goes through
        if (pid, home.start) not in self._jvms:
            self._jvms[pid, home.start] = None
            with suppress(*UNKNOWN_LAYOUT):
                self._jvms[pid, home.start] = CodeCache(pid)
        jvm = self._jvms[pid, home.start]
        blobs = {address: jvm.blob_at(address) for address in addresses} if jvm else {}
        found = {address: blob.name for address, blob in blobs.items() if blob}
        return {**jit_symbols(home.map, addresses - found.keys()), **found}

    def ask_profiles(self, path: str, frames: "list[Frame]") -> None:
        """For the names of the JIT code among these that no map had."""
        now = time.monotonic() - procfs.clock_lead()
        unnamed = [(one[1], one[-1], now) for one in frames if one[-1] and is_jit_map(one[1])]
        if unnamed:
            questions.ask(path, unnamed)

    def tidy(self, in_use: Iterable[Stacks]) -> None:
        """Let go of the files that none of these has mapped."""
        everyone = list(in_use)
        mapped = {m.binary for one in everyone for m in one.space.mappings if m.binary}
        self._binaries.jit_maps.close()
        for pid, start in list(self._jvms):
            process = procfs.look_up(pid)
            if not process or process.start != start:
                jvm = self._jvms.pop((pid, start))
                if jvm:
                    jvm.close()
        if self._binaries.tidy(mapped, sum(len(one.space.sites) for one in everyone)):
            for one in everyone:
                one.read_maps()

"""The Python functions of a blocked thread. Only their names, files and lines are kept."""

import os
import re
import struct
import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from fleetprof.agent import files
from fleetprof.agent.context.mounts import remote_folders
from fleetprof.agent.profiler.binaries import Binary
from fleetprof.agent.profiler.space import Mapping
from fleetprof.agent.stacks.python_frames import names_of, python_frame
from fleetprof.agent.stacks.table import INCOMPLETE, frame_of
from fleetprof.agent.stacks.walk import Site
from fleetprof.agent.unwind.elf import PT_LOAD, UNREADABLE, X86_64, Elf, Segment
from fleetprof.agent.waits.python_objects import VERSIONS, Objects
from fleetprof.agent.waits.threads import Thread
from fleetprof.protocol import PREFIX

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.stacks.table import Frame
    from fleetprof.agent.waits.naming import Path
    from fleetprof.agent.waits.python_objects import Place

# Debug and free-threaded builds have a letter after the version, and other layouts.
_INTERPRETER = re.compile(r".*/(?:lib)?python3\.(\d+)(?:\.so[.\d]*)?$")
_WORK = re.compile(rf".*/{PREFIX}[^/]+/work/")
_DEEPEST, _MOST_KNOWN, _LARGEST_TABLE = 256, 4096, 4 << 20
_SOONEST_RETRY, _LATEST_RETRY = 0.01, 10.0
_TRAMPOLINE = "__init__"  # the file of a frame that 3.13 puts above a constructor's


class PythonStacks:
    """Those of one process."""

    def __init__(self, pid: int, objects: Objects) -> None:
        self._pid, self._objects = pid, objects
        self._states: dict[int, tuple[int, int]] = {}
        self._inner_ids: dict[int, int] = {}
        self._retries: dict[int, tuple[float, float]] = {}  # when, and after what pause
        self._sites: dict[Place, Site] = {}

    def of(self, thread: Thread, call: bytes) -> tuple[Site, ...]:
        """From the leaf up; none unless it was in that system call all the while.

        Its schedstat counts the times that it got a core, and only it changes its own frames.
        """
        retry, pause = self._retries.get(thread.tid, (0.0, _SOONEST_RETRY))
        if retry and time.monotonic() < retry:
            return ()
        for known in (self._inner_ids, self._retries, self._sites):
            if len(known) > _MOST_KNOWN:
                known.clear()
        tid, sites = self._inner_id(thread.tid), None
        if retry or tid not in self._states:
            with suppress(*UNREADABLE):
                self._states = self._objects.thread_states()
        counts, known_places = thread.schedstat.peek(), len(self._sites)
        if thread.syscall.peek() != call:
            return ()
        with suppress(KeyError, *UNREADABLE):
            sites = self._walk(tid)
        if thread.schedstat.peek() != counts:
            while len(self._sites) > known_places:  # they may have been read from freed objects
                self._sites.popitem()
            return ()
        if sites:
            self._retries.pop(thread.tid, None)
        else:  # it may never run Python
            self._retries[thread.tid] = time.monotonic() + pause, min(_LATEST_RETRY, 2 * pause)
        return sites or ()

    def _inner_id(self, tid: int) -> int:
        if tid not in self._inner_ids:
            status = files.peek(f"/proc/{self._pid}/task/{tid}/status")
            ids = status.partition(b"\nNSpid:")[2].partition(b"\n")[0].split()
            self._inner_ids[tid] = int(ids[-1]) if ids else tid
        return self._inner_ids[tid]

    def _walk(self, tid: int) -> tuple[Site, ...]:
        places = list(islice(self._objects.places(*self._states[tid], tid), _DEEPEST + 1))
        known = self._sites.get
        found = [known(one) or self._site_at(one) for one in places[:_DEEPEST] if one]
        return tuple(filter(None, found + [_GAP] * (len(places) > _DEEPEST)))

    def _site_at(self, place: "Place") -> Site | None:
        function, path, line = self._objects.describe(place)
        if path == _TRAMPOLINE:
            return None
        site = _named(function, path, line)
        # Code that is made at run time may be freed, and its like be put at the same addresses.
        if not path.startswith("<") or path.startswith("<frozen "):
            self._sites[place] = site
        return site


def python_in(
    pid: int, mappings: list[Mapping], read: Callable[[int, int], bytes]
) -> PythonStacks | None:
    for mapping in mappings:
        binary = mapping.binary
        match = binary and "python3" in binary.path and _INTERPRETER.match(binary.path)
        if binary and match and int(match[1]) in VERSIONS:
            runtime, segments = _runtime_in(binary)
            for one in segments:
                start = one.offset - mapping.shift
                if mapping.start < start + one.size and start < mapping.end:
                    objects = Objects(read, int(match[1]), runtime + start - one.address)
                    return PythonStacks(pid, objects)
    return None


def with_callers(native: "Path", python: tuple[Site, ...]) -> "Path":
    """Which native frames Python's stand for is told by their names: see `without_interpreter`."""
    if not python:
        return native
    return (*native[0], *([] if native[1] else [_GAP]), _SEAM, *python), True


def without_interpreter(frames: "list[Frame]") -> "list[Frame]":
    """From the root: Python's frames, and then what the innermost of them has called."""
    if _SEAM.frame not in frames:
        return frames
    seam = frames.index(_SEAM.frame)
    native = frames[seam + 1 :]
    loops = [n + 1 for n, one in enumerate(native) if one[0].startswith("_PyEval_EvalFrame")]
    # In a stripped interpreter, the loop's rarely used parts have no name.
    own = [n for n, one in enumerate(native) if os.path.basename(one[1]).startswith(_BINARIES)]
    return frames[:seam] + native[(loops or own or [0])[-1] :]


@lru_cache(maxsize=16)
def _runtime_in(binary: Binary) -> tuple[int, list[Segment]]:
    """The address of `_PyRuntime`, which even a stripped one exports, and the segments of code."""
    with suppress(*UNREADABLE):
        elf = Elf(binary.file.read) if binary.file else None
        table = elf and elf.section(b".dynsym")
        if elf and table and elf.machine == X86_64:
            symbols, names = (
                elf.read(one.offset, min(one.size, _LARGEST_TABLE))
                for one in (table, elf.sections[table.link])
            )
            for name, section, address in struct.iter_unpack("<I2xHQ8x", symbols):
                if section and names.startswith(b"_PyRuntime\0", name):
                    return address, [s for s in elf.segments if s.kind == PT_LOAD and s.flags & 1]
    return 0, []


@lru_cache(maxsize=_MOST_KNOWN)
def _named(function: str, path: str, line: int | None) -> Site:
    return _site(python_frame(function, _names_of(path), line))


@lru_cache(maxsize=_MOST_KNOWN)
def _names_of(path: str) -> tuple[str, str]:
    work = _WORK.match(path)
    may_look = not os.path.abspath(path).startswith(remote_folders(os.getpid()))
    return names_of(path, work[0] if work else "\0", may_look)


def _site(frame: "Frame") -> Site:
    site = Site(None)
    site.frame = frame
    return site


_BINARIES = ("python", "libpython")
_GAP, _SEAM = _site(frame_of(INCOMPLETE)), _site(frame_of("[python]"))

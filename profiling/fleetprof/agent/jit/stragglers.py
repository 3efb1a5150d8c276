"""The maps of an app's processes that go on, or start, once its recording no longer sees them."""

import os
from collections.abc import Container
from contextlib import suppress

from fleetprof.agent import loop
from fleetprof.agent.jit.home import Home
from fleetprof.agent.jit.runtime import Reader, Runtime
from fleetprof.agent.processes.children import Children

_IN_CREATE = 0x100
_CENSUS_SECONDS = 1.0


class Stragglers:
    """Each is claimed as it makes its map, or before it is signalled, as it may be just about to.

    A claim is noted with the recording's slices, whose last merge removes what is left by then.
    """

    def __init__(self, children: Children, events: loop.Loop, family: int, reader: Reader) -> None:
        self._children, self._loop, self._family, self._reader = children, events, family, reader
        self._claimed: dict[tuple[int, int], Runtime] = {}
        self._fd = _watch_creations("/tmp")
        if self._fd is not None:
            events.watch(self._fd, self._on_creation)
        children.before_signals.append(self._claim)

    def _on_creation(self) -> None:
        with suppress(OSError):
            if b"perf-" in os.read(self._fd or 0, 1 << 16):
                self._claim(())

    def _claim(self, doomed: Container[int]) -> None:
        for one in self._children.census.members(self._family):
            key = one.pid, one.start
            if key not in self._claimed and (one.pid in doomed or _has_map(one.pid)):
                runtime = self._claimed[key] = Runtime((one.pid, one.parent), loop.now)
                runtime.claim_for(self._reader)

    def outlive(self) -> loop.Steps[None]:
        """Only once the recording has read the maps."""
        while True:
            is_over = not self._children.census.living({self._family})
            for key, runtime in list(self._claimed.items()):
                has_ended = not runtime.home.process()
                runtime.tidy()
                if has_ended:
                    del self._claimed[key]
            if is_over:
                break
            yield from loop.sleep(_CENSUS_SECONDS)
        self._children.before_signals.remove(self._claim)
        if self._fd is not None:
            self._loop.forget(self._fd)
            os.close(self._fd)


def _has_map(pid: int) -> bool:
    home = Home(pid)  # it holds open the folder that its path goes through
    return os.path.lexists(home.map[0])


def _watch_creations(folder: str) -> int | None:
    with suppress(OSError, ImportError):
        import ctypes

        libc = ctypes.CDLL(None)
        fd: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if fd >= 0:
            libc.inotify_add_watch(fd, os.fsencode(folder), _IN_CREATE)
            return fd
    return None

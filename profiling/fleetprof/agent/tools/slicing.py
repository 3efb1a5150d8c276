"""Keeping the slices of recordings that go on for long few and small."""

import signal
from collections.abc import Iterable
from functools import partial

from fleetprof.agent import files, loop
from fleetprof.agent.journal import Journal
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.children import Child
from fleetprof.agent.tools.recording import Recording
from fleetprof.agent.tools.runner import Runner
from fleetprof.protocol import SLICES
from fleetprof.protocol.events import Event, SliceWriter

FOLDED_BYTES = 250 << 20  # the most that one profile's files may take
PROFILES_SHARE = 0.5  # of max_bytes; the rest is for output and counts
_LOOK_SECONDS = 5
_MOST_SLICES, _UNMERGED_BYTES = 500, 16 << 20


def writer(child: Child, removes_maps: bool) -> SliceWriter:
    process = procfs.look_up(child.pid)
    return {
        "pid": child.pid,
        "start": process.start if process else None,
        "removes_maps": removes_maps,
    }


def edges_in(events: Iterable[Event]) -> list[float]:
    """Those of windows, on the clock that stamps samples."""
    lead = procfs.clock_lead()
    return [event["at"] - lead for event in events if event["e"] == "mark"]


class Compactor:
    def __init__(self, runner: Runner, journal: Journal, events: loop.Loop, max_bytes: int) -> None:
        self.runner, self._journal, self._loop = runner, journal, events
        self._budget = int(PROFILES_SHARE * max_bytes)
        self._recordings: list[Recording] = []
        self._child: Child | None = None

    def families(self) -> set[int]:
        return {self._child.family} if self._child else set()

    def watch(self, recording: Recording) -> None:
        if not self._recordings:
            self._loop.start(self._run())
        self._recordings.append(recording)

    def close(self) -> loop.Steps[None]:
        """A merge that is cut short has changed nothing."""
        if self._child and not self._child.has_ended():
            self._child.signal(signal.SIGKILL)
            yield from loop.until(self._child.has_ended, 5)

    def _run(self) -> loop.Steps[None]:
        yield from loop.sleep(_LOOK_SECONDS)
        while self._recordings:
            going = [one for one in self._recordings if not one.stopper]
            for recording in going:
                limit = self._budget // len(going)
                stem = self.runner.stem(recording.key)
                if not recording.stopper and _is_due(stem + SLICES, limit):
                    work = partial(_compact, stem, min(FOLDED_BYTES, limit // 2), self._journal)
                    self._child = child = self.runner.fork(work, recording.key)
                    yield from loop.until(child.has_ended)
            yield from loop.sleep(_LOOK_SECONDS)
            self._recordings = [one for one in self._recordings if not one.stopper]


def _is_due(folder: str, limit: int) -> bool:
    """The first may stand for all earlier ones. Each merge reads it again, so they get rarer."""
    first, *later = [files.size(f"{folder}/{name}") for name in files.names_in(folder)] or [0]
    is_large = sum(later) > max(first, _UNMERGED_BYTES) or first + sum(later) > limit
    return len(later) > _MOST_SLICES or (len(later) > 1 and is_large)


def _compact(stem: str, limit: int, journal: Journal) -> None:
    from fleetprof.agent.stacks import merge

    merge.compact(stem, edges_in(journal.events()), limit)

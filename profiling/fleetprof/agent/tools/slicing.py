"""Keeping the slices of a host's recordings few, and within its room for them."""

import signal
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from fleetprof.agent import files, loop
from fleetprof.agent.journal import Journal
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.children import Child
from fleetprof.agent.tools.recording import Recording
from fleetprof.agent.tools.runner import Runner
from fleetprof.protocol import SLICES
from fleetprof.protocol.events import Event, OfRecording, SliceWriter

FOLDED_BYTES = 250 << 20  # the most that one profile's files may take
PROFILES_SHARE = 0.5  # of max_bytes; the rest is for output and counts
_OF_DISK = 8  # a half may be kept free for others, and merging needs room for a second copy
_SMALLEST_WORTH_MERGING = 32 << 10
_LOOK_SECONDS = 3
_MOST_SLICES, _UNMERGED_BYTES = 500, 16 << 20


def writer(child: Child) -> SliceWriter:
    process = procfs.look_up(child.pid)
    return {"pid": child.pid, "start": process.start if process else None}


def edges_in(events: Iterable[Event]) -> list[float]:
    """Those of windows, on the clock that stamps samples."""
    lead = procfs.clock_lead()
    return [event["at"] - lead for event in events if event["e"] == "mark"]


class Compactor:
    def __init__(self, runner: Runner, journal: Journal, events: loop.Loop, max_bytes: int) -> None:
        self.runner, self._journal, self._loop = runner, journal, events
        self._budget = int(PROFILES_SHARE * max_bytes)
        self._recordings: dict[str, Recording] = {}  # those under way, by their files' stems
        self._sizes: dict[str, int] = {}  # of all that there have been
        self._child: Child | None = None
        self._is_closed = False

    def families(self) -> set[int]:
        return {self._child.family} if self._child else set()

    def watch(self, recording: Recording) -> None:
        if not (self._sizes or self._recordings):
            self._loop.start(self._run(recording.key))
        self._recordings[self.runner.stem(recording.key)] = recording

    def close(self) -> loop.Steps[None]:
        """A merge that is cut short has changed nothing."""
        self._is_closed = True
        if self._child and not self._child.has_ended():
            self._child.signal(signal.SIGKILL)
            yield from loop.until(self._child.has_ended, 5)

    def _run(self, key: OfRecording) -> loop.Steps[None]:
        while not (yield from loop.until(lambda: self._is_closed, _LOOK_SECONDS)):
            due = self._weigh()
            used = sum(self._sizes.values())
            budget = min(
                self._budget, (used + files.free_bytes(self.runner.scratch.path)) // _OF_DISK
            )
            cap = max(_cap(list(self._sizes.values()), budget), _SMALLEST_WORTH_MERGING)
            due |= {stem for stem, size in self._sizes.items() if size > cap}
            if due:
                jobs = [(stem, stem not in self._recordings) for stem in due]
                work = partial(_compact, jobs, min(FOLDED_BYTES, cap // 2), self._journal)
                self._child = self.runner.fork(work, key)
                yield from loop.until(self._child.has_ended)
                self._sizes.update((stem, sum(_sizes(stem))) for stem in due)

    def _weigh(self) -> set[str]:
        """Those with too many slices. Each merge reads the first again, so they get rarer."""
        due = set()
        for stem, recording in list(self._recordings.items()):
            if recording.stopper and recording.stopper.done:
                del self._recordings[stem]
            first, *later = _sizes(stem) or [0]
            self._sizes[stem] = first + sum(later)
            if len(later) > _MOST_SLICES or sum(later) > max(first, _UNMERGED_BYTES):
                due.add(stem)
        return due


def _cap(sizes: list[int], budget: int) -> int:
    """The size to which the largest must shrink, for all to fit."""
    for number, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - number) > budget:
            return budget // (len(sizes) - number)
        budget -= size
    return budget + max(sizes, default=0)


def _sizes(stem: str) -> list[int]:
    names = [name for name in files.names_in(stem + SLICES) if name[0].isdigit()]
    return [files.size(f"{stem}{SLICES}/{name}") for name in names]


def _compact(jobs: list[tuple[str, bool]], limit: int, journal: Journal) -> None:
    from fleetprof.agent.stacks import merge

    edges = edges_in(journal.events())
    for stem, is_over in jobs:
        with suppress(OSError):  # with no room, it stays as it is
            merge.compact(stem, edges, limit, is_over)

"""One collector's recording of one workload, whether by a tool or by a sampler."""

import time
from collections.abc import Callable

from fleetprof.agent import loop
from fleetprof.agent.journal import Journal
from fleetprof.agent.processes.procfs import Process
from fleetprof.protocol import HOST_UNIT, PARTS, blanks
from fleetprof.protocol.causes import Reason, Status
from fleetprof.protocol.commands import WindowName
from fleetprof.protocol.events import OfRecording, SliceWriter
from fleetprof.protocol.replies import Live
from fleetprof.protocol.workloads import CollectorSpec


class LiveFeed:
    """Where new samples go. All files are read on one beat, to share a wake-up and a packet."""

    def __init__(self, pace: float, publish: Callable[[Live], None]) -> None:
        self._pace, self._publish, self._began = pace, publish, loop.now()

    def send(self, key: OfRecording, text: str, origin: float, since: float | None) -> None:
        self._publish({**key, "e": "live", "text": text, "origin": origin, "since": since})

    def to_beat(self, interval: float) -> float:
        """Seconds to the last beat within `interval` of this one, or else to the next."""
        beats = max(1, int(interval / self._pace + 0.01))
        return beats * self._pace - (loop.now() - self._began) % self._pace


class Subject:
    """All that a recording knows of its workload, and where it reports."""

    def __init__(
        self, name: str, events: loop.Loop, journal: Journal, live: LiveFeed | None
    ) -> None:
        self.id, self.loop, self.journal, self.live = name, events, journal, live
        self.pid: int | None = None
        self.is_attached = False  # it ran before we came
        self.is_measured_from_gate = False  # it does nothing until its recordings are enabled
        self.start_up: dict[int, float] = {}  # each pid's CPU time when measuring began
        # The CPU time of each that became part of it later, and not by a fork.
        self.joined: dict[int, float] = {}
        self.has_started = self.has_exited = self.is_measuring = False
        self.stopping: tuple[Status, Reason] | None = None  # how it is to end, once told to
        self._parts = 0

    @property
    def is_deferred(self) -> bool:
        """It is a service that we start, whose start-up is left out."""
        return not (self.is_measured_from_gate or self.is_attached or self.id == HOST_UNIT)

    def is_called_off(self) -> bool:
        return bool(self.stopping)

    def new_part(self) -> str:
        """A folder for a recording that takes over from another."""
        self._parts += 1
        return f"{PARTS}/{self._parts}"

    def tree(self) -> list[Process]:
        return []

    def reaped_cpu(self) -> float:
        """Seconds used by those of its processes that no longer show in `tree`."""
        return 0.0


class Recording:
    """Armed before the app starts, enabled as it does, marked at a window's edges, then stopped."""

    def __init__(self, subject: Subject, spec: CollectorSpec, window: str | None = None) -> None:
        self.subject, self.loop, self.journal = subject, subject.loop, subject.journal
        self.key: OfRecording = {"unit": subject.id, "collector": spec["name"], "window": window}
        self.stopper: loop.Job | None = None
        self._required = spec["required"]
        self._result = blanks.recorded(self.key)

    def arm(self) -> loop.Steps[None]:
        yield from ()

    def enable(self) -> loop.Steps[None]:
        yield from ()

    def mark(self, window: WindowName, begins: bool) -> loop.Steps[None]:
        """Called just outside a window, so that slow work falls there."""
        yield from ()

    def stamp(self, at: float) -> None:
        """Called at the very instant of a window's edge."""

    def join(self, pids: list[int]) -> None:
        """These have become part of the app, though none of its processes has forked them."""

    def take_edge_row(self) -> float | None:
        """The time of the row with which its tool ended an interval at the last `mark`."""
        return None

    def stop(self) -> loop.Job:
        self.stopper = self.stopper or self.loop.start(self._stop())
        return self.stopper

    def cut_short(self, why: str) -> None:
        """Stop for good while the app goes on. What it has is kept, and is `damaged` for `why`."""
        if not self.stopper:
            if self._result["status"] == "ok":
                self._result.update({"status": "died", "words": why})
            self.stop()

    def can_give_way(self) -> bool:
        """Whether it costs the app at each context switch, and may do without what costs."""
        return False

    def give_way(self, switches: float) -> None:
        """The app has so many a second."""

    def has_let_go(self) -> bool:
        """Whether it has stopped looking at the app, though it may still be writing."""
        return bool(self.stopper and self.stopper.done)

    def families(self) -> set[int]:
        return set()

    def _stop(self) -> loop.Steps[None]:
        yield from ()

    def _note_armed(self, origin: float | None, slices: SliceWriter | None = None) -> None:
        wall = time.time() - loop.now()
        self.journal.add(
            {**self.key, "e": "recording", "origin": origin, "wall": wall, "slices": slices}
        )

    def _note_unarmed(self, words: str, is_explained: bool = False) -> None:
        self._result.update({"status": "unarmed", "words": words})
        self.journal.add(
            {
                **self.key,
                "e": "unarmed",
                "words": words,
                "required": self._required,
                "is_explained": is_explained,
            }
        )

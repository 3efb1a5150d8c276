"""The runtimes that are being sampled, each by the name that the frames of its JIT code bear."""

import time
from collections.abc import Callable, Container, Iterable

from fleetprof.agent.jit.asker import await_askers
from fleetprof.agent.jit.runtime import Reader, Runtime
from fleetprof.agent.processes import procfs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

LOOK_SECONDS = 0.05
LAST_ANSWER_SECONDS = 2.0


class JitMaps:
    def __init__(self) -> None:
        self._known: dict[str, Runtime] = {}
        self._lead, self._looked = procfs.clock_lead(), 0.0
        self._unread: set[str] = set()  # those that are new since the last look

    def __len__(self) -> int:
        return len(self._known)

    def _now(self) -> float:
        """On the clock that stamps samples."""
        return time.monotonic() - self._lead

    def note(self, pid: int, *ancestors: int) -> str:
        """It has mapped memory for code."""
        name = f"/tmp/perf-{pid}.map"
        known = self._known.get(name)
        process = procfs.look_up(pid) if known else None
        if known and process and process.start != known.home.start:
            self._known.pop(name).close()
        if name not in self._known:
            self._known[name] = Runtime((pid, *ancestors), self._now)
            self._unread.add(name)
        self._known[name].has_mapped_more = True
        return name

    def saw(self, name: str, address: int) -> None:
        """In a sample, for the first time."""
        if name in self._known:
            self._known[name].saw(address)

    def on_exit(self, pid: int) -> None:
        known = self._known.get(f"/tmp/perf-{pid}.map")
        if known:
            known.hurry()

    def look(self, readers: Callable[[int], Iterable[Reader]], is_last: bool = False) -> None:
        """Call it often. `readers` gives the recordings that a pid is in."""
        is_due = is_last or self._now() > self._looked + LOOK_SECONDS / 2
        for name in self._known if is_due else self._unread & set(self._known):
            one = self._known[name]
            for reader in readers(one.home.pid):
                if reader.is_of_app or one.is_sampled:
                    one.add_reader(reader)
            one.look()
        self._unread.clear()
        self._looked = self._now() if is_due else self._looked

    def _of(self, folder: str) -> dict[str, Runtime]:
        return {name: one for name, one in self._known.items() if one.has_reader(folder)}

    def needs_last_answer(self, folder: str) -> bool:
        return any(one.is_asked() for one in self._of(folder).values())

    def hurry(self, folder: str) -> None:
        """A recording is over. Its last slice waits until it `is_settled`."""
        for one in self._of(folder).values():
            one.hurry()

    def is_settled(self, folder: str) -> bool:
        return all(one.is_settled() for one in self._of(folder).values())

    def places(self, names: Iterable[str], folder: str) -> "dict[str, dict[str, Any]]":
        """What is new, for a slice whose frames bear `names`."""
        for name in filter(self._known.__contains__, names):
            one = self._known[name]
            one.is_sampled = True
            if not one.has_reader(folder):
                one.add_reader(Reader(folder))
            one.look()
        return {name: one.take(folder) for name, one in self._of(folder).items() if one.is_sampled}

    def tidy(self, folder: str) -> None:
        for one in self._of(folder).values():
            one.tidy()

    def leave(self, folder: str) -> None:
        for one in self._of(folder).values():
            one.remove_reader(folder)

    def close(self) -> None:
        while self._known:
            self._known.popitem()[1].close()
        await_askers()

    def keep_only(self, names: Container[str]) -> None:
        """And those that have yet to end."""
        for name, one in list(self._known.items()):
            is_wanted = name in names or name in self._unread
            if not (is_wanted or (one.is_read() and one.home.process())):
                self._known.pop(name).close()

"""A pool's tasks keep their stamps packed: as objects, 100,000 tasks' events weigh 100 MB."""

import heapq
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from pathlib import Path
from struct import Struct, unpack_from

from fleetprof.model.readings import Event
from fleetprof.model.run import Execution, StoredRun

STAGES = ("queued", "scheduled", "launched", "setup", "exec_start", "exec_stop", "done")
_STAMPS = Struct(f"{len(STAGES)}d")


@lru_cache(64)
def _shared(folder: Path) -> Path:
    return folder


class Task(Execution):
    """One attempt at a task."""

    __slots__ = ("_name", "_parent", "stamps")
    stamps: bytes

    @property
    def folder(self) -> Path:
        """Made when asked for: a path weighs as much as all the rest of a task."""
        return self._parent / self._name

    @folder.setter
    def folder(self, folder: Path) -> None:
        self._parent, self._name = _shared(folder.parent), folder.name

    def stamp(self, times: Sequence[float | None]) -> None:
        """A time for each of STAGES; None for one that was not reached."""
        self.stamps = _STAMPS.pack(*(math.nan if time is None else time for time in times))

    def times(self) -> list[float | None]:
        return [None if math.isnan(time) else time for time in _STAMPS.unpack(self.stamps)]


def events_of(run: StoredRun) -> Iterator[Event]:
    """The run's events and its tasks', in the order of time."""
    tasks = [one for one in run.executions if isinstance(one, Task)]
    stages = (_events_at(tasks, index) for index in range(len(STAGES)))
    return heapq.merge(run.events, *stages, key=attrgetter("time"))


def _events_at(tasks: list[Task], index: int) -> Iterator[Event]:
    def time(task: Task) -> float:
        found: float = unpack_from("d", task.stamps, 8 * index)[0]
        return found

    name = f"task.{STAGES[index]}"
    for task in sorted((task for task in tasks if not math.isnan(time(task))), key=time):
        detail = {"task": task.task, "attempt": task.attempt}
        if task.round:
            detail["round"] = task.round
        yield Event(time(task), name, detail, task.host, task.app)

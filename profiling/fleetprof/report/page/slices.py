"""Wall time, cut to the page's steps of time, with the idle threads marked.

The page chooses rows by where they begin, and one row of a sleeping thread may cover the run.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fleetprof.analysis.account.entries import WORKING, roles_of_rows
from fleetprof.model.arrays import FloatArray, IntArray, np, run_starts
from fleetprof.model.profile_choice import cpu_profiles
from fleetprof.model.profiles import Profile
from fleetprof.model.run import Capture, Execution, StoredRun
from fleetprof.model.selection import captures_of
from fleetprof.model.wall_cuts import cut_at
from fleetprof.model.wall_profiles import as_profile, wall_profile
from fleetprof.model.wall_time import WallTime

SHORTEST_STEP = 0.25  # as the collector's own
STEPS_IN_PAGE = 60_000  # over all hosts and apps
STEPS_IN_RUN = (30, 600)  # room for at least, at most


class Sliced(NamedTuple):
    """One recording. Each row has for its start that of its step, or the edge of a window."""

    execution: Execution
    capture: Capture
    edges: FloatArray
    wall: WallTime
    is_idle: IntArray  # of each row: it waits for work, or for another part of the same app

    def waits(self, idle: bool) -> Profile:
        """Every step has a row, if only of no time, since not to have waited is a figure too."""
        is_taken = ~self._is_running() & (self.is_idle == idle)
        rows = np.union1d(np.flatnonzero(is_taken), run_starts(self.wall.start))
        some = replace(self.wall, seconds=self.wall.seconds * is_taken).rows(rows)
        return as_profile(some, with_running=True)

    def running(self) -> list[Profile]:
        """Under the stacks of the CPU profile. With the waits, it makes up the wall time.

        Samples only share out each step's running time, so that any selection adds up.
        """
        own = self.wall.rows(np.flatnonzero(self._is_running()))
        cpu = [one for one in cpu_profiles(self.execution) if len(one.time)]
        stepped = [replace(one, time=_floored(one.time, self.edges)) for one in cpu]
        named = wall_profile(own.rows(np.flatnonzero(own.seconds)), stepped)
        of_row, of_sample = self.edges.searchsorted(own.start), self.edges.searchsorted(named.time)
        counted = np.bincount(of_row, own.seconds, len(self.edges))
        sampled = np.bincount(of_sample, named.weight, len(self.edges))
        parts = [replace(named, weight=named.weight * counted[of_sample] / sampled[of_sample])]
        if len(unsampled := np.flatnonzero(sampled[of_row] == 0)):
            parts.append(as_profile(own.rows(unsampled), with_running=True))
        return [part for part in parts if len(part.weight)]

    def _is_running(self) -> IntArray:
        states = np.array([one.state == "running" for one in self.wall.activities], bool)
        return states[self.wall.activity]


class Slices:
    """Steps are counted from `zero`."""

    def __init__(self, run: StoredRun, zero: float = 0.0) -> None:
        recorded = [
            (execution, capture, wall, span)
            for execution, capture in captures_of(run.executions)
            if (wall := capture.reading.wall_time) is not None and (span := wall.span)
        ]
        self.step, self._all = SHORTEST_STEP, list[Sliced]()
        if not recorded:
            return
        length = max(span[1] for *_, span in recorded) - min(span[0] for *_, span in recorded)
        places = len({(one.host, one.app, one.app_rank) for one, *_ in recorded})
        room = min(STEPS_IN_RUN[1], max(STEPS_IN_RUN[0], STEPS_IN_PAGE // places))
        while length > room * self.step:
            self.step *= 2
        hosts = {execution.host for execution, *_ in recorded}
        of_windows = {h: np.unique([t for w in run.windows for t in w.span(h)]) for h in hosts}
        for execution, capture, wall, span in recorded:
            first, last = (math.floor((time - zero) / self.step) for time in span)
            steps, cuts = zero + self.step * np.arange(first, last + 1), of_windows[execution.host]
            edges = np.union1d(steps, cuts[slice(*cuts.searchsorted([steps[0], span[1]]))])
            cut = cut_at(wall, edges)
            is_idle = roles_of_rows(execution, cut) != WORKING
            cut = replace(cut, start=_floored(cut.start, edges))
            self._all.append(Sliced(execution, capture, edges, cut, is_idle))

    def __iter__(self) -> Iterator[Sliced]:
        return iter(self._all)


def _floored(times: FloatArray, edges: FloatArray) -> FloatArray:
    """For each time, the last edge that is not after it."""
    return edges[np.maximum(edges.searchsorted(times, "right") - 1, 0)]

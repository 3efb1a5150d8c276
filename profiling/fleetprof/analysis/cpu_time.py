"""CPU seconds by function, for any executions and any window, with spinning set apart."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from fleetprof.analysis.spinning import spinning_calls
from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.profiles import Profile, StackTable
from fleetprof.model.run import Execution, StoredRun, Window
from fleetprof.model.selection import Selection, cpu_profiles, grouped, without_repeats


@dataclass(frozen=True, eq=False)
class CpuTime:
    """Functions go by name here, so that a binary that was built anew still compares."""

    parts: list[tuple[Profile, bool]]  # of one run; each with whether it is an MPI rank's

    @property
    def table(self) -> StackTable:
        return self.parts[0][0].table

    def _rows(self) -> Iterator[tuple[IntArray, FloatArray, IntArray]]:
        for profile, in_mpi in self.parts:
            seconds = profile.weight * (profile.seconds_per_weight or 0.0)
            yield profile.stack, seconds, spinning_calls(profile.table, in_mpi)[profile.stack]

    def working_rows(self) -> Iterator[tuple[IntArray, FloatArray]]:
        """Stacks and their seconds, which are 0 where a stack spins."""
        return ((stacks, seconds * (calls < 0)) for stacks, seconds, calls in self._rows())

    @cached_property
    def own(self) -> dict[str, float]:
        """Working seconds in each function itself."""
        return self._by_name((self.table.leaf[s], seconds) for s, seconds in self.working_rows())

    @cached_property
    def spinning(self) -> dict[str, float]:
        """Seconds below each call that spins."""
        return self._by_name((calls[calls >= 0], s[calls >= 0]) for _, s, calls in self._rows())

    def _by_name(self, rows: Iterable[tuple[IntArray, FloatArray]]) -> dict[str, float]:
        known = self.table.frames if self.parts else []
        sums = np.zeros(len(known))
        for frames, seconds in rows:
            np.add.at(sums, frames, seconds)
        found: defaultdict[str, float] = defaultdict(float)
        used = np.flatnonzero(sums)
        for frame, spent in zip(used.tolist(), sums[used].tolist(), strict=True):
            found[known[frame].function] += spent
        return dict(found)

    @cached_property
    def working_seconds(self) -> float:
        return sum(self.own.values())

    @cached_property
    def spinning_seconds(self) -> float:
        return sum(self.spinning.values())

    @property
    def seconds(self) -> float:
        return self.working_seconds + self.spinning_seconds

    @property
    def samples(self) -> int | None:
        """None if a source has only weights."""
        counts = [profile.sample_count for profile, _ in self.parts if len(profile.weight)]
        return None if None in counts else sum(filter(None, counts))


def cpu_time(executions: Iterable[Execution], window: Window | None = None) -> CpuTime:
    """The sum of their CPU profiles. Do not mix a whole host with its own apps."""
    return CpuTime(
        [(each, one.rank is not None) for one in executions for each in cpu_profiles(one, window)]
    )


class HotFunction(NamedTuple):
    function: str
    app: str | None  # None: from whole-host profiles
    seconds: float  # its own, over all hosts
    share: float  # of its app's sampled CPU time, spinning included; 0 to 1
    spinning: bool = False


def hottest(run: StoredRun, n: int = 5) -> list[HotFunction]:
    """Over the measured rounds. All of an app's spinning is one entry."""
    by_app = grouped(without_repeats(Selection(run).executions), lambda one: one.app)
    hot = []
    for app, executions in by_app.items():
        time = cpu_time(executions)
        hot += [HotFunction(name, app, own, own / time.seconds) for name, own in time.own.items()]
        # A whole host that spins is idle, which is no hot spot.
        if app is not None and (spun := time.spinning_seconds):
            in_mpi = executions[0].rank is not None
            where = "MPI" if in_mpi else max(time.spinning, key=time.spinning.__getitem__)
            hot.append(HotFunction(f"waiting in {where}", app, spun, spun / time.seconds, True))
    return sorted(hot, key=lambda entry: (-entry.seconds, entry.function))[:n]

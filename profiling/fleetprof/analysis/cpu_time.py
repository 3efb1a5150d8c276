"""CPU seconds by function, for any executions and any window, with spinning set apart."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from fleetprof.analysis.sight import WHOLE, Sight, outermost_in_sight
from fleetprof.model.accounts import lacks_python
from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.profile_choice import cpu_profiles, preferred, profiles_in, without_repeats
from fleetprof.model.profiles import Profile, StackTable
from fleetprof.model.readings import Quality
from fleetprof.model.run import Execution, StoredRun, Window
from fleetprof.model.selection import Selection, captures_of, grouped, has_restart, mark, unmended
from fleetprof.model.spinning import spins


@lru_cache(maxsize=4)
def _spinning_calls(table: StackTable, size: int, in_mpi: bool, own_only: bool) -> IntArray:
    """Each stack's outermost frame that spins, or -1. A table can grow, so `size` is in the key."""
    marks = [spins(frame, in_mpi) for frame in table.frames]
    return outermost_in_sight(table, marks) if own_only else table.outermost(marks)


@dataclass(frozen=True, eq=False)
class CpuTime:
    """Functions go by name here, so that a binary that was built anew still compares."""

    parts: list[tuple[Profile, bool]]  # of one run; each with whether it is an MPI rank's
    sight: Sight = WHOLE  # to which `parts` are cut

    @property
    def table(self) -> StackTable:
        return self.parts[0][0].table

    def _rows(self) -> Iterator[tuple[IntArray, FloatArray, IntArray]]:
        for profile, in_mpi in self.parts:
            seconds = profile.weight * (profile.seconds_per_weight or 0.0)
            calls = _spinning_calls(profile.table, len(profile.table), in_mpi, self.sight.own_only)
            yield profile.stack, seconds, calls[profile.stack]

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

    @cached_property
    def in_kernel(self) -> dict[str, float]:
        """Those of `own` that are the kernel's functions."""
        names = {self.sight.name_of(frame) for frame in self.table.frames if frame.kernel}
        return {name: spent for name, spent in self.own.items() if name in names}

    def plain_name(self, function: str) -> str:
        return self.table.plain_names.get(function, function) if self.parts else function

    def _by_name(self, rows: Iterable[tuple[IntArray, FloatArray]]) -> dict[str, float]:
        known = self.table.frames if self.parts else []
        sums = np.zeros(len(known))
        for frames, seconds in rows:
            np.add.at(sums, frames, seconds)
        found: defaultdict[str, float] = defaultdict(float)
        used = np.flatnonzero(sums)
        for frame, spent in zip(used.tolist(), sums[used].tolist(), strict=True):
            found[self.sight.name_of(known[frame])] += spent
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


def cpu_time(
    executions: Iterable[Execution], window: Window | None = None, sight: Sight = WHOLE
) -> CpuTime:
    """The sum of their CPU profiles. Do not mix a whole host with its own apps."""
    parts = [
        (sight.part_of(each), one.rank is not None)
        for one in executions
        for each in cpu_profiles(one, window)
    ]
    return CpuTime(parts, sight)


def own_weights(executions: Iterable[Execution], sight: Sight = WHOLE) -> dict[str, float]:
    """Each function's own weight in profiles of work that has no seconds, as folded stacks have."""
    found: defaultdict[str, float] = defaultdict(float)
    for execution in executions:
        for _, capture, profile in preferred(list(profiles_in([execution]))):
            is_work = profile.event == "samples" or "cycles" in profile.event
            if is_work and profile.seconds_per_weight is None and capture.reading.status == "ok":
                seen = sight.part_of(profile)
                sums = np.bincount(seen.table.leaf[seen.stack], seen.weight)
                for frame in np.flatnonzero(sums).tolist():
                    found[sight.name_of(seen.table.frames[frame])] += float(sums[frame])
    return dict(found)


class HotFunction(NamedTuple):
    function: str
    app: str | None  # None: from whole-host profiles
    seconds: float  # its own, over all hosts and `rounds`
    share: float  # of its app's sampled CPU time, spinning included; 0 to 1
    quality: Quality = "exact"  # partial: a host, some tasks or a part of a file is not in it
    variant: str | None = None
    rounds: int = 1
    overall_share: float = 0.0  # of all apps' sampled CPU time, by which they are sorted

    @property
    def seconds_per_round(self) -> float:
        return self.seconds / self.rounds


def hottest(run: StoredRun, n: int = 5) -> list[HotFunction]:
    """The first `n` of each variant. All of an app's spinning is one entry."""
    variants = Selection(run).by_variant().items()
    return [one._replace(variant=name) for name, part in variants for one in _hottest(part, n)]


def _hottest(selection: Selection, n: int) -> list[HotFunction]:
    of_apps, hot = [one for one in selection.shown if one.app], []
    by_app = grouped(without_repeats([*of_apps, *selection.whole_hosts]), lambda one: one.app)
    restarted = set[str | None]()
    for app, executions in by_app.items():
        cuts = [None] if app else selection.stretches
        ran = {one.round for one in of_apps if one.app == app}
        if whole_rounds := ran - {one.round for one in of_apps if one.app == app and one.restarts}:
            ran, executions = whole_rounds, [e for e in executions if e.round in whole_rounds]
        restarted |= {app} if has_restart(executions) else set()
        time = CpuTime([part for cut in cuts for part in cpu_time(executions, cut).parts])
        rounds = len(ran) or len(cuts)
        own = dict(time.own)
        # A whole host that spins is idle, which is no hot spot.
        if app is not None and (spun := time.spinning_seconds):
            in_mpi = executions[0].rank is not None
            where = "MPI" if in_mpi else max(time.spinning, key=time.spinning.__getitem__)
            own[f"waiting in {where}"] = spun
        hot += [HotFunction(f, app, s, s / time.seconds, rounds=rounds) for f, s in own.items()]
    whole = sum(one.seconds_per_round for one in hot)
    hot = sorted(hot, key=lambda entry: (-entry.seconds_per_round, entry.function))[:n]
    hot = [one._replace(overall_share=one.seconds_per_round / whole) for one in hot]
    partial = restarted | _partly_profiled([*of_apps, *selection.whole_hosts])
    partial |= {one.app for one in of_apps if lacks_python(one)}
    # A failed round is left out whole, but a host that failed beside counted ones is missing.
    taken = {one.round for one in of_apps}
    partial |= {
        one.app
        for one in unmended(selection.executions)
        if one.round in taken and mark(selection.run, one)
    }
    return [one._replace(quality="partial") if one.app in partial else one for one in hot]


def _partly_profiled(executions: list[Execution]) -> set[str | None]:
    """The apps whose CPU profile lacks a part."""
    timed = (one for one in profiles_in(executions) if one.profile.is_cpu_time)
    profilers = {one.capture.collector for one in timed}
    return {one.app for one in executions if one.status in ("lost", "running")} | {
        one.app
        for one, capture in captures_of(executions)
        if capture.collector in profilers
        and (capture.tasks or capture.reading.status in ("damaged", "failed"))
    }

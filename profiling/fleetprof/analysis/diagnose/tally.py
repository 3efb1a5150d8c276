"""Each member's CPU seconds in the functions that are large enough to blame."""

from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.cpu_time import CpuTime
from fleetprof.analysis.peers import Member
from fleetprof.model.arrays import FloatArray, np

_ASSUMED_PERIOD = 0.01  # VTune's, which gives seconds but no count of samples


class FunctionCost(NamedTuple):
    """A function's own time (depth None), or its time with its callees."""

    function: str
    depth: int | None = None  # how many large functions call it


@dataclass(frozen=True, eq=False)
class Tally:
    member: Member
    seconds: dict[FunctionCost, float]
    working: float  # without `spinning`
    spinning: float  # in what looks like the program's own busy-wait
    resolution: float  # seconds for one sample; less when several rounds agree

    def of(self, cost: FunctionCost) -> float:
        return self.seconds.get(cost, 0.0)


def tallies(members: list[Member], spins: frozenset[str] = frozenset()) -> list[Tally]:
    everything = [time for member in members for time in member.profiles]
    callers = None if everything[0].sight.own_only else Callers(everything, spins)
    large = {
        function
        for time in everything
        for function, own in time.own.items()
        if own >= limits.LARGE * time.working_seconds and function not in spins
    }
    result = []
    for member in members:
        rounds = [
            (callers.seconds(time) if callers else {})
            | {FunctionCost(f): time.own[f] for f in large if f in time.own}
            for time in member.profiles
        ]
        seconds = {
            cost: median(one.get(cost, 0.0) for one in rounds) for cost in set().union(*rounds)
        }
        spun = [sum(time.own.get(f, 0.0) for f in spins) for time in member.profiles]
        working = median(p.working_seconds - s for p, s in zip(member.profiles, spun, strict=True))
        period = median(
            p.seconds / p.samples if p.samples else _ASSUMED_PERIOD for p in member.profiles
        )
        resolution = period * median_variance(len(rounds))
        result.append(Tally(member, seconds, max(working, 0.0), median(spun), resolution))
    return result


def median_variance(count: int) -> float:
    """Of the median of `count` values, as a multiple of one value's."""
    return 1 / count if count < 3 else 1.57 / count


class Callers:
    """The functions that, with their callees, hold much of a group's time. Recursion counts once.

    Each stack is looked through once here, however many members have it.
    """

    def __init__(self, times: list[CpuTime], spins: frozenset[str] = frozenset()) -> None:
        table = times[0].table
        merged = np.zeros(len(table))
        for time in times:
            for stacks, seconds in time.working_rows():
                np.add.at(merged, stacks, seconds)
        used = np.flatnonzero(merged)
        used = used[np.argsort(-merged[used], kind="stable")]  # the heaviest first
        self._slots = np.full(len(table), len(used), np.int32)
        self._slots[used] = np.arange(len(used))
        self._size = len(used) + 1

        # Pairs of a stack's slot and a function in it. The name of the process is no function.
        ids: dict[str, int] = {}
        function_of = np.array(
            [ids.setdefault(name, len(ids)) for name in map(times[0].sight.name_of, table.frames)]
        )
        steps = [at << 32 | function_of[frames] for at, frames in table.walk(used, roots=False)]
        pairs = np.sort(np.concatenate([np.empty(0, np.int64), *steps]))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        slots, functions = pairs >> 32, pairs & 0xFFFFFFFF
        is_large = np.bincount(functions, merged[used][slots]) >= limits.LARGE_CALLER * merged.sum()
        slots, functions = slots[is_large[functions]], functions[is_large[functions]]

        # A function's depth is that in the heaviest stack that has it.
        large, firsts, columns = np.unique(functions, return_index=True, return_inverse=True)
        names, self._costs = list(ids), []
        for function, path in zip(large, table.paths(used[slots[firsts]]), strict=True):
            called = function_of[path[1:] or path]
            depth = list(dict.fromkeys(called[is_large[called]].tolist())).index(function)
            self._costs.append(FunctionCost(names[function], depth))
        spinning = [ids[name] for name in spins]
        counts = ~np.isin(function_of[table.leaf[used]], spinning)[slots]
        self._pairs = slots[counts], columns[counts]

    def seconds(self, time: CpuTime) -> dict[FunctionCost, float]:
        """Without the stacks that end in one of the group's `spins`."""
        by_slot: FloatArray = np.zeros(self._size)
        for stacks, seconds in time.working_rows():
            np.add.at(by_slot, self._slots[stacks], seconds)
        slots, columns = self._pairs
        sums = np.bincount(columns, by_slot[slots], len(self._costs)).tolist()
        return {cost: spent for cost, spent in zip(self._costs, sums, strict=True) if spent}

"""Each member's CPU seconds in the functions that are large enough to blame."""

from collections import defaultdict
from dataclasses import dataclass
from statistics import median
from typing import NamedTuple

from fleetprof.analysis.condense import SMALL_FUNCTIONS
from fleetprof.analysis.peers import Member
from fleetprof.analysis.profile import Profile, functions_of

LARGE = 0.04  # of a member's working time
_ASSUMED_PERIOD = 0.01  # VTune's, which gives seconds but no count of samples


class Place(NamedTuple):
    """A function's own time (depth None), or its time with its callees."""

    function: str
    depth: int | None = None


@dataclass(frozen=True, eq=False)
class Tally:
    member: Member
    seconds: dict[Place, float]
    working: float  # without `spinning`
    spinning: float  # in what looks like the program's own busy-wait
    resolution: float  # seconds for one sample; less when several rounds agree

    def of(self, place: Place) -> float:
        return self.seconds.get(place, 0.0)


def tallies(members: list[Member], spins: frozenset[str] = frozenset()) -> list[Tally]:
    callers = _large_callers([profile for member in members for profile in member.profiles])
    large = {
        function
        for member in members
        for profile in member.profiles
        for function, own in profile.own.items()
        if own >= LARGE * profile.working_seconds and function not in spins
    } - {SMALL_FUNCTIONS}
    result = []
    for member in members:
        rounds = [_places(profile, large, callers, spins) for profile in member.profiles]
        seconds = {
            place: median(one.get(place, 0.0) for one in rounds) for place in set().union(*rounds)
        }
        spun = [sum(profile.own.get(f, 0.0) for f in spins) for profile in member.profiles]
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


def _large_callers(profiles: list[Profile]) -> dict[str, tuple[Place, ...]]:
    """For each stack, its frames that hold much of the time. Each stack is split only here."""
    merged: defaultdict[str, float] = defaultdict(float)
    for profile in profiles:
        for stack, seconds in profile.working.items():
            merged[stack] += seconds
    whole = Profile(merged)
    large = {f for f, total in whole.total.items() if total >= LARGE / 2 * whole.working_seconds}
    large.discard(SMALL_FUNCTIONS)
    places: dict[str, Place] = {}
    paths: dict[tuple[str, ...], tuple[Place, ...]] = {}
    callers = {}
    for stack in sorted(merged, key=merged.__getitem__, reverse=True):
        path = tuple(filter(large.__contains__, functions_of(stack)))
        if path not in paths:
            paths[path] = tuple(
                places.setdefault(function, Place(function, depth))
                for depth, function in enumerate(dict.fromkeys(path))
            )
        callers[stack] = paths[path]
    return callers


def _places(
    profile: Profile, large: set[str], callers: dict[str, tuple[Place, ...]], spins: frozenset[str]
) -> dict[Place, float]:
    by_path: defaultdict[int, float] = defaultdict(float)
    paths = {}
    for stack, spent in profile.working.items():
        if not spins or stack.rpartition(";")[2] not in spins:
            path = callers[stack]
            by_path[id(path)] += spent  # equal paths are one object, and hashing them is slow
            paths[id(path)] = path
    seconds: defaultdict[Place, float] = defaultdict(float)
    for key, spent in by_path.items():
        for place in paths[key]:
            seconds[place] += spent
    return {**seconds, **{Place(f): profile.own[f] for f in large if f in profile.own}}

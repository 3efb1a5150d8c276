"""One of a harness's windows, explained: the functions that ran in it, and in no other."""

from collections.abc import Iterator
from typing import NamedTuple

from fleetprof.analysis.compare.changes import FunctionChange, function_changes
from fleetprof.analysis.compare.samples import (
    Samples,
    Sights,
    is_soundly_profiled,
    place_of,
    whole_windows,
)
from fleetprof.analysis.compare.sides import Side
from fleetprof.analysis.compare.sights import sights_of
from fleetprof.analysis.cpu_time import CpuTime, cpu_time
from fleetprof.analysis.sight import WHOLE
from fleetprof.model.profile_choice import without_repeats
from fleetprof.model.run import Window
from fleetprof.model.selection import grouped, recorded_whole
from fleetprof.text import count

# With fewer on both sides, even a function that has half of them is only known to within 50%.
FEWEST_SAMPLES = 30


class Scope(NamedTuple):
    """Whose functions a comparison gives."""

    window: str  # its name, as `compare` prints it
    base_iterations: int  # that were recorded whole; the fewest, where hosts differ
    run_iterations: int
    base_samples: int | None  # in all iterations; None where a profile has only weights
    run_samples: int | None
    too_few_samples: bool


def iterations_of(side: Side) -> dict[str, list[Window]]:
    return grouped(whole_windows(side), lambda window: side.kind_of(window) or "")


def explain(base: Side, run: Side, window: str) -> tuple[Scope | None, list[FunctionChange]]:
    """In a mean iteration. There is no scope unless both sides have the window, and a profile."""
    repeats = [iterations_of(side).get(window, []) for side in (base, run)]
    sights = sights_of(base, run)
    ours, theirs = _profiles(base, repeats[0], sights), _profiles(run, repeats[1], sights)
    if not ours.profiles or not theirs.profiles:
        return None, []
    counts = _sample_count(ours), _sample_count(theirs)
    too_few = all(number is not None and number < FEWEST_SAMPLES for number in counts)
    used = [min(map(len, side.profiles.values())) for side in (ours, theirs)]
    scope = Scope(window, used[0], used[1], *counts, too_few)
    return scope, function_changes([(ours, theirs)])


def _profiles(side: Side, repeats: list[Window], sights: Sights) -> Samples:
    """An iteration without a sample counts too, or a short window would seem to use more CPU."""
    found = Samples.empty(sights)
    executions = [*side.executions, *side.whole_hosts]
    for app, key in map(place_of, executions):
        found.places[app].add(key)
    for place, own in grouped(without_repeats(executions), place_of).items():
        if not (seen := recorded_whole(own, repeats)):
            found.restarted.add(place)
        elif is_soundly_profiled(own):
            sight = sights.get(place[0], WHOLE)
            found.profiles[place] = [cpu_time(own, window, sight) for window in seen]
    return found


def _sample_count(side: Samples) -> int | None:
    every = (one for profiles in side.profiles.values() for one in profiles)
    return CpuTime([part for one in every for part in one.parts]).samples


def doubts(scope: Scope | None, base: str, run: str) -> Iterator[str]:
    if scope and scope.too_few_samples:
        yield (
            f"Window {scope.window} has too few samples for its functions to mean anything: "
            f"{count(scope.run_samples or 0, 'sample')} in {run} and {scope.base_samples} in "
            f"{base}, where it takes {FEWEST_SAMPLES}. It is short, or it waits. Repeat it more "
            "often, or raise the profiler's `frequency`."
        )

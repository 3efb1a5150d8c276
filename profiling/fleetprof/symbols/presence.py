"""Where a run's frames were sampled: how much lies below each, and which share a profile."""

from collections.abc import Iterator, Sequence

from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.profiles import Profile
from fleetprof.model.run import Execution, StoredRun

_STACKS_AT_ONCE = 100_000
_USUAL_SECONDS_A_SAMPLE = 0.01


def inclusive_weights(run: StoredRun, marks: Sequence[int], count: int) -> FloatArray:
    """For each of `count` marks, the weight of the stacks that have it. A frame without has -1."""
    table, mark_of = run.stacks, np.array(marks, np.int64)
    weights, sums = np.zeros(len(table)), np.zeros(count)
    for _, profile in _profiles(run):
        np.add.at(weights, profile.stack, _seconds(profile))
    sampled = np.flatnonzero(weights)
    for first in range(0, len(sampled), _STACKS_AT_ONCE):
        stacks, pairs = sampled[first : first + _STACKS_AT_ONCE], []
        for positions, frames in table.walk(stacks):
            found = mark_of[frames]
            pairs.append(positions[found >= 0] * count + found[found >= 0])
        # A function that calls itself counts once.
        positions, found = np.divmod(np.unique(np.concatenate(pairs)), count)
        sums += np.bincount(found, weights[stacks[positions]], count)
    return sums


def seen_together(run: StoredRun, marks: Sequence[int]) -> set[frozenset[int]]:
    """The marks of each profile's frames. A frame without has -1."""
    set_of, sets = run.stacks.marks_along(marks)
    distinct = {frozenset(set_of[stacks].tolist()) for stacks in _stacks_by_variant(run)}
    return {frozenset[int]().union(*map(sets.__getitem__, some)) for some in distinct}


def _profiles(run: StoredRun) -> Iterator[tuple[Execution, Profile]]:
    for execution in run.executions:
        for capture in execution.captures:
            yield from ((execution, profile) for profile in capture.reading.profiles)


def _seconds(profile: Profile) -> FloatArray:
    """Roughly, for an event that is no time: its weights may be in billions."""
    if profile.seconds_per_weight is not None:
        return profile.weight * profile.seconds_per_weight
    return (profile.samples if len(profile.samples) else profile.weight) * _USUAL_SECONDS_A_SAMPLE


def _stacks_by_variant(run: StoredRun) -> Iterator[IntArray]:
    """A whole host's profile has the programs of all variants, though they never ran together."""
    rounds = [window for window in run.windows if window.variant]
    for execution, profile in _profiles(run):
        if rounds and execution.round is None and len(profile.time):
            yield from (profile.within(one.span(execution.host)).stack for one in rounds)
        else:
            yield profile.stack

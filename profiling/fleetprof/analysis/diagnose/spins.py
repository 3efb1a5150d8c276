"""A program's own spin loops, which no list of names knows, found by how members differ."""

import re
from statistics import median
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.peers import Member
from fleetprof.analysis.series_stats import stats_of

_Spent = dict[str, list[float]]  # a function's own seconds in each member
_TICK = 0.01  # CPU time is rounded down to it
_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_WAITING_WORDS = frozenset({"wait", "waiting", "busywait", "spin", "spinwait", "barrier", "idle"})


class Spins(NamedTuple):
    functions: frozenset[str] = frozenset()
    # No loop was found and no member slept, so each used all the CPU time that it could get.
    flat_out: bool = False
    # There seems to be a loop, but it cannot be told from a slow function.
    hidden: bool = False


def sounds_like_waiting(function: str) -> bool:
    """Whether a name such as `wait_for_peers` suggests a user's own busy-wait."""
    return any(word.lower() in _WAITING_WORDS for word in _WORDS.findall(function))


def own_busy_waits(members: list[Member]) -> Spins:
    """For members that ran about equally long."""
    if all(map(mostly_sleeps, members)):
        return Spins()
    usual = median(member.working for member in members)
    large = {
        function
        for member in members
        for function, own in member.profiles[0].own.items()
        if own >= limits.SHARED * usual
    }
    spent = {
        function: [median(p.own.get(function, 0.0) for p in m.profiles) for m in members]
        for function in sorted(large)
    }
    waits = _skipped_by_the_last(members, spent)
    flat_out = _nobody_paused(members)
    uneven = {}
    if not waits and flat_out and len(members) > 2 and _ended_as_one(members):
        uneven = _uneven(members, spent)
        if uneven and max(uneven.values()) >= limits.ERRATIC_LOOP:
            waits = {max(uneven, key=uneven.__getitem__)}
    plain_name = members[0].profiles[0].plain_name
    named = {function for function in large if sounds_like_waiting(plain_name(function))}
    # A name such as `spin_a` is a hint only if one function has it, and others do the work.
    if len(named) == 1 < len(large):
        waits = named if uneven else waits | named
    return Spins(frozenset(waits)) if waits else Spins(flat_out=flat_out, hidden=bool(uneven))


def _nobody_paused(members: list[Member]) -> bool:
    """Whether all were running, or queueing for a core, throughout, and in no known wait."""
    # Members that are cut to a window have no wall time, and their series cover more than it.
    if any(
        not member.wall or member.spinning >= limits.LARGE * member.working for member in members
    ):
        return False
    awake = [threads_awake(member) for member in members]
    return min(awake) >= limits.FLAT_OUT * max(1.0, *awake)


def mostly_sleeps(member: Member) -> bool:
    """Such a one neither spins for the others, nor holds them up by its work."""
    return bool(member.wall) and 0 < threads_awake(member) < limits.ASLEEP


def threads_awake(member: Member) -> float:
    """How many ran or queued, on average; 0 if that was not recorded."""
    shares = []
    for execution in member.executions:
        running = stats_of([execution], "app.cpu_time")
        queued = stats_of([execution], "app.queue_time")
        if running is None or queued is None:
            return 0.0
        shares.append((running.sum + queued.sum + _TICK) / running.seconds)
    return median(shares)


def _ended_as_one(members: list[Member]) -> bool:
    ends = [member.executions[-1].end or 0.0 for member in members]
    return max(ends) - min(ends) <= 2 * _TICK + limits.DRIFT * median(
        m.wall or 0.0 for m in members
    )


def _skipped_by_the_last(members: list[Member], spent: _Spent) -> set[str]:
    """The last to arrive does not wait: it has little of the loop, and no less of the rest."""
    usual = median(member.working for member in members)
    limit = limits.SKIPPED_LOOP if len(members) > 2 else limits.SKIPPED_LOOP_OF_TWO
    left = {}
    for function, seconds in spent.items():
        rests = [member.working - own for member, own in zip(members, seconds, strict=True)]
        if median(rests) < limits.LARGE * usual:
            continue  # it is all of the work, which a coordinator lacks
        last, typical = seconds.index(min(seconds)), median(seconds)
        is_little = seconds[last] < limit * typical and typical >= limits.LARGE * usual
        if (
            is_little
            and rests[last] >= limits.REST_IS_WHOLE * median(rests)
            and not _gave_way(spent, last)
        ):
            left[function] = seconds[last] / typical
    return {f for f, share in left.items() if share <= min(left.values()) + limits.SHARED}


def _gave_way(spent: _Spent, member: int) -> bool:
    """When the time is fixed, one slow function squeezes all the others alike."""
    kept = sorted(own[member] / median(own) for own in spent.values() if median(own))[:-1]
    return len(kept) > 1 and kept[-1] < min(limits.GAVE_WAY, limits.SQUEEZED_ALIKE * kept[0])


def _uneven(members: list[Member], spent: _Spent) -> dict[str, float]:
    """The functions that may be the loop, and how far each varies besides its highest members.

    Members that do equal work and end at one instant differ in CPU time only by their spinning.
    Where they share cores, each spins for as long as it happens to hold one. So the loop's time
    differs on every member, while a slow function's stands out on a few.
    """
    totals = [member.working for member in members]
    floor = limits.LARGE * median(totals)
    if max(totals) - min(totals) < floor:
        return {}
    uneven = {}
    for function, seconds in spent.items():
        least, *_, most = ordered = [own + floor for own in sorted(seconds)]
        if most >= limits.UNEVEN_LOOP * least:
            uneven[function] = (
                ordered[-1 - max(1, int(limits.HIGHEST_MEMBERS * len(ordered)))] / least
            )
    # If nearly every function differs, the members got on at different speeds, and none waited.
    return uneven if len(uneven) < min(len(spent), limits.UNEVEN_FUNCTIONS) else {}

"""Whether a CPU profile has more of one function, or of all, and whether that cost time."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.diagnose.functions import (
    Excess,
    Peers,
    by_share_alone,
    in_one_function,
    largest_own,
    overall,
)
from fleetprof.analysis.diagnose.outcomes import Gap, Outcomes
from fleetprof.analysis.diagnose.servers import is_served_alike
from fleetprof.analysis.diagnose.spins import (
    Spins,
    mostly_sleeps,
    own_busy_waits,
    sounds_like_waiting,
    threads_awake,
)
from fleetprof.analysis.diagnose.tally import Tally, tallies
from fleetprof.analysis.peers import CROWD, Member, peers_of
from fleetprof.analysis.stats import z_threshold
from fleetprof.model.profiles import JIT_MAP

_TESTS_PER_MEMBER = 4


class MoreCpu(NamedTuple):
    excess: Excess
    cost_time: bool  # an outcome is the worse for it; if not, the member only differs
    largest: Sequence[Excess] = ()
    peers_waited: float | None = None
    spins: Sequence[str] = ()


class Profiles:
    """Of one group, which is one of `tests` in its run."""

    def __init__(self, outcomes: Outcomes, tests: int) -> None:
        self._outcomes, members = outcomes, outcomes.group.members
        self._profiled = profiled = [member for member in members if member.profiles]
        may_spin = outcomes.met and not outcomes.served and len(profiled) > 1
        self._spins = own_busy_waits(profiled) if may_spin else Spins()
        self._z = z_threshold(limits.RISK, tests * len(members) * _TESTS_PER_MEMBER)
        tallied = tallies(profiled, self._spins.functions) if len(profiled) > 1 else []
        self._tallies = {tally.member: tally for tally in tallied}
        self._everyone = Peers(tallied) if len(tallied) > CROWD else None

    def more_cpu(self, member: Member) -> MoreCpu | None:
        if not (tally := self._tallies.get(member)):
            return None
        peers = self._everyone or Peers(
            [self._tallies[peer] for peer in peers_of(member, self._profiled)]
        )
        outcomes, spins, gaps = self._outcomes, self._spins, self._outcomes.gaps[member]
        if any(g.slowdown < (limits.DID_MORE if g.metric else limits.ENDED_SOONER) for g in gaps):
            return None  # it used more CPU to get more done
        confirmed = any(
            gap.slowdown >= limits.CONFIRMED for gap in gaps if gap.metric or member.rank is None
        )
        waited = peers.spinning - tally.spinning - member.spinning
        awaited = waited >= limits.AWAITED * peers.working.median
        whole = overall(tally, peers, limits.ACROSS_THE_BOARD, self._z)
        one = in_one_function(tally, peers, self._z, outcomes.together and not awaited)
        if one and whole and _rest_is_slow_too(one, whole):
            one = None
        flat_out = spins.flat_out and not outcomes.on_demand
        if one and flat_out and _matches_one_of_two(one, tally, peers):
            one = None
        if one is None and flat_out and not confirmed and len(peers.tallies) > 1:
            one = by_share_alone(tally, peers, self._z)
        if (excess := one or whole) is None:
            return None
        if outcomes.together and not awaited and _is_kernel_noise(tally, peers, excess, gaps):
            return None
        if outcomes.group.app is None and excess.extra < limits.BUSIER_HOST * (member.wall or 0):
            return None  # between nearly idle hosts, a large ratio is still little time
        largest = [] if excess.shares else largest_own(tally, peers)
        if one is None and largest and largest[0].extra >= limits.NEARLY_ALL * excess.extra:
            excess = largest[0]
        # A runtime moves time between functions, as when it inlines one on some hosts only.
        growth = tally.working - peers.working.median
        is_moved = not (awaited or excess.shares) and growth < limits.ADDED_TIME * excess.extra
        if is_moved and not outcomes.met and not outcomes.on_demand:
            return None
        if _is_warm_up(tally, excess, gaps) or (
            confirmed and not awaited and _is_lost_in(excess, gaps)
        ):
            return None
        if confirmed:
            cost_time = True
        elif outcomes.together or (flat_out and one is None):
            cost_time = self._held_others_up(tally, peers, one, awaited)
        elif is_moved and growth <= 0:
            return None
        else:
            cost_time = awaited or (had_no_slack(member) and not outcomes.ended_sooner(member))
        spun = peers.spinning if awaited else None
        return MoreCpu(excess, cost_time, largest, spun, sorted(spins.functions))

    def _held_others_up(
        self, tally: Tally, peers: Peers, one: Excess | None, awaited: bool
    ) -> bool:
        """When all ran equally long, more time in one place can also mean waiting, or more done."""
        outcomes, spins, member = self._outcomes, self._spins, tally.member
        growth = tally.working / max(peers.working.median, peers.resolution)
        function = member.profiles[0].plain_name(one.cost.function) if one and one.cost else ""
        if outcomes.group.app is None or spins.hidden or sounds_like_waiting(function):
            return False
        by_luck = spins.flat_out or (spins.functions and one is None)
        if len(peers.tallies) == 1 and (growth < limits.MORE_THAN_ONE_PEER or by_luck):
            return (
                False  # with one peer, a gain in one function may just mirror its loss in another
            )
        if outcomes.on_demand:
            is_more = one is None or growth > limits.CONFIRMED or _is_shared(one, peers)
            return is_more and self._fills_its_time(tally) and is_served_alike(outcomes, member)
        if awaited:
            return one is None or growth > 1 or _is_shared(one, peers)
        if one is None and spins.flat_out:
            return False
        # What the others hardly run may be a loop in which this one waits for them.
        is_work = one is None or one.shares is not None or _is_shared(one, peers)
        # With no slack, the rest of its work gave way, or the others slept until it came.
        return is_work and (had_no_slack(member) or self._others_blocked(tally, peers))

    def _fills_its_time(self, tally: Tally) -> bool:
        """Whether it was busy all through, so that whoever gave it work had to wait."""
        windows = self._outcomes.group.windows
        length = median(one.seconds for one in windows) if windows else tally.member.wall
        return not length or tally.working >= limits.NO_SLACK * length or had_no_slack(tally.member)

    def _others_blocked(self, tally: Tally, peers: Peers) -> bool:
        """For longer than this member did, and on something other than a timer."""

        def blocked(member: Member) -> float:
            account = self._outcomes.account(member)
            entries = account.active.items() if account else ()
            return sum(s for e, s in entries if e.activity.cause in ("lock", "peer", "pipe"))

        theirs = median(blocked(one.member) for one in peers.tallies[:CROWD])
        longer = theirs - blocked(tally.member)
        return not mostly_sleeps(tally.member) and longer >= limits.AWAITED * peers.working.median


def _is_warm_up(tally: Tally, excess: Excess, gaps: list[Gap]) -> bool:
    if excess.extra >= limits.WARM_UP or any(g.slowdown >= limits.UNEXPLAINED_GAP for g in gaps):
        return False
    time = tally.member.profiles[0]
    compiled = {one.function for one in time.table.frames if JIT_MAP.fullmatch(one.module or "")}
    return not compiled.isdisjoint([excess.cost.function] if excess.cost else time.own)


def _is_lost_in(excess: Excess, gaps: list[Gap]) -> bool:
    """Milliseconds of CPU time do not explain seconds on the clock."""
    return all(
        not gap.metric and excess.extra < limits.CPU_IN_GAP * (gap.value - gap.usual.median)
        for gap in gaps
        if gap.slowdown >= limits.CONFIRMED
    )


def _is_shared(one: Excess, peers: Peers) -> bool:
    return one.usual.least >= limits.SHARED * peers.working.median


def had_no_slack(member: Member) -> bool:
    """Whether it ran, or queued to, for nearly all of its time."""
    awake = threads_awake(member) if member.wall else 0.0
    return max(awake, member.working / (member.wall or float("inf"))) >= limits.NO_SLACK


def _is_kernel_noise(tally: Tally, peers: Peers, excess: Excess, gaps: list[Gap]) -> bool:
    """Whether a program that lives in system calls differs only as equal ones do.

    Which of them pays for a wake-up or a packet depends on where the kernel placed each.
    """
    time, cost = tally.member.profiles[0], excess.cost
    is_own_code = cost and cost.depth is None and cost.function not in time.in_kernel
    if is_own_code or sum(time.in_kernel.values()) < limits.IN_THE_KERNEL * time.working_seconds:
        return False
    if cost and excess.seconds >= limits.KERNEL_FUNCTION * excess.usual.median:
        return False
    growth = tally.working / max(peers.working.median, peers.resolution)
    return max([growth, *(gap.slowdown for gap in gaps)]) < limits.KERNEL_OVERALL


def _matches_one_of_two(one: Excess, tally: Tally, peers: Peers) -> bool:
    """In a fixed time a slow peer has less of every other function, and drags a median of two."""
    if len(peers.tallies) != 2 or not one.cost:
        return False
    most = max(peer.of(one.cost) / peer.working for peer in peers.tallies)
    return one.seconds / tally.working <= limits.SAME_SHARE * most


def _rest_is_slow_too(one: Excess, whole: Excess) -> bool:
    usual = whole.usual.median - one.usual.median
    rest = (whole.seconds - one.seconds) / usual if usual > 0 else 0.0
    return rest >= limits.ACROSS_THE_BOARD and one.ratio is not None and one.ratio / rest < rest

"""Whether one member stands out from its peers by more than chance, and in which function.

Two kinds of chance are allowed for: sampling, and the spread among the peers themselves. A
difference must also be large, since hosts that agree to 2% make any z-score look impressive.
"""

import functools
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, median
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.frames import is_nameless, is_own, is_stripped
from fleetprof.analysis.diagnose.tally import FunctionCost, Tally, median_variance
from fleetprof.analysis.peers import CROWD
from fleetprof.analysis.stats import spread, t_tail
from fleetprof.model.profiles import Frame

# The kernel charges these to whichever process is running, in bursts.
_INCIDENTAL = re.compile(
    r"\w*(?:interrupt|sysvec|softirq|irq_exit|irq_event|spin_unlock_irq|task_switch|nanosleep)[\w.]*"
    r"|_*schedule"
)


@dataclass(frozen=True, slots=True)
class PeerStats:
    """What the peers have of one quantity."""

    median: float
    least: float
    spread: float  # of the logarithms
    count: int

    @classmethod
    def of(cls, values: Sequence[float], floor: float = 1e-12) -> "PeerStats":
        logs = [math.log(max(value, floor)) for value in values]
        return cls(median(values), min(values), spread(logs), len(values))

    def exceeded(self, value: float, factor: float, z: float = limits.SPREADS) -> bool:
        if self.median <= 0:
            return value > 0
        return value >= factor * self.median and math.log(value / self.median) >= z * self.spread


class Excess(NamedTuple):
    cost: FunctionCost | None  # None: all working time
    seconds: float
    usual: PeerStats
    # Its share of the member's CPU time, and of its peers', where their seconds do not compare.
    shares: tuple[float, float] | None = None

    @property
    def ratio(self) -> float | None:
        return self.seconds / self.usual.median if self.usual.median else None

    @property
    def extra(self) -> float:
        return self.seconds - self.usual.median


class Peers:
    """The medians of a set of tallies, each worked out once."""

    def __init__(self, tallies: list[Tally]) -> None:
        self.tallies = tallies
        self.resolution = median(tally.resolution for tally in tallies)
        self.working = PeerStats.of([tally.working for tally in tallies], self.resolution)
        self.spinning = median(tally.spinning + tally.member.spinning for tally in tallies)
        self.median_of = functools.cache(self._median_of)
        self.seconds_and_odds = functools.cache(self._seconds_and_odds)

    def _median_of(self, cost: FunctionCost) -> float:
        return median([tally.seconds.get(cost, 0.0) for tally in self.tallies])

    def _seconds_and_odds(self, cost: FunctionCost) -> tuple[PeerStats, PeerStats]:
        seconds = PeerStats.of([tally.of(cost) for tally in self.tallies], self.resolution)
        return seconds, PeerStats.of([_odds(tally, cost) for tally in self.tallies])


def overall(tally: Tally, peers: Peers, factor: float, z: float) -> Excess | None:
    excess = Excess(None, tally.working, peers.working)
    stands_out = peers.working.exceeded(tally.working, factor) and _z(excess, tally, peers) >= z
    return excess if stands_out else None


def in_one_function(tally: Tally, peers: Peers, z: float, fixed_time: bool) -> Excess | None:
    """The function that grew against the rest of the member's own profile.

    Going by the rest cancels whatever slows a whole host. When the time is fixed, a function
    that takes twice as long gains far less than twice the seconds, as the rest gives way.
    """
    scored = []
    for cost, seconds in tally.seconds.items():
        if seconds < limits.LARGE * tally.working:
            continue
        # Most functions are well within sampling noise, and a run can have thousands of windows.
        if seconds - peers.median_of(cost) < math.sqrt(tally.resolution * seconds):
            continue
        usual, odds = peers.seconds_and_odds(cost)
        excess = Excess(cost, seconds, usual)
        rest = peers.working.median - usual.median
        if (
            excess.extra < _least_extra(excess, tally, peers)
            or rest < limits.LEAST_EXTRA * peers.working.median
        ):
            continue
        own_odds = _odds(tally, cost)
        if own_odds < limits.AGAINST_THE_REST * odds.median:
            continue
        score = math.log(own_odds / odds.median) / _odds_error(excess, rest, tally, peers)
        by_seconds = usual.exceeded(seconds, limits.SLOW_FUNCTION) and _z(excess, tally, peers) >= z
        # Sampling moves time from one function to another, but adds none to the whole.
        borne_out = tally.working - peers.working.median >= limits.BORNE_OUT * excess.extra
        by_share = odds.exceeded(own_odds, limits.SLOW_FUNCTION) and (
            (score >= z and (borne_out or score >= z * _roughness(tally, peers, cost)))
            or _clear_of_the_scatter(excess, score, tally, peers, z, borne_out)
        )
        least = 1.0 if fixed_time else limits.SECONDS_BY_SHARE
        if by_seconds or (by_share and usual.exceeded(seconds, least, z=limits.LIKELY)):
            scored.append((score, excess))
    return _innermost(scored, tally, peers) if scored else None


def by_share_alone(tally: Tally, peers: Peers, z: float) -> Excess | None:
    """For a member that ran as long as its peers, but got less of a core.

    The usual seconds are what the peers need beside as much of the other functions.
    """
    if tally.working > limits.LESS_OF_A_CORE * peers.working.median:
        return None
    least, most = limits.MAJOR * tally.working, (1 - limits.MAJOR) * tally.working
    scored = []
    for cost, seconds in tally.seconds.items():
        if cost.depth is not None or not least < seconds < most:
            continue
        usual, odds = peers.seconds_and_odds(cost)
        own_odds, rest = _odds(tally, cost), peers.working.median - usual.median
        if usual.least < limits.SHARED * min(peer.working for peer in peers.tallies):
            continue
        if not odds.exceeded(own_odds, limits.SLOW_FUNCTION) or not _rest_is_in_proportion(
            tally, peers, cost
        ):
            continue
        measured = Excess(cost, seconds, usual)
        score = math.log(own_odds / odds.median) / _odds_error(measured, rest, tally, peers)
        if score >= z or _clear_of_the_scatter(measured, score, tally, peers, z, False):
            expected = replace(usual, median=seconds * odds.median / own_odds)
            shares = seconds / tally.working, odds.median / (1 + odds.median)
            scored.append((score, Excess(cost, seconds, expected, shares)))
    return max(scored, key=lambda entry: entry[0])[1] if scored else None


def _rest_is_in_proportion(tally: Tally, peers: Peers, slow: FunctionCost) -> bool:
    """Or else the share has grown only because something else, such as a wait, is missing."""

    def part(one: Tally, cost: FunctionCost) -> float:
        return one.of(cost) / max(one.working - one.of(slow), one.resolution)

    others = {p for one in (tally, *peers.tallies) for p in one.seconds if p.depth is None} - {slow}
    usual = {cost: median(part(peer, cost) for peer in peers.tallies) for cost in others}
    # Of two functions, nothing says whether this one is slower or the other faster.
    if sum(share >= limits.SHARED for share in usual.values()) < 2:
        return False
    return all(
        abs(part(tally, cost) - share) < limits.IN_PROPORTION for cost, share in usual.items()
    )


def largest_own(tally: Tally, peers: Peers) -> list[Excess]:
    """The functions with the most extra time of their own, the largest first."""
    own = (cost for cost in tally.seconds if cost.depth is None)
    found = [Excess(cost, tally.of(cost), peers.seconds_and_odds(cost)[0]) for cost in own]
    found = [excess for excess in found if excess.extra >= limits.LARGE * peers.working.median]
    return sorted(found, key=lambda excess: (-excess.extra, _name(excess)))


def _clear_of_the_scatter(
    excess: Excess, score: float, tally: Tally, peers: Peers, z: float, borne_out: bool
) -> bool:
    """Student's test, with the noise that the hosts show rather than the most there could be."""
    if excess.cost is None or excess.usual.median < limits.MAJOR * peers.working.median:
        return False
    share, freedom = scatter(tally, peers.tallies, excess.cost)
    risk = NormalDist().cdf(-z) * (limits.LAXER if borne_out else 1)
    return (
        freedom > 0 and t_tail(score / math.sqrt(max(share, limits.LEAST_SCATTER)), freedom) <= risk
    )


def _roughness(tally: Tally, peers: Peers, cost: FunctionCost) -> float:
    """Hosts that share cores and caches can differ by more than sampling gives: by this factor."""
    return math.sqrt(scatter(tally, peers.tallies[:CROWD], cost)[0])


def scatter(suspect: Tally, peers: list[Tally], cost: FunctionCost) -> tuple[float, int]:
    """The variance that a group's profiles show, as a share of Poisson's; its degrees of freedom.

    Counts are as noisy as Poisson's only where calls are briefer than the gap between samples.
    A timer measures a longer call to within one sample, with as little as a twentieth of that.
    The suspect's time in `cost` is what is on trial, and plays no part.
    """
    if cost.depth is not None:
        return 1.0, 0  # a caller's time overlaps that of the other functions
    peers = [peer for peer in peers if peer is not suspect]
    least = limits.LARGE * median(peer.working for peer in peers)
    own = [other for other in suspect.seconds if other.depth is None and other != cost]
    others = [other for other in own if median(peer.of(other) for peer in peers) >= least]
    everyone = [suspect, *peers]
    rests = [[tally.of(other) for other in others] for tally in everyone]
    small = [t.working - t.of(cost) - sum(row) for t, row in zip(everyone, rests, strict=True)]
    if median(small) >= least:
        rests = [[*row, max(more, 0.0)] for row, more in zip(rests, small, strict=True)]
    shares = [[peer.of(cost), max(peer.working - peer.of(cost), 0.0)] for peer in peers]
    parts = _pearson(rests, everyone), _pearson(shares, peers)
    freedom = sum(count for _, count in parts)
    return sum(squares for squares, _ in parts) / max(freedom, 1), freedom


def _pearson(seconds: list[list[float]], tallies: list[Tally]) -> tuple[float, int]:
    """Chi-squared for rows that should be in proportion, and its degrees of freedom."""
    rows = [
        [spent / tally.resolution for spent in row]
        for row, tally in zip(seconds, tallies, strict=True)
        if any(row)
    ]
    columns = [sum(column) for column in zip(*rows, strict=True)]
    whole, squares = sum(columns), 0.0
    for row in rows:
        for count, column in zip(row, columns, strict=True):
            if expected := sum(row) * column / whole:
                squares += (count - expected) ** 2 / expected
    return squares, max(len(rows) - 1, 0) * (sum(map(bool, columns)) - 1)


def _least_extra(excess: Excess, tally: Tally, peers: Peers) -> float:
    """The least extra time that is blamed: more for a function that the peers hardly run.

    Such a function can come and go by a tenth of the whole when hosts compete for cores.
    """
    whole = peers.working.median
    if excess.usual.median >= limits.SHARED * whole:
        return limits.LEAST_EXTRA * whole
    name = tally.member.profiles[0].plain_name(_name(excess))
    is_incidental = _INCIDENTAL.fullmatch(name)
    return (limits.LEAST_EXTRA_INCIDENTAL if is_incidental else limits.LEAST_EXTRA_UNSHARED) * whole


def _innermost(scored: list[tuple[float, Excess]], tally: Tally, peers: Peers) -> Excess:
    """A caller is as slow as its slow callee, so it is blamed only if it is slow besides."""
    named = [entry for entry in scored if not is_nameless(_name(entry[1]))] or scored
    top, best = max(named, key=lambda entry: (entry[0], _depth(entry[1]), _name(entry[1])))
    growth = best.extra / max(best.usual.median, peers.resolution)
    inner = [best]
    for score, excess in named:
        # Where the peers hardly run either, too few of their samples decide the scores.
        is_new = best.usual.median <= limits.LARGE * best.seconds
        is_whole = is_new and excess.extra >= limits.NEARLY_ALL * best.extra
        if (score < limits.AS_STRONG * top and not is_whole) or _depth(excess) <= _depth(best):
            continue
        usual = max(best.usual.median - excess.usual.median, 0.0)
        seconds = max(best.seconds - excess.seconds, 0.0)
        besides = Excess(None, seconds, PeerStats(usual, usual, 0, 1))
        if (
            besides.extra < limits.CALLER_GROWTH * growth * usual
            or _z(besides, tally, peers) < limits.LIKELY
            or is_whole
        ):
            inner.append(excess)
    deepest = max(inner, key=_innerness)
    # A library's entry point says more than the stripped function below it, whose time it has.
    above = (one for one in inner if one.seconds >= limits.NEARLY_ALL * deepest.seconds)
    legible = [one for one in above if is_own(Frame(_name(one)))]
    return max(legible, key=_innerness) if legible and is_stripped(_name(deepest)) else deepest


def _innerness(excess: Excess) -> tuple[float, float, str]:
    return _depth(excess), excess.extra, _name(excess)


def _odds(tally: Tally, cost: FunctionCost) -> float:
    seconds = tally.of(cost)
    return (seconds + tally.resolution) / (max(tally.working - seconds, 0.0) + tally.resolution)


def _odds_error(excess: Excess, rest: float, tally: Tally, peers: Peers) -> float:
    def variance(part: float, other: float, resolution: float) -> float:
        return resolution / (part + resolution) + resolution / (max(other, 0.0) + resolution)

    own = variance(excess.seconds, tally.working - excess.seconds, tally.resolution)
    theirs = variance(excess.usual.median, rest, peers.resolution)
    return math.sqrt(own + theirs * median_variance(len(peers.tallies)))


def _z(excess: Excess, tally: Tally, peers: Peers) -> float:
    """Counts of samples are at worst Poisson, whose square root has a constant variance."""
    error = math.sqrt(tally.resolution + peers.resolution * median_variance(len(peers.tallies))) / 2
    return (math.sqrt(excess.seconds) - math.sqrt(excess.usual.median)) / error


def _depth(excess: Excess) -> float:
    return math.inf if excess.cost is None or excess.cost.depth is None else excess.cost.depth


def _name(excess: Excess) -> str:
    return excess.cost.function if excess.cost else ""

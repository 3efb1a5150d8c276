"""From two sides' values to a ratio, an interval and a verdict on each quantity."""

import math
from collections.abc import Callable
from statistics import fmean, stdev

from fleetprof.analysis.compare.changes import FEWEST_ROUNDS, Change
from fleetprof.analysis.compare.intervals import (
    CHOICE,
    FEWEST_PAIRS,
    apart,
    effective_tests,
    interval,
    rounds_for,
    without_outliers,
)
from fleetprof.analysis.compare.pairs import Pair
from fleetprof.analysis.wording import percent_change
from fleetprof.model.selection import over_rounds

NEGLIGIBLE = 1.02  # a smaller change is not called one, however steady the rounds are
ALIKE = 1.05  # "same" needs the whole interval within this, or within the metric's own limit
RISK = 0.05

# By what factor the load could have slowed a pair: on the candidate's side, or else on the base's.
Excuse = Callable[[Pair, bool], float]


def changes_of(
    quantities: list[list[Pair]], excuse: Excuse | None = None, candidates: int = 1
) -> list[Change]:
    """The risk of a false alarm is shared out among all that decide, or many would raise one."""
    tests = candidates * _tests(quantities)
    changes = []
    for pairs in quantities:
        risk = RISK / max(tests, 1) if pairs[0].quantity.decides else RISK
        hosts = sum(pair.host is not None for pair in pairs)
        # The hosts that are judged alone have one share between them.
        ways = len(pairs) - hosts + bool(hosts)
        shares = [ways * hosts if pair.host else ways for pair in pairs]
        judged = [
            _excused(change_of(pair, risk / share), pair, excuse)
            for pair, share in zip(pairs, shares, strict=True)
        ]
        changes.append(max(judged, key=_gravity))
    order = ("runtime", "metric", "energy", "counter")
    return sorted(changes, key=lambda change: order.index(change.kind))


def _tests(quantities: list[list[Pair]]) -> float:
    """How many share the risk. Only rounds that took turns show which quantities move in step."""
    alone = 0
    by_turns: dict[int, list[list[float]]] = {}
    for pairs in quantities:
        first, *others = pairs
        if not first.quantity.decides or not any(map(_can_alarm, pairs)):
            continue
        has_turns = first.paired and len(first.base) >= FEWEST_PAIRS
        if has_turns and not others and min(first.base + first.run) > 0:
            gaps = [after - before for before, after in zip(*_logs(first), strict=True)]
            by_turns.setdefault(len(gaps), []).append(gaps)
        else:
            alone += 1
    return alone + sum(map(effective_tests, by_turns.values()))


def change_of(pair: Pair, risk: float = RISK) -> Change:
    change = _judged(pair, risk)
    if change.verdict == "inconclusive" and change.decides and change.interval:
        # Outliers may not hide a regression. Nor may leaving them out acquit: they can be one.
        for ours, theirs in without_outliers(*_logs(pair), pair.paired):
            rest = pair._replace(
                base=[pair.base[n] for n in ours], run=[pair.run[n] for n in theirs]
            )
            out = (len(pair.base + pair.run) - len(ours + theirs)) // (2 if pair.paired else 1)
            if (steady := _judged(rest, risk / (10 * out**2))).verdict == "slower":
                return steady._replace(outliers=out)
        if change.loss > 0 and (ends := apart(*_logs(pair), risk)):
            return change._replace(verdict="slower", interval=(_exp(ends[0]), _exp(ends[1])))
        return change._replace(rounds_needed=_rounds_needed(change, risk))
    if change.verdict == "same" and change.decides and not pair.same_hosts:
        return change._replace(
            verdict="inconclusive", why="the sides differ in how many hosts ran it"
        )
    return change


def _judged(pair: Pair, risk: float) -> Change:
    quantity, base, run = pair.quantity, over_rounds(pair.base), over_rounds(pair.run)
    change = Change(
        *(quantity.name, quantity.kind, quantity.app, quantity.unit, quantity.better, base, run),
        ratio=run / base if base > 0 and run >= 0 else None,
        interval=None,
        verdict="inconclusive",
        decides=quantity.decides,
        base_rounds=len(pair.base),
        run_rounds=len(pair.run),
        base_range=(min(pair.base), max(pair.base)),
        run_range=(min(pair.run), max(pair.run)),
        over_hosts=pair.over_hosts,
        host=pair.host,
        fail_above=quantity.fail_above,
        why=quantity.why_not,
        window=quantity.window,
    )
    if not change.has_rounds_enough or quantity.was_cut:
        return change
    if min(pair.base + pair.run) > 0:
        low, high = interval(*_logs(pair), risk, pair.paired)
        change = change._replace(interval=(_exp(low), _exp(high)))
        is_change = (low > 0 or high < 0) and abs(math.log(run / base)) >= math.log(NEGLIGIBLE)
        # That all quantities are the same needs each to be, so here nothing is widened.
        low, high = interval(*_logs(pair), RISK * (CHOICE if pair.paired else 1), pair.paired)
        is_same = max(-low, high) <= math.log(_alike(change))
    else:
        # Zero has no logarithm, but errors that go from none to many are a change.
        low, high = interval(pair.base, pair.run, risk, pair.paired)
        is_change = (low > 0 or high < 0) and abs(run - base) >= (NEGLIGIBLE - 1) * abs(base)
        is_change |= _left_zero(pair.base, pair.run, risk) or _left_zero(pair.run, pair.base, risk)
        is_change |= quantity.better == "higher" and run < base and _stalled(pair)
        is_same = max(-low, high) <= (_alike(change) - 1) * abs(base)
    if not is_change:
        return change._replace(verdict="same") if is_same else change
    if not change.decides:
        return change._replace(verdict="higher" if run > base else "lower")
    return change._replace(verdict="slower" if change.loss > 0 else "faster")


def _logs(pair: Pair) -> tuple[list[float], list[float]]:
    return list(map(math.log, pair.base)), list(map(math.log, pair.run))


def _exp(power: float) -> float:
    return math.exp(max(-700.0, min(power, 700.0)))


def _alike(change: Change) -> float:
    return max(ALIKE, 1 + (change.fail_above or 0))


def _can_alarm(pair: Pair) -> bool:
    return min(len(pair.base), len(pair.run)) >= FEWEST_ROUNDS and any(pair.base + pair.run)


def _left_zero(zeros: list[float], others: list[float], risk: float) -> bool:
    """Counts of errors vary too much for a mean, so this asks in how many rounds there are any."""
    some = sum(map(bool, others))
    chance = math.comb(len(others), some) / math.comb(len(zeros + others), some)  # Fisher's test
    return not any(zeros) and (some == len(others) or chance < risk / 2)


def _stalled(pair: Pair) -> bool:
    """A round that got nothing done, where the base is never near that, is no noise."""
    return min(pair.run) == 0 and fmean(pair.base) > 6 * stdev(pair.base)


def _rounds_needed(change: Change, risk: float) -> int | None:
    """To show that a change of this size is one, or that it is within what counts as the same."""
    assert change.interval and change.ratio
    size, margin = abs(math.log(change.ratio)), math.log(change.interval[1] / change.ratio)
    room = max(math.log(_alike(change)) - size, size if size >= math.log(NEGLIGIBLE) else 0)
    # A margin of just that room would settle it only every other time.
    return rounds_for(margin, min(change.base_rounds, change.run_rounds), 0.75 * room, risk)


def _excused(change: Change, pair: Pair, excuse: Excuse | None) -> Change:
    if not excuse or change.verdict not in ("slower", "faster") or not change.slowdown_interval:
        return change
    low, high = change.slowdown_interval
    factor = excuse(pair, change.verdict == "slower")
    least = max(NEGLIGIBLE, low, 1 / high)
    if pair.paired and change.slowdown:
        # Chance load is in the interval of rounds that took turns, and would count twice.
        least = max(least, change.slowdown / ALIKE, 1 / change.slowdown / ALIKE)
    if factor < least:
        return change
    why = f"the load differed, which alone could make a side {percent_change(factor)[1:]} slower"
    return change._replace(verdict="inconclusive", why=why)


def _gravity(change: Change) -> tuple[int, float, float]:
    """Among hosts, the worst news; but a doubt that is only about a gain hides no sure one."""
    ends = change.slowdown_interval
    is_open = change.verdict == "inconclusive" and (ends is None or ends[1] > _alike(change))
    rank = {"slower": 4, "faster": 2, "same": 0}.get(change.verdict, 3 if is_open else 1)
    # The worst host is never better than the mean, so that stands only for what no host shows.
    # Of sure losses the largest stands, or one within the limit would hide one over it.
    is_host = change.over_hosts != "mean"
    if change.verdict == "slower":
        return rank, round(change.loss, 9), is_host
    return rank, is_host, change.loss

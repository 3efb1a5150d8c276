"""Why one side is slower: its account of wall time, explained against the other's."""

import math
from collections.abc import Collection, Iterator, Sequence
from statistics import median
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account import running
from fleetprof.analysis.account.entries import Account, Entry
from fleetprof.analysis.compare.accounts import Accounts
from fleetprof.analysis.compare.changes import Change
from fleetprof.analysis.diagnose.explain import Explanation, explain
from fleetprof.analysis.diagnose.follow import follow
from fleetprof.analysis.diagnose.links import Traffic
from fleetprof.analysis.diagnose.sentences import evidence, phrase
from fleetprof.analysis.diagnose.usual import Usual
from fleetprof.analysis.wording import amount, factor, seconds
from fleetprof.model.selection import rounds_of
from fleetprof.model.wall_profiles import context_of
from fleetprof.model.wall_time import Activity, Endpoint, TimeCause

_SAME_WORK = 0.05  # a smaller difference in the work done is not worth a word


class Why(NamedTuple):
    """Seconds are thread-seconds in a mean round or iteration. What is not known is None."""

    text: str  # one sentence, whole by itself
    evidence: tuple[str, ...]  # the waits that led there, or what was ruled out
    cause: TimeCause
    app: str | None
    host: str | None  # None: the seconds are summed over the app's hosts
    function: str | None
    target: str | None
    holder: str | None
    culprit: str | None
    base_seconds: float | None
    run_seconds: float | None
    window: str | None  # the name of the harness's window that it is of


class _Gap(NamedTuple):
    """One app's accounts on the slower and the faster side, and what holds the difference."""

    app: str | None
    host: str | None
    slow: Account
    fast: Account
    work: float  # that the slower side did, as a share of the other's
    found: Explanation

    @property
    def before(self) -> float:
        """The faster side's seconds in what was found, with those that may have been."""
        found, fast = self.found, self.fast
        if found.activity and found.activity.state != "running":
            return self._waited(found.activity, {found.function, None} if found.function else None)
        if found.cause == "cpu" and found.function:
            return running.by_function(fast).get(found.function, 0.0)
        return (found.usual or 0.0) * _width(fast) / _width(self.slow)

    @property
    def is_bound(self) -> bool:
        """Whether `before` has waits that were too brief for their stacks to be taken."""
        activity = self.found.activity
        return bool(activity and self.found.function and self._waited(activity, {None}))

    def _waited(self, activity: Activity, functions: Collection[str | None] | None) -> float:
        def is_alike(entry: Entry) -> bool:
            own = entry.activity
            return (
                (own.state, own.cause) == (activity.state, activity.cause)
                and own.state != "running"
                and own.is_idle == activity.is_idle
                and self.found.process in (None, entry.process)
                and (functions is None or entry.function in functions)
                and (own.state == "queued" or own.target == activity.target)
            )

        # A background thread may wait alike, and then is no part of either figure.
        has_active = any(one.is_active for one in self.slow.seconds if is_alike(one))
        has_idle = any(one.is_idle for one in self.slow.seconds if is_alike(one))
        return self.fast.total(
            lambda entry: is_alike(entry) and not (entry.is_idle and has_active and has_idle)
        )


def why(base: Accounts, run: Accounts, change: Change, changes: Sequence[Change]) -> Why | None:
    """Of a change that is `slower` or `faster`. None unless both sides have its app's waits."""
    is_slower = change.verdict != "faster"
    slow, fast = (run, base) if is_slower else (base, run)
    gaps = []
    for app in [change.app] if change.app else slow.by_app:
        if (own := slow.of(app, change.host)) and (other := fast.of(app, change.host)):
            work = _work(own, other, _rate_ratio(change, changes, is_slower))
            gaps.append(_gap(app, change.host, own, other, work))
    if not gaps:
        return None
    gap = max(gaps, key=lambda one: one.found.seconds / one.work - one.before)
    gap, trail, link = _followed(gap, slow, fast)
    found, activity, labels = gap.found, gap.found.activity, (slow.side.label, fast.side.label)
    both = (gap.before, found.seconds) if activity else (None, None)
    return Why(
        _sentence(gap, *labels) + (f"; {link}" if link else ""),
        (*trail, *([] if activity else evidence(found, labels[1]))),
        "network" if link else found.cause,
        gap.app,
        gap.host,
        found.function,
        activity.target if activity else None,
        str(activity.holder) if activity and activity.holder else None,
        found.culprit,
        both[not is_slower],
        both[is_slower],
        change.window,
    )


def _rate_ratio(change: Change, changes: Sequence[Change], is_slower: bool) -> float | None:
    """The slower side's rate over the other's, where a rate tells how much work each did.

    A runtime is of equal work. A latency tells nothing, since its tail may grow alone.
    """
    alike = (one for one in changes if (one.app, one.window) == (change.app, change.window))
    rates = (one for one in (change, *alike) if one.decides and one.better == "higher")
    rate = next((one for one in rates if one.verdict == change.verdict), None)
    if change.kind == "runtime" or not rate or not rate.ratio or not 0 < rate.ratio < math.inf:
        return None
    return rate.ratio if is_slower else 1 / rate.ratio


def _work(slow: Account, fast: Account, rate_ratio: float | None) -> float:
    longer = (slow.length / _width(slow)) / (fast.length / _width(fast))
    return min(1.0, rate_ratio * longer) if rate_ratio else 1.0


def _width(account: Account) -> float:
    """How many hosts, ranks or tasks it sums."""
    return len(account.executions) / max(1, len(rounds_of(account.executions)))


def _gap(
    app: str | None,
    host: str | None,
    slow: Account,
    fast: Account,
    work: float,
    lost: float | None = None,
) -> _Gap:
    usual = Usual([fast.scaled(_width(slow) / _width(fast))])
    return _Gap(app, host, slow, fast, work, explain(slow, usual, work, lost))


def _followed(gap: _Gap, slow: Accounts, fast: Accounts) -> tuple[_Gap, list[str], str | None]:
    """From a client's wait to the link, or to its server's own gap; with how it got there."""
    peer = gap.found.activity and gap.found.activity.peer
    if not peer:
        return gap, [], None
    source = follow(Traffic(slow.side.run, slow.side.executions), gap.slow, gap.found)
    if link := _longer_round_trip(gap, peer) or source.link:
        return gap, [], link
    if source.app in (None, gap.app):
        return gap, [], None
    host = source.host if any(one.host == source.host for one in fast.by_app[source.app]) else None
    own, other = slow.of(source.app, host), fast.of(source.app, host)
    if not own or not other:
        return gap, [], None
    work = gap.work  # the server's own count of requests lacks those of brief connections
    lost = sum(own.active.values()) / work - sum(other.active.values())
    # The server is to blame only if it lost a fair part of what its clients did.
    waited = min(gap.found.seconds / gap.work - gap.before, own.length / work)
    if lost <= 0 or lost < limits.SERVER_AT_WORK * min(waited, own.length / work - other.length):
        return gap, [], None
    served = _gap(source.app, host, own, other, work, lost)
    if not served.found.activity:
        return gap, [], None
    return served, [f"{_sentence(gap, slow.side.label, fast.side.label)}."], None


def _longer_round_trip(gap: _Gap, peer: Endpoint) -> str | None:
    own, other = (list(_round_trips(one, peer)) for one in (gap.slow, gap.fast))
    if not own or not other:
        return None
    now, before = median(own), median(other)
    if now < limits.LINK_DELAY * before + limits.LINK_DELAY_SECONDS:
        return None
    return f"a round trip takes {amount(now, 's')}, against {amount(before, 's')}"


def _round_trips(account: Account, peer: Endpoint) -> Iterator[float]:
    for context in filter(None, map(context_of, account.executions)):
        own = (one for one in context.connections if one.remote == peer)
        yield from (one.least_rtt for one in own if one.least_rtt)


def _sentence(gap: _Gap, slow: str, fast: str) -> str:
    where = " on ".join(filter(None, (gap.app, gap.host))) or "the hosts"
    text = f"In {slow} ({where}), {phrase(gap.found)}"
    if not gap.found.activity:
        return text
    text += f", against {'at most ' * gap.is_bound}{seconds(gap.before)} in {fast}"
    is_same_work = gap.work > 1 - _SAME_WORK
    return text if is_same_work else f"{text}, which did {factor(1 / gap.work)} the work"

"""What limits an app that has no peers, where that is more than its account says at a glance."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.entries import Account, Entry, account_of, typical_round
from fleetprof.analysis.account.running import reclaiming
from fleetprof.analysis.diagnose.barriers import is_for_a_member
from fleetprof.analysis.diagnose.busy_hosts import busy_hosts
from fleetprof.analysis.diagnose.explain import Explanation, limit_of, on_cpu
from fleetprof.analysis.diagnose.follow import Source, follow
from fleetprof.analysis.diagnose.links import Traffic
from fleetprof.analysis.diagnose.pace import seconds_by_thread
from fleetprof.analysis.diagnose.sentences import DOINGS
from fleetprof.analysis.diagnose.subjects import named, with_variant
from fleetprof.analysis.diagnose.usual import Usual
from fleetprof.analysis.findings import Finding
from fleetprof.analysis.wording import amount, seconds
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import Selection, grouped
from fleetprof.model.wall_profiles import context_of, wall_times

_MOST_HOSTS = 8  # of an app that are looked at: they must all agree
_MOST_EXECUTIONS = 32  # of an app on one host
_FROM_OUTSIDE = ("quota", "affinity", "contention", "memory", "stopped", "network")
_LIMITS = {
    "cpu": "one thread",
    "gc": "garbage collection",
    "quota": "its CPU quota",
    "affinity": "the CPUs that it may use",
    "contention": "other processes",
    "memory": "memory",
    "disk": "a disk",
    "network": "the network",
    "peer": "a peer",
    "lock": "a lock",
    "pipe": "a pipe",
    "sleep": "a timer",
    "stopped": "being stopped",
}


class _Limit(NamedTuple):
    account: Account  # of the app that is limited, on one host
    found: Explanation  # of that account
    source: Source
    thread: tuple[str, float] | None = None  # the source's saturated one, and its share of the time
    hosts: Sequence[str] = ()  # all those on which the app has this limit

    @property
    def app(self) -> str | None:
        return self.account.executions[0].app

    @property
    def is_from_outside(self) -> bool:
        found = self.source.explanation
        is_held = found.cause == "lock" and found.activity and found.activity.holder
        return found.cause in _FROM_OUTSIDE or bool(is_held)

    @property
    def order(self) -> tuple[bool, int, float]:
        share = min(1.0, self.found.in_all / self.account.length)
        return self.is_from_outside, len(self.source.trail), share


def bottlenecks(run: StoredRun) -> Iterator[Finding]:
    if not run.apps:
        yield from busy_hosts(run)
        return
    found = []
    for variant, part in Selection(run, without=run.lost_hosts).by_variant().items():
        executions = [one for one in part.counted if one.app]
        if not any(wall_times(executions)):
            continue
        traffic, apps = Traffic(run, executions), grouped(executions, lambda one: one.app)
        limited = [limit for own in apps.values() if (limit := _of_app(traffic, own))]
        found += [(variant, limit) for limit in _one_of_each_chain(traffic, apps, limited)]

    def what(pair: tuple[str | None, _Limit]) -> tuple[object, ...]:
        return pair[1].app, pair[1].source.app, pair[1].source.explanation.cause

    for alike in grouped(found, what).values():
        variant, limit = max(alike, key=lambda pair: pair[1].order)
        yield _finding(limit, variant, [name for name, _ in alike if name and name != variant])


def _of_app(traffic: Traffic, executions: list[Execution]) -> _Limit | None:
    """On several hosts, only a limit that all have, from outside or in their one server."""
    hosts, found = list(grouped(executions, lambda one: one.host).values()), []
    for own in hosts[:: -(-len(hosts) // _MOST_HOSTS)]:
        if not (limit := _on_host(traffic, typical_round(own)[:_MOST_EXECUTIONS])):
            return None
        found.append(limit)
    first, places = found[0], {(one.source.host, one.source.app) for one in found}
    if len({one.source.explanation.cause for one in found}) > 1:
        return None
    if len(places) > 1 and not first.is_from_outside:
        return None
    lead = max(found, key=lambda one: one.order)
    return lead._replace(hosts=[one.source.host for one in found])


def _on_host(traffic: Traffic, executions: list[Execution]) -> _Limit | None:
    account = account_of(executions)
    if account is None or account.length < limits.LIMIT_SECONDS * len(account.executions):
        return None
    for found in _suspects(account):
        source = follow(traffic, account, found)
        if is_for_a_member(traffic, executions[0], found) and not source.link:
            continue
        if source.trail and _only_shares_cores(traffic, source):
            source = _by_running(traffic, source, executions[0].round)
        thread = _saturated(traffic, source) if source.explanation.cause == "cpu" else None
        limit = _Limit(account, found, source, thread)
        if _is_news(traffic, limit):
            return limit
    return None


def _suspects(account: Account) -> Iterator[Explanation]:
    """A wait comes first: half of the time lost to a quota says more than the half that is left."""

    def is_wait(entry: Entry) -> bool:
        return entry.activity.state != "running" and entry.activity.cause != "sleep"

    least = limits.LIMIT_SHARE * max(account.length, sum(account.active.values()))
    parts = grouped(account.active, lambda e: e.activity.cause if is_wait(e) else e.activity.state)
    seconds_of = {part: {e: account.active[e] for e in own} for part, own in parts.items()}
    sums = {part: sum(own.values()) for part, own in seconds_of.items()}
    # Paging is partly a wait, and partly the kernel's work.
    reclaim = reclaiming(account)
    paging = sums.get("memory", 0.0) + reclaim
    sums["memory"] = paging
    for part in sorted(sums, key=lambda p: (p == "running", -sums[p])):
        # A thread that queues for half of the time has still no time to spare.
        if part != "blocked" and (part == "running" or sums[part] >= least):
            found = limit_of(replace(account, seconds=seconds_of.get(part, {})))
            if part == "memory" and 2 * reclaim > paging:
                found = on_cpu(account, Usual([]), paging)
            if found and found.cause == "memory":
                found = found._replace(in_all=paging)
            if found and (found.cause == "cpu" or found.in_all >= least):
                yield found


def _is_news(traffic: Traffic, limit: _Limit) -> bool:
    source, client = limit.source, limit.account.executions[0]
    found = source.explanation
    if (activity := found.activity) is None:
        return False
    # A proxy's wait for one server of many may be a small part of its client's time.
    held = found.seconds if source.link else found.in_all
    if (
        (source.trail or source.link)
        and held < limits.LIMIT_SHARE * limit.account.length
        and not limit.thread
    ):
        return False
    if found.cause == "cpu":  # a command that computes is no news; a server with no time left is
        return limit.thread is not None or (
            bool(source.trail)
            and found.in_all >= limits.SATURATED * min(limit.found.in_all, limit.account.length)
        )
    if found.cause == "contention":
        return not _only_shares_cores(traffic, source)
    if found.cause == "peer":  # a server of the run that is idle limits nobody
        server = activity.peer and traffic.server_at(activity.peer, client)
        return bool(found.culprit) and not (server and server.executions) and client.rank is None
    if found.cause == "pipe":
        return activity.holder is not None
    if found.cause == "sleep":
        return bool(source.trail) and found.function is not None
    return found.cause in (*_FROM_OUTSIDE, "disk", "gc", "lock")


def _at(traffic: Traffic, source: Source) -> list[Execution]:
    return [one for one in traffic.executions if (one.host, one.app) == (source.host, source.app)]


def _only_shares_cores(traffic: Traffic, source: Source) -> bool:
    """With its own threads, or with apps that the user put on the same machine."""
    activity = source.explanation.activity
    if not activity or activity.state != "queued" or activity.cause in ("quota", "affinity"):
        return False
    contexts = filter(None, map(context_of, _at(traffic, source)))
    ours = (one.party for context in contexts for one in context.neighbours if one.is_ours)
    return activity.holder is None or activity.holder in ours


def _by_running(traffic: Traffic, source: Source, round: str | None) -> Source:
    in_round = [one for one in _at(traffic, source) if one.round in (round, None)]
    account = account_of(in_round[:_MOST_EXECUTIONS])
    entries = account.seconds if account else {}
    ran = {entry: spent for entry, spent in entries.items() if entry.activity.state == "running"}
    found = limit_of(replace(account, seconds=ran)) if account else None
    return source._replace(explanation=found) if found else source


def _saturated(traffic: Traffic, source: Source) -> tuple[str, float] | None:
    """The one thread of a server that never rests, and for how much of the time it is awake."""
    if not source.trail and traffic.run.apps[source.app or ""].kind not in ("service", "attach"):
        return None
    for wall in wall_times(_at(traffic, source)):
        if span := wall.span:
            awake = seconds_by_thread(wall, (one.state != "blocked" for one in wall.activities))
            shares = awake / max(span[1] - span[0], limits.LIMIT_SECONDS)
            listens = any(c and c.listening for c in map(context_of, _at(traffic, source)))
            if (shares >= limits.SATURATED).sum() == 1 and listens:
                return wall.threads[int(shares.argmax())].name, min(1.0, float(shares.max()))
            return None
    return None


def _one_of_each_chain(
    traffic: Traffic, apps: dict[str | None, list[Execution]], limited: list[_Limit]
) -> list[_Limit]:
    """A chain is the apps that talk with one another, directly or not."""
    chain = {app: app for app in apps}
    for app, executions in apps.items() if len(limited) > 1 else ():
        for execution in executions[:_MOST_HOSTS]:
            peers = (a.peer for wall in wall_times([execution]) for a in wall.activities if a.peer)
            context = context_of(execution)
            called = (one.remote for one in (context.connections if context else ()))
            for peer in {*peers, *called}:
                server = traffic.server_at(peer, execution)
                for other in server.executions[:1] if server else ():
                    old, new = chain[other.app], chain[app]
                    chain = {name: new if own == old else own for name, own in chain.items()}
    chains = grouped(limited, lambda one: chain[one.app]).values()
    return [max(own, key=lambda one: one.order) for own in chains]


def _finding(limit: _Limit, variant: str | None, also: list[str]) -> Finding:
    source, account = limit.source, limit.account
    found, client = source.explanation, account.executions[0]
    hosts = tuple(dict.fromkeys(limit.hosts))
    if source.app != client.app and not source.seen_on:
        what = f"{client.app} is limited by {named(source.app, hosts)}"
    else:
        who = client.app if source.seen_on else named(client.app, hosts)
        to = f", {named(source.app, hosts)}" if found.cause == "peer" else f" of {source.host}"
        what = f"{who} is limited by {_LIMITS[found.cause]}{to if source.seen_on else ''}"
    why, step = source.phrase, source.next_step
    if limit.thread:
        name, share = limit.thread
        most = f", most of all in {found.function}" if found.function else ""
        why = f"its thread {name} is busy for {amount(100 * share, '%')} of the time{most}"
        step = f"More cores will not help one thread. {step}"
    seen_on = source.seen_on or source.host
    where = f"on {seen_on}, " if hosts != (seen_on,) else ""
    lines = [
        *source.trail,
        f"In {seconds(account.length)}, the threads of {named(client.app, [client.host])} spent "
        f"{seconds(limit.found.in_all)} {DOINGS[limit.found.cause]}.",
    ]
    if also:
        lines.append(f"The same holds with {'; '.join(also)}.")
    return Finding(
        kind="bottleneck",
        severity="warning" if limit.is_from_outside else "info",
        text=f"{what}{with_variant(variant)}: {where}{why}",
        next_step=step,
        evidence=tuple(lines),
        hosts=hosts,
        app=source.app,
        function=source.any_function,
        variant=variant,
        cause=found.cause,
        culprit=found.culprit,
        weight=1 + limit.order[2],
    )

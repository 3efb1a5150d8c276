"""From a wait for a peer to its source: the link between, or the peer's own account."""

from dataclasses import replace
from statistics import median
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.entries import Account, Entry, account_of, is_vague, typical_round
from fleetprof.analysis.diagnose.explain import Explanation, explain, limit_of
from fleetprof.analysis.diagnose.links import Server, Traffic
from fleetprof.analysis.diagnose.sentences import about, next_step, phrase
from fleetprof.analysis.diagnose.usual import Usual
from fleetprof.model.profiles import Span
from fleetprof.model.run import Execution
from fleetprof.model.selection import grouped
from fleetprof.model.wall_profiles import context_of

_MOST_HOPS = 4  # services may wait for one another in a ring


class Parked(NamedTuple):
    """A server's wait that looks like one for work, but that the app's other hosts lack."""

    function: str
    seconds: float
    is_summed: bool  # over threads

    def __str__(self) -> str:
        long = about(self.seconds) + " over all its threads" * self.is_summed
        return f"{self.function} waits {long}"


class Source(NamedTuple):
    """Where a wait ends."""

    host: str
    app: str | None
    explanation: Explanation  # of that app's account; the client's own, if the link is to blame
    trail: tuple[str, ...] = ()  # a sentence for each wait that led there
    link: str | None = None  # what is wrong with it
    seen_on: str | None = None  # the client's host, if the explanation is of its account
    parked: Parked | None = None

    @property
    def function(self) -> str | None:
        """One of `app`, and never its client's."""
        return None if self.seen_on and not self.parked else self.any_function

    @property
    def any_function(self) -> str | None:
        """For a finding: the client's, where none of `app` is known."""
        return self.parked.function if self.parked else self.explanation.function

    @property
    def phrase(self) -> str:
        there = self.link or self.parked
        return phrase(self.explanation) + (f", where {there}" if there else "")

    @property
    def next_step(self) -> str:
        if self.seen_on and self.app and not self.link:  # the peer is profiled already
            what = self.function or self.app
            return f"Look at {what} in the flame graph of wall time on {self.host}."
        return next_step(self.explanation, self.host)

    @property
    def placed_phrase(self) -> str:
        """For a sentence about `host`, which must say if the wait was seen on another."""
        is_elsewhere = self.seen_on not in (None, self.host)
        return f"on {self.seen_on}, {self.phrase}" if is_elsewhere else self.phrase


def follow(
    traffic: Traffic, account: Account, found: Explanation, hops: int = 0, is_sound: bool = False
) -> Source:
    """`found` explains `account`. What is no wait for a peer has its source where it is.

    A peer that `is_sound` answers others in good time, so its being busy does not clear the link.
    """
    client = account.executions[0]
    here, peer = Source(client.host, client.app, found), found.activity and found.activity.peer
    if not peer or found.cause not in ("peer", "network") or hops == _MOST_HOPS:
        return here
    server = traffic.server_at(peer, client)
    other = server.host if server else peer.address
    app = server.executions[0].app if server and server.executions else None
    trail = (f"In {client.app} on {client.host}, {phrase(found)}.",)
    served = server and _served(server, account)
    is_at_work = bool(served and _is_at_work(served, account, found))
    fault = traffic.fault(client.host, other)
    own = _explain_server(traffic, served, bool(fault)) if served and is_at_work else None
    if fault and (is_sound or not own):
        host = (traffic.behind(client.host, other) if server else None) or client.host
        by_link = found._replace(cause="network", culprit=str(peer))
        if host == client.host:
            return Source(host, client.app, by_link, link=fault)
        return Source(host, app, by_link, link=fault, seen_on=client.host)
    if not server or not peer.port:
        return here
    if served and own:
        source = follow(traffic, served, own, hops + 1)
        return source._replace(trail=(*trail, *source.trail))
    parked = _parked(traffic, served, found) if served else None
    awaited = found._replace(cause="peer")
    return Source(server.host, app, awaited, seen_on=client.host, parked=parked)


def follow_among_peers(traffic: Traffic, own: Account, usual: Usual, found: Explanation) -> Source:
    """A server that the client's peers use too, and that does not hold them up, is not blamed."""
    client, peer = own.executions[0], found.activity and found.activity.peer
    waits = [one.total(lambda entry: entry.activity.peer == peer) for one in usual.accounts]
    is_sound = 2 * sum(map(bool, waits)) > len(waits)
    source = follow(traffic, own, found, is_sound=is_sound)
    if source.host != client.host and not source.link and is_sound:
        return Source(client.host, client.app, found)
    return source


def requests_to(execution: Execution) -> int:
    """As near as TCP tells: the segments of data that its clients sent it."""
    context = context_of(execution)
    connections = context.connections if context else ()
    return sum(one.segments_received for one in connections if not one.is_outgoing)


def _served(server: Server, client: Account) -> Account | None:
    """The server's account while the client's was taken; of several rounds, in a typical one."""
    typical = replace(client, executions=typical_round(client.executions))
    rounds = (typical.executions[0].round, None)
    executions = [one for one in server.executions if one.round in rounds]
    return account_of(executions, client.window, _span_of(typical))


def _span_of(account: Account) -> Span:
    starts = [one.start for one in account.executions if one.start is not None]
    ends = [one.end for one in account.executions if one.end is not None]
    first, last = account.span
    return max(first, min(starts, default=first)), min(last, max(ends, default=last))


def _is_at_work(served: Account, client: Account, found: Explanation) -> bool:
    """A server that is only sending, to a client that waits, is held up by the link."""
    own = served.total(lambda entry: entry.is_active and entry.activity.cause != "network")
    waited = min(1.0, found.seconds / client.length)
    return own / served.length >= limits.SERVER_AT_WORK * waited


def _explain_server(traffic: Traffic, served: Account, is_link_bad: bool) -> Explanation | None:
    """Against the same app on other hosts, request for request; without any, by itself.

    One that is no busier than those leaves the blame to its link, if that is bad.
    """
    if not (others := _on_other_hosts(traffic, served)):
        return limit_of(served)
    usual = Usual(others)
    requests = [sum(map(requests_to, one.executions)) for one in (served, *others)]
    typical = median(requests[1:])
    work = requests[0] / typical if requests[0] and typical else 1.0
    lost = sum(served.active.values()) / work - usual.active
    found = explain(served, usual, work, lost) if lost > 0 else None
    if found and found.activity:
        return found
    return None if is_link_bad else limit_of(served)


def _on_other_hosts(traffic: Traffic, served: Account) -> list[Account]:
    first = served.executions[0]
    same = (e for e in traffic.executions if (e.app, e.round) == (first.app, first.round))
    alike = (one for one in same if one.host != first.host)
    hosts = list(grouped(alike, lambda one: one.host).values())[:16]
    return [one for own in hosts if (one := account_of(own, served.window, served.span))]


def _parked(traffic: Traffic, served: Account, found: Explanation) -> Parked | None:
    """As PostgreSQL is for a standby's answer: on the same latch as when it has nothing to do."""

    ran = served.sums(lambda e: (e.process, e.thread) if e.activity.state == "running" else None)

    def function_of(entry: Entry) -> str | None:
        """A timer may be a background thread's, and a peer the client, with its next request."""
        is_usual = is_vague(entry.activity) or entry.activity.cause == "peer"
        return entry.function if (entry.process, entry.thread) in ran and not is_usual else None

    others = [one.sums(lambda entry: entry.function) for one in _on_other_hosts(traffic, served)]
    own = [
        Parked(function, seconds, seconds > limits.ONE_THREAD * served.length)
        for function, seconds in served.sums(function_of).items()
        if seconds >= limits.MOST_OF_A_GAP * found.seconds
        and all(one.get(function, 0.0) < limits.PARKED_ELSEWHERE * seconds for one in others)
    ]
    # Of several, nothing says which holds the request.
    return own[0] if others and len(own) == 1 else None

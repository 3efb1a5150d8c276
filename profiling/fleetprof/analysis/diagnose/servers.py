"""Among the hosts of a service: the one for which its clients wait longer, request for request."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.entries import Account, Entry, account_of
from fleetprof.analysis.diagnose.explain import limit_of
from fleetprof.analysis.diagnose.follow import Source, follow, requests_to
from fleetprof.analysis.diagnose.functions import PeerStats
from fleetprof.analysis.diagnose.links import Traffic
from fleetprof.analysis.diagnose.outcomes import Gap, Outcomes
from fleetprof.analysis.peers import CROWD, Member, peers_of
from fleetprof.model.run import Execution
from fleetprof.model.selection import grouped
from fleetprof.model.wall_profiles import context_of
from fleetprof.model.wall_time import Endpoint


class Awaited(NamedTuple):
    member: Member
    gap: Gap
    source: Source


@dataclass
class _Demand:
    """What one app's clients asked of one server."""

    waits: list[Account] = field(default_factory=list)  # each client's, with only those for it
    clients: dict[Path, float] = field(default_factory=dict)  # the seconds of each, by its folder
    requests: int = 0
    asked: int = 0  # bytes
    answered: int = 0

    @property
    def seconds(self) -> float:
        return sum(sum(one.seconds.values()) for one in self.waits)

    def is_rivalled_by(self, other: "_Demand") -> bool:
        """Where each has clients of its own, a longer wait counts only if they got less done."""
        if self.clients.keys() & other.clients.keys():
            return True
        counted = sum(seconds - limits.UNCOUNTED_SECONDS for seconds in self.clients.values())
        as_many = counted * other.requests / sum(other.clients.values())
        return as_many >= limits.EXPLAINED_GAP * self.requests and self.seconds > other.seconds

    def is_like(self, other: "_Demand") -> bool:
        """Writes to a primary and reads from a replica differ in size."""
        sizes = ((self.asked, other.asked), (self.answered, other.answered))
        return all(_is_near(a * other.requests, b * self.requests) for a, b in sizes)


def awaited_servers(outcomes: Outcomes) -> Iterator[Awaited]:
    group, traffic = outcomes.group, outcomes.traffic
    if not outcomes.served or group.windows or group.app is None:
        return
    clients = [one for one in traffic.executions if one.app != group.app.name]
    for app, executions in grouped(clients, lambda one: one.app).items():
        demands = _demands(traffic, executions, group.app.name)
        members = [member for member in group.members if member.host in demands]
        for member in members:
            others = [peer for peer in peers_of(member, members)[:CROWD] if peer is not member]
            alike = [
                demands[p.host] for p in others if _role(outcomes, p) == _role(outcomes, member)
            ]
            own = demands[member.host]
            if 2 * sum(map(own.is_rivalled_by, alike)) <= len(alike):
                continue
            if gap := _gap(own, alike, f"the wait of {app} for it is"):
                worst = max(own.waits, key=lambda one: sum(one.seconds.values()))
                source = follow(traffic, worst, found) if (found := limit_of(worst)) else None
                if source and (source.link or source.seen_on or _is_busier(outcomes, member)):
                    yield Awaited(member, gap, source)


def _is_busier(outcomes: Outcomes, member: Member) -> bool:
    """Request for request. A wait for several servers at once is split by chance."""
    others = [peer for peer in peers_of(member, outcomes.group.members) if peer is not member]
    costs = []
    for one in (member, *others[:CROWD]):
        account, requests = outcomes.account(one), sum(map(requests_to, one.executions))
        if not account or requests < limits.FEWEST_REQUESTS:
            return True  # only the client's wait can tell
        costs.append(sum(account.active.values()) * len(one.executions) / requests)
    return costs[0] >= limits.EXPLAINED_GAP * median(costs[1:])


def is_served_alike(outcomes: Outcomes, member: Member) -> bool:
    """Whether it has its peers' role and no more requests than they, as far as was recorded."""
    others = [p for p in peers_of(member, outcomes.group.members)[:CROWD] if p is not member]
    alike = [peer for peer in others if _role(outcomes, peer) == _role(outcomes, member)]
    own, *theirs = (sum(map(requests_to, one.executions)) for one in (member, *alike))
    return 2 * len(alike) >= len(others) and own <= limits.MORE_REQUESTS * median(theirs or [0])


def has_clients(outcomes: Outcomes, member: Member) -> bool:
    """Among the run's apps, so that their outcomes tell whether it is slow."""
    return outcomes.traffic.is_called(member.executions[0])


def _role(outcomes: Outcomes, member: Member) -> tuple[bool, bool]:
    """Whether it calls the app's other hosts, and whether they call it, as with replicas."""
    first = member.executions[0]
    return outcomes.traffic.calls_own_app(first), outcomes.traffic.is_called(first, first.app)


def _is_near(one: float, other: float) -> bool:
    return max(one, other) <= limits.SAME_REQUESTS * min(one, other)


def _demands(traffic: Traffic, clients: list[Execution], service: str) -> dict[str, _Demand]:
    demands: defaultdict[str, _Demand] = defaultdict(_Demand)

    def host_of(peer: Endpoint | None, client: Execution) -> str | None:
        server = peer and traffic.server_at(peer, client)
        return server.host if server and any(e.app == service for e in server.executions) else None

    for client in clients:
        context = context_of(client)
        for one in context.connections if context else ():
            if one.is_outgoing and (host := host_of(one.remote, client)):
                demands[host].clients[client.folder] = client.seconds or math.inf
                demands[host].requests += one.segments_sent
                demands[host].asked += one.bytes_sent
                demands[host].answered += one.bytes_received
        if account := account_of([client]):
            by_host: defaultdict[str, dict[Entry, float]] = defaultdict(dict)
            for entry, seconds in account.active.items():
                if host := host_of(entry.activity.peer, client):
                    by_host[host][entry] = seconds
            for host, entries in by_host.items():
                demands[host].clients[client.folder] = client.seconds or math.inf
                demands[host].waits.append(replace(account, seconds=entries))
    return dict(demands)


def _gap(own: _Demand, others: list[_Demand], name: str) -> Gap | None:
    if not others or not own.waits:
        return None
    # Connections that come and go are mostly missed, and their requests with them.
    is_counted = min(one.requests for one in (own, *others)) >= limits.FEWEST_REQUESTS
    if is_counted:
        others = [one for one in others if own.is_like(one)]
        name = f"request for request, {name}"
    # A server that was never caught being waited for was still waited for a little.
    times = [
        max(one.seconds, limits.TRIFLE) * (own.requests / one.requests if is_counted else 1)
        for one in others
    ]
    if not times:
        return None
    gap = Gap(None, "s", False, own.seconds, PeerStats.of(times), name)
    is_felt = own.seconds - gap.usual.median >= limits.FELT * sum(one.length for one in own.waits)
    least = limits.AWAITED_SERVER if is_counted else limits.AWAITED_UNCOUNTED
    return gap if is_felt and gap.slowdown >= least else None

"""The TCP traffic between a run's hosts: who serves whom, and which links are slow or lossy."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.entries import is_local
from fleetprof.analysis.wording import amount
from fleetprof.model.context import Connection
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.wall_profiles import context_of
from fleetprof.model.wall_time import Endpoint

_Place = tuple[str, str | None]  # a host and an app


class Server(NamedTuple):
    host: str
    executions: list[Execution]  # that listen on the port; none if no app of the run does


@dataclass
class _Link:
    """Between two hosts, or a host and an address outside the run."""

    # By the host that saw them, each with the seconds for which its execution ran.
    seen: defaultdict[str, list[tuple[Connection, float]]] = field(
        default_factory=lambda: defaultdict(list)
    )

    @property
    def connections(self) -> list[Connection]:
        return [one for side in self.seen.values() for one, _ in side]

    @cached_property
    def round_trip(self) -> float | None:
        """One end's smoothed time has the other's thinking in it. The less of both has not."""
        least = min((one.least_rtt for one in self.connections if one.least_rtt), default=None)
        sides = [[one.rtt for one, _ in side if one.rtt] for side in self.seen.values()]
        if len(sides) == 2 and all(sides):
            return max(least or 0.0, min(map(min, sides)))
        return least

    @cached_property
    def loss(self) -> str | None:
        again = sum(one.retransmits for one in self.connections)
        sent = sum(one.segments_sent for one in self.connections)
        if again < limits.LOSSY_SEGMENTS or again < limits.LOSSY * sent:
            return None
        return f"{again:,} of {max(sent, again):,} segments were sent again"

    @cached_property
    def disorder(self) -> str | None:
        """What a sender that is not recorded has to send again shows only in this."""
        late = sum(one.out_of_order for one in self.connections) if len(self.seen) == 1 else 0
        received = sum(one.segments_received for one in self.connections)
        if late >= max(limits.LOSSY_SEGMENTS, limits.OUT_OF_ORDER * received):
            return f"{late:,} of {max(received, late):,} segments arrived out of order"
        return None

    @cached_property
    def fullness(self) -> str | None:
        for one, length in (pair for side in self.seen.values() for pair in side):
            busy = (one.sending_seconds or 0.0) - (one.receiver_limited_seconds or 0.0)
            is_bulk = one.bytes_sent >= max(
                limits.BULK_BYTES, limits.BULK_RATIO * one.bytes_received
            )
            if is_bulk and length and busy >= limits.LINK_BUSY * length:
                rate = amount(round(one.bytes_sent / min(busy, length)), "B/s")
                return f"it carried {rate} while data waited to be sent"
        return None


class Traffic:
    """Of some executions: those of a variant, as a rule."""

    def __init__(self, run: StoredRun, executions: Iterable[Execution]) -> None:
        self.run, self.executions = run, [one for one in executions if one.app]
        self._owners: defaultdict[str, set[str]] = defaultdict(set)
        self._listeners: defaultdict[tuple[str, int], list[Execution]] = defaultdict(list)
        for execution in self.executions:
            if context := context_of(execution):
                for address in context.addresses:
                    self._owners[address].add(execution.host)
                for port in context.listening:
                    self._listeners[execution.host, port].append(execution)

    def host_at(self, address: str, seen_from: Execution) -> str | None:
        """Several hosts may have one address, on a bridge of their own."""
        if is_local(address, context_of(seen_from)):
            return seen_from.host
        owners = self._owners.get(address, ())
        return next(iter(owners)) if len(owners) == 1 else None

    def server_at(self, peer: Endpoint, seen_from: Execution) -> Server | None:
        host = self.host_at(peer.address, seen_from)
        return Server(host, self._listeners.get((host, peer.port), [])) if host else None

    def talk_among(self, host: str, hosts: Collection[str]) -> bool:
        """Whether this host has connections to any of those."""
        return any(other in hosts for other in self._links.get(host, ()))

    def is_called(self, server: Execution, by: str | None = None) -> bool:
        """By that app; with None, by any but its own."""
        apps = self._calls[0].get((server.host, server.app), set())
        return by in apps if by else bool(apps - {server.app})

    def calls_own_app(self, client: Execution) -> bool:
        return (client.host, client.app) in self._calls[1]

    @cached_property
    def _calls(self) -> tuple[dict[_Place, set[str | None]], set[_Place]]:
        """The apps that call each, and those that call their own app on another host."""
        callers, calling = defaultdict[_Place, set[str | None]](set), set()
        for client in self.executions:
            context = context_of(client)
            for one in context.connections if context else ():
                server = self.server_at(one.remote, client) if one.is_outgoing else None
                for called in server.executions if server else ():
                    if (called.host, called.app) != (client.host, client.app):
                        callers[called.host, called.app].add(client.app)
                        calling |= (
                            {(client.host, client.app)} if called.app == client.app else set()
                        )
        return callers, calling

    def fault(self, host: str, other: str) -> str | None:
        """What was measured to be wrong with the link to another host, or an outside address."""
        link = self._links.get(host, {}).get(other)
        if link is None:
            return None
        return link.loss or self._disorder(link, other) or self._delay(link) or link.fullness

    def behind(self, client: str, server: str) -> str | None:
        """Of a bad link's ends, the one whose other links are bad too; None if nothing tells."""
        sound = [
            host
            for host in (client, server)
            if any(not self.fault(host, other) for other in self._links.get(host, ()))
        ]
        if len(sound) == 1:
            return server if sound == [client] else client
        several = [host for host in (client, server) if len(self._links.get(host, ())) > 1]
        if len(several) == 1 and not sound:
            return several[0]
        # The controller timed its own way to each host, to compare their clocks.
        near, far = sorted((client, server), key=self._ping)
        is_far = self._ping(far) >= limits.LINK_DELAY * self._ping(near) + limits.LINK_DELAY_SECONDS
        return far if is_far and self._ping(near) else None

    def _ping(self, host: str) -> float:
        record = self.run.hosts.get(host)
        return 2e-3 * (record.clock_error_ms or 0.0) if record else 0.0

    def _disorder(self, link: _Link, sender: str) -> str | None:
        """Some networks reorder all that they carry, and lose nothing."""
        links = self._links[sender].values() if link.disorder else ()
        return link.disorder if 2 * sum(not one.disorder for one in links) >= len(links) else None

    def _delay(self, link: _Link) -> str | None:
        own, usual = link.round_trip, self._usual_round_trip
        if not own or not usual or own < limits.LINK_DELAY * usual + limits.LINK_DELAY_SECONDS:
            return None
        return f"a round trip takes {amount(own, 's')}, against {amount(usual, 's')}"

    @cached_property
    def _usual_round_trip(self) -> float | None:
        """Of each host's quickest link, since one bad host has a part in many."""
        hosts = ([one.round_trip for one in own.values()] for own in self._links.values())
        best = sorted(min(filter(None, own)) for own in hosts if any(own))
        return median(best[: (len(best) + 1) // 2]) if best else None

    @cached_property
    def _links(self) -> dict[str, dict[str, _Link]]:
        links: defaultdict[str, dict[str, _Link]] = defaultdict(dict)
        for execution in self.executions:
            context, host = context_of(execution), execution.host
            for one in context.connections if context else ():
                other = self.host_at(one.remote.address, execution) or one.remote.address
                if other != host:
                    link = links[other][host] = links[host].setdefault(other, _Link())
                    link.seen[host].append((one, execution.seconds or 0.0))
        return dict(links)


def traffic_in(
    run: StoredRun, rounds: Mapping[str | None, list[Execution]], round: str | None
) -> Traffic:
    """Of one round, with the services that outlast all rounds."""
    return Traffic(run, rounds[round] + (rounds.get(None, []) if round else []))

"""Whole hosts are peers only in the programs that they share."""

from collections.abc import Iterator

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.peers import Group, members_of
from fleetprof.analysis.processes import Process, narrowed, observed_hosts
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import Selection, grouped

_MOST_PROGRAMS = 5


def program_groups(run: StoredRun) -> Iterator[Group]:
    """One for each of the busiest programs that run on several hosts."""
    executions = {one.host: one for one in Selection(run, without=run.lost_hosts).whole_hosts}
    places: dict[str, dict[str, list[Process]]] = {}
    most: dict[str, float] = {}
    for host in (one for one in observed_hosts(run) if one.host in executions):
        for name, own in grouped(host.processes, lambda one: one.name).items():
            places.setdefault(name, {})[host.host] = own
            cores = sum(one.cpu_seconds for one in own) / host.seconds
            most[name] = max(most.get(name, 0.0), cores)
    shared = [name for name in most if len(places[name]) > 1 and most[name] >= limits.BUSIER_HOST]
    for name in sorted(shared, key=lambda name: -most[name])[:_MOST_PROGRAMS]:
        parts = [narrowed(executions[host], own) for host, own in places[name].items()]
        yield Group(None, members_of(run, parts), program=name)

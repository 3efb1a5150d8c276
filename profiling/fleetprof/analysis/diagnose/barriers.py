"""Telling a wait for the other members of an app from a wait for a server."""

from fleetprof.analysis.account.entries import Entry
from fleetprof.analysis.diagnose.explain import Explanation
from fleetprof.analysis.diagnose.links import Traffic
from fleetprof.model.run import Execution


def is_for_a_member(
    traffic: Traffic, execution: Execution, wait: Explanation | Entry | None
) -> bool:
    peer = wait.activity.peer if wait and wait.activity else None
    server = traffic.server_at(peer, execution) if peer else None
    if not peer or not server or (server.host == execution.host and execution.rank is None):
        return False
    if server.executions:
        return all(one.app == execution.app for one in server.executions)
    # The side that connected has no port by which to tell its app, and a rank's port may be gone.
    is_open = not peer.port or execution.rank is not None
    return is_open and any(
        (e.host, e.app) == (server.host, execution.app) for e in traffic.executions
    )

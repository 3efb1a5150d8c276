"""Small fleets for the slow-host diagnosis. Where one host is unlike the others, it is node2."""

from dataclasses import replace

from fleetprof.analysis.rules import find
from fleetprof.model.context import Connection
from fleetprof.model.profiles import Frame
from fleetprof.model.readings import Reading, Series
from fleetprof.model.run import AppMetric, AppRecord, Capture, Execution
from fleetprof.model.wall_time import Endpoint, Thread
from tests.synthetic import START, profile_from
from tests.synthetic_waits import add, address_of, blocked, empty_run, runs

PARSE, STORE = runs("main;parse_row"), runs("main;store_row")
WORK = {PARSE: 1.2, STORE: 0.8}
RATE, P99 = AppMetric("rate", "higher", "1/s"), AppMetric("p99", "lower", "ms")
PORT, ROUND_TRIP = 6379, 0.0002
LISTENS = blocked("peer", "main;next_request", call="epoll_wait", is_idle=True)
LOOKUP = runs("main;lookup")
SYNCS = blocked("disk", "main;commit", call="fsync", target="/data/wal")
LATCH = blocked("pipe", "main;await_standby", call="epoll_wait", is_idle=True)
NAPS = blocked("sleep", "main;back_off", call="clock_nanosleep")


def times(plan, factor):
    return {key: seconds * factor for key, seconds in plan.items()}


def fleet(odd, usual=WORK, hosts=3, *, odd_context=None, **options):
    """The app `load`. `odd` and `usual` are a plan, or threads with a plan each."""
    run = empty_run(hosts)
    for host in run.hosts:
        own = odd if host == "node2" else usual
        threads = {"load": own} if type(next(iter(own))) is tuple else own
        context = {"context": odd_context} if odd_context and host == "node2" else {}
        add(run, host, "load", threads, **options | context)
    return run


def measured(run, metric, odd, usual, app="load"):
    run.apps[app].metrics.append(metric)
    for one in run.executions:
        if one.app == app:
            one.metrics[metric.name] = odd if one.host == "node2" else usual
    return run


def without(run, collector):
    for one in run.executions:
        one.captures = [capture for capture in one.captures if capture.collector != collector]
    return run


def findings(run, *kinds):
    """By default, all that say something of a host or app, and any rule that broke."""
    found = find(run)
    assert not [one.evidence for one in found if one.kind == "rule-error"]
    return [one for one in found if (one.kind in kinds if kinds else one.kind != "data")]


def slow_host(run):
    (finding,) = findings(run, "slow-host")
    return finding


def blamed(run):
    return [(one.host, one.cause) for one in findings(run, "slow-host")]


def endpoint(host):
    return Endpoint(address_of(host), PORT)


def asks(host, stack="main;query"):
    peer = endpoint(host)
    return blocked("peer", stack, call="recvfrom", target=str(peer), peer=peer)


def calls(client, server, requests=1000, asked=100, answered=500, **fields):
    """A connection, as its client sees it."""
    counts = {
        "least_rtt": ROUND_TRIP,
        "segments_sent": requests,
        "segments_received": requests,
        "bytes_sent": asked * requests,
        "bytes_received": answered * requests,
    }
    return Connection(Endpoint(address_of(client), 0), endpoint(server), True, **counts | fields)


def mirrored(connection):
    """The same, as its server sees it."""
    return replace(
        connection,
        local=connection.remote,
        remote=connection.local,
        is_outgoing=False,
        bytes_sent=connection.bytes_received,
        bytes_received=connection.bytes_sent,
        retransmits=0,
        sending_seconds=None,
    )


def wired(apps, connections):
    """apps: {(host, app): plan}. Those that are called listen, and idle for the rest of the run.

    connections: {(the client's host, its app, the server's host, its app): what `calls` takes}.
    """
    run = empty_run(max(int(host.removeprefix("node")) for host, _ in apps))
    length = max(sum(plan.values()) for plan in apps.values())
    links = {ends: calls(ends[0], ends[2], **how) for ends, how in connections.items()}
    services = {ends[3] for ends in links}
    for place, plan in apps.items():
        seen = [one for ends, one in links.items() if ends[:2] == place]
        seen += [mirrored(one) for ends, one in links.items() if ends[2:] == place]
        host, app = place
        if app in services:
            plan = plan | {LISTENS: length - sum(plan.values())}
        context = {"connections": seen, "listening": [PORT] * (app in services)}
        kind = "service" if app in services else "command"
        add(run, host, app, {app: plan}, kind=kind, context=context)
    return run


def service(
    odd, wait, *, usual=None, usual_wait=0.5, own=0.5, link=None, every_link=None, clients=2
):
    """Clients on node4 and up ask `db` on three hosts, and wait `wait` for node2."""
    servers, callers = ("node1", "node2", "node3"), [f"node{4 + n}" for n in range(clients)]
    apps = {(host, "db"): odd if host == "node2" else usual or {LOOKUP: 0.5} for host in servers}
    waits = {asks(host): wait if host == "node2" else usual_wait for host in servers}
    apps |= {(host, "load"): {PARSE: own} | waits for host in callers}
    connections = {
        (client, "load", host, "db"): (every_link or {}) | (link or {} if host == "node2" else {})
        for client in callers
        for host in servers
    }
    return wired(apps, connections)


def clients(wait, link=None, *, served=0.2, usual_link=None):
    """Three clients ask one `db` on node4. node2 waits `wait`, and the others 1 s."""
    hosts = ("node1", "node2", "node3")
    apps = {(h, "load"): {PARSE: 1.0, asks("node4"): wait if h == "node2" else 1.0} for h in hosts}
    links = {
        (h, "load", "node4", "db"): (link if h == "node2" else usual_link) or {} for h in hosts
    }
    return wired(apps | {("node4", "db"): {LOOKUP: served}}, links)


def downloads(out_of_order, usually, wait=4.0):
    """Three clients of a server outside the run. node2 waits `wait`, and the others 1 s."""
    run = empty_run(3)
    for host in run.hosts:
        seconds, late = (wait, out_of_order) if host == "node2" else (1.0, usually)
        context = {"connections": [calls(host, "node9", out_of_order=late)]}
        add(run, host, "load", {"load": {PARSE: 1.0, asks("node9"): seconds}}, context=context)
    return run


def ranks(odd, usual=WORK, hosts=4, **other_threads):
    """One rank a host. All spin in MPI until the last one arrives."""
    run, barrier = empty_run(hosts), runs("main;MPI_Allreduce;opal_progress")
    length = max(sum(odd.values()), sum(usual.values())) + 0.02
    for rank, host in enumerate(run.hosts):
        plan = odd if host == "node2" else usual
        plan = plan | {barrier: length - sum(plan.values())}
        add(run, host, "solver", {"solver": plan, **other_threads}, kind="mpi", rank=rank)
    return run


def pool(odd, usual, tasks=10, hosts=3):
    """Each host runs so many tasks of `sweep`."""
    run = empty_run(hosts)
    for host in run.hosts:
        for n in range(tasks):
            plan = times(odd if host == "node2" else usual, 1 + n / 1000)
            add(run, host, "sweep", {"sweep": plan}, kind="pool", task=f"{host}-{n}")
    return run


def process(name, pid):
    return Thread(pid, pid, name, name)


def timed(*walls, app="load", kind="command"):
    """Hosts of which only the time is known. A list stands for the rounds, or a pool's tasks."""
    run = empty_run(len(walls))
    if app:
        run.apps[app] = AppRecord(app, kind)
    for host, own in zip(run.hosts, walls, strict=True):
        for n, wall in enumerate(own if isinstance(own, list) else [own]):
            one = Execution(host, app, run.folder / host, exit=0, start=START, end=START + wall)
            one.task = f"{host}-{n}" if kind == "pool" else None
            run.executions.append(one)
    return run


def profiled(*spent, walls=10.0, samples=100_000, awake=None, unit=1.0, **options):
    """Hosts with a CPU profile and no waits. Each has {function: seconds}, and so many samples.

    Functions that begin with `sys_` are the kernel's, and with `jit_` a JIT's. `awake` is the share
    of the time in which each ran or queued. With `unit` None, the weights are not seconds.
    """
    run = timed(*walls if isinstance(walls, tuple) else [walls] * len(spent), **options)
    for one, own in zip(run.executions, spent, strict=True):
        stacks = {f"load;{function}": seconds for function, seconds in own.items()}
        frames = {name: Frame(name, kernel=name.startswith("sys_")) for name in own}
        frames |= {name: Frame(name, "perf-7.map") for name in own if name.startswith("jit_")}
        counts = [round(samples * seconds / sum(own.values())) for seconds in own.values()]
        how = {"samples": counts} if unit else {}
        profile = profile_from(run.stacks, stacks, "samples", unit, frames=frames, **how)
        totals = {"app.cpu_time": awake * one.seconds, "app.queue_time": 0.0} if awake else {}
        series = [Series(m, "s", "delta", [one.end], [v], START) for m, v in totals.items()]
        one.captures.append(Capture("perf-record", Reading(profiles=[profile], series=series)))
    return run

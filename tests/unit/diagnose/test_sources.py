"""Blame goes to the source: the server for which all wait, or the host behind a bad link."""

import pytest

from fleetprof.model.wall_profiles import context_of
from tests.synthetic_waits import add, blocked, empty_run, queued, runs
from tests.unit.diagnose.fleets import (
    LATCH,
    LISTENS,
    LOOKUP,
    NAPS,
    PARSE,
    PORT,
    RATE,
    SYNCS,
    WORK,
    asks,
    blamed,
    calls,
    clients,
    downloads,
    endpoint,
    findings,
    measured,
    mirrored,
    service,
    slow_host,
    wired,
)

SERVERS = ("node1", "node2", "node3")
EACH_FAULT = pytest.mark.parametrize(
    ("extra", "cause", "function", "culprit"),
    [
        (runs("main;rehash"), "cpu", "rehash", None),
        (SYNCS, "disk", "commit", "/data/wal"),
        (queued("quota", "cpu.max of /db"), "quota", None, "cpu.max of /db"),
        (blocked("sleep", "main;throttle"), "sleep", "throttle", None),
    ],
    ids=["cpu", "disk", "quota", "sleep"],
)
EACH_LINK = pytest.mark.parametrize(
    ("link", "said"),
    [
        ({"least_rtt": 0.02}, "a round trip takes"),
        ({"retransmits": 60}, "segments were sent again"),
        ({"bytes_sent": 1 << 24, "sending_seconds": 3.5}, "while data waited to be sent"),
    ],
    ids=["slow", "lossy", "full"],
)


def told(finding):
    return finding.host, finding.app, finding.cause, finding.function, finding.culprit


@EACH_FAULT
def test_one_server_of_several_for_which_all_clients_wait(extra, cause, function, culprit):
    (finding,) = findings(service({LOOKUP: 0.5, extra: 3.0}, wait=3.0))
    assert told(finding) == ("node2", "db", cause, function, culprit)
    assert (finding.kind, finding.peers) == ("slow-host", ("node1", "node3"))
    assert finding.text.startswith("node2 is slow")


@EACH_FAULT
def test_one_server_of_several_behind_a_proxy(extra, cause, function, culprit):
    apps = {(host, "db"): {LOOKUP: 0.5} for host in SERVERS}
    apps["node2", "db"] = {LOOKUP: 0.5, extra: 2.5}
    apps["node4", "proxy"] = {PARSE: 0.3} | {asks(h): 3.0 if h == "node2" else 0.5 for h in SERVERS}
    apps["node5", "load"] = {PARSE: 0.3, asks("node4"): 4.2}
    links = {("node4", "proxy", host, "db"): {} for host in SERVERS}
    (finding,) = findings(wired(apps, links | {("node5", "load", "node4", "proxy"): {}}))
    assert told(finding) == ("node2", "db", cause, function, culprit)


@EACH_FAULT
def test_a_client_is_not_blamed_for_a_server_of_its_own(extra, cause, function, culprit):
    apps, links = {}, {}
    for server, client in zip(SERVERS, ("node4", "node5", "node6"), strict=True):
        more = 3.0 * (server == "node2")
        apps[server, "db"] = {LOOKUP: 1.0, extra: more}
        apps[client, "load"] = {PARSE: 1.0, asks(server): 1.0 + more}
        links[client, "load", server, "db"] = {}
    assert told(slow_host(wired(apps, links))) == ("node2", "db", cause, function, culprit)


@EACH_FAULT
def test_the_host_for_which_a_ring_waits_though_all_end_together(extra, cause, function, culprit):
    run = empty_run(4)
    hosts = list(run.hosts)
    for n, host in enumerate(hosts):
        before, after = hosts[n - 1], hosts[(n + 1) % len(hosts)]
        waits = {extra: 2.0, asks(after): 0.05} if host == "node2" else {asks(after): 2.05}
        links = [calls(host, after), mirrored(calls(before, host))]
        context = {"listening": [PORT], "connections": links}
        add(run, host, "load", {"load": WORK | waits}, context=context)
    (finding,) = findings(run)
    assert told(finding) == ("node2", "load", cause, function, culprit)


def test_a_server_that_seems_idle_where_its_peers_never_wait():
    finding = slow_host(service({LOOKUP: 0.5, LATCH: 3.0}, wait=3.0))
    assert told(finding)[:4] == ("node2", "db", "peer", "await_standby")
    assert finding.text.endswith(", where await_standby waits 3.0 s")
    assert finding.next_step == "Look at await_standby in the flame graph of wall time on node2."


def test_of_two_such_waits_neither_is_named():
    other = blocked("pipe", "main;await_flush", call="epoll_wait", is_idle=True)
    finding = slow_host(service({LOOKUP: 0.5, LATCH: 3.0, other: 3.0}, wait=3.0))
    assert told(finding)[:4] == ("node2", "db", "peer", None)
    assert finding.next_step == "Look at db in the flame graph of wall time on node2."


@pytest.mark.parametrize(
    ("thread", "plan", "said"),
    [
        (
            "db",
            {LATCH: 3.0, LOOKUP: 0.01},
            ", where await_standby waits 6.0 s over all its threads",
        ),
        ("reloader", {LATCH: 3.0}, ":6379"),
        ("timer", {NAPS: 4.4, LOOKUP: 0.01}, ":6379"),
    ],
)
def test_threads_that_only_the_awaited_server_has(thread, plan, said):
    run = service({LOOKUP: 0.5}, wait=3.0)
    (old,) = (one for one in run.executions if (one.host, one.app) == ("node2", "db"))
    run.executions.remove(old)
    threads = {"db": {LOOKUP: 0.5, LISTENS: 4.0}, f"{thread}-1": plan, f"{thread}-2": plan}
    context = {"listening": [PORT], "connections": context_of(old).connections}
    add(run, "node2", "db", threads, kind="service", context=context)
    assert slow_host(run).text.endswith(said)


def test_a_network_that_reorders_for_all_hosts_is_not_blamed():
    assert blamed(downloads(60, 60)) == [("node2", "peer")]
    assert findings(downloads(60, 60, wait=1.0)) == []


def test_segments_out_of_order_are_no_loss_if_their_sender_sent_none_again():
    assert blamed(clients(4.0, {"out_of_order": 500})) == [("node2", "peer")]


@EACH_LINK
def test_a_server_behind_a_bad_link(link, said):
    sizes = {name: value for name, value in link.items() if name == "bytes_sent"}
    finding = slow_host(service({LOOKUP: 0.5}, wait=4.0, link=link, every_link=sizes))
    assert (finding.host, finding.cause) == ("node2", "network") and said in finding.text


@EACH_LINK
def test_a_client_behind_a_bad_link(link, said):
    finding = slow_host(clients(4.0, link))
    assert told(finding) == ("node2", "load", "network", "query", str(endpoint("node4")))
    assert said in finding.text


@EACH_LINK
def test_a_client_behind_a_bad_link_to_a_server_that_the_others_keep_busy(link, said):
    finding = slow_host(clients(4.0, link, served=1.9))
    assert (finding.host, finding.cause) == ("node2", "network") and said in finding.text


def test_a_server_behind_a_bad_link_that_is_as_busy_as_the_others():
    apps = {(host, "db"): {LOOKUP: 2.0} for host in SERVERS}
    apps["node4", "load"] = {asks(host): 5.0 if host == "node2" else 2.0 for host in SERVERS}
    links = {("node4", "load", host, "db"): {} for host in SERVERS}
    links["node4", "load", "node2", "db"] = {"least_rtt": 0.02}
    assert blamed(wired(apps, links)) == [("node2", "network")]


def test_a_server_that_answers_the_others_in_good_time_is_not_blamed():
    assert blamed(clients(4.0, served=2.0)) == [("node2", "peer")]


def test_a_link_that_is_far_but_holds_nobody_up_is_no_finding():
    assert blamed(clients(1.0, {"least_rtt": 0.02})) == []


def test_a_slow_server_that_shows_no_cause_is_blamed_as_a_peer():
    finding = slow_host(service({LOOKUP: 0.5}, wait=4.0))
    assert (finding.host, finding.cause, finding.function) == ("node2", "peer", None)


def test_services_that_wait_for_each_other_end_the_search():
    apps = {(host, "db"): {LOOKUP: 0.5} for host in SERVERS}
    apps["node2", "db"] = {LOOKUP: 0.5, asks("node4"): 3.0}
    apps["node4", "auth"] = {LOOKUP: 0.1, asks("node2"): 3.0}
    apps["node5", "load"] = {PARSE: 0.3} | {asks(h): 3.5 if h == "node2" else 0.5 for h in SERVERS}
    links = {("node5", "load", host, "db"): {} for host in SERVERS}
    links |= {("node2", "db", "node4", "auth"): {}, ("node4", "auth", "node2", "db"): {}}
    assert blamed(wired(apps, links)) in ([("node2", "peer")], [("node4", "peer")])


def test_a_wait_between_the_parts_of_an_answer_is_a_wait_for_the_server():
    run = service({LOOKUP: 4.0}, 4.0, clients=1)
    wall = run.executions[-1].captures[-1].reading.wall_time
    wall.activities[:] = [one._replace(is_idle=bool(one.peer)) for one in wall.activities]
    assert run.executions[-1].app == "load"
    assert blamed(run) == [("node2", "cpu")]


def test_a_client_that_spins_leads_to_the_server_on_its_host():
    def run_of(rate, caller="load"):
        apps = {(host, "load"): {PARSE: 4.0} for host in SERVERS}
        apps |= {(host, "db"): {LOOKUP: 1.0} for host in SERVERS}
        apps["node2", "db"] = {LOOKUP: 0.5, runs("main;sign"): 1.5}
        apps |= {(host, "web"): {PARSE: 4.0} for host in SERVERS}
        run = wired(apps, {(host, caller, host, "db"): {} for host in SERVERS})
        return measured(run, RATE, rate, 1000)

    assert told(slow_host(run_of(500))) == ("node2", "db", "cpu", "sign", None)
    assert blamed(run_of(1000)) == []
    assert slow_host(run_of(500, caller="web")).app == "load"

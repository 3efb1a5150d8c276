"""Held-out faults of a link, or of the service at its other end."""

from benchmarks.diagnosis.case import THREE, Case, Truth
from benchmarks.diagnosis.cases import held_out_jobs as jobs
from benchmarks.diagnosis.cases import held_out_services as services
from benchmarks.diagnosis.cases.servers import NODE4, NODE5
from benchmarks.diagnosis.web import PROXY, RELEASE
from benchmarks.diagnosis.workloads import PARTICLES, with_timeout, without_root
from tests.bed import Host, wait_for

_LINK = f"{NODE4}|{{host}}"


def _drop_replies(host: Host, match: str) -> None:
    """Of node4's web server. The table has an owner, and so goes when the bed is reset."""
    chain = f"type filter hook input priority 0; tcp sport 8080 {match} drop;"
    table = f"add table inet guard {{ flags owner; chain input {{ {chain} }}; }}"
    host.start(f"(echo '{table}'; sleep 600) | nft -i")
    wait_for(lambda: "guard" in host.sh("nft list tables"))


def _ask_dead_resolver(host: Host) -> None:
    host.write("/tmp/etc/resolv.conf", "nameserver 127.0.0.53\noptions timeout:1 attempts:1")
    host.write("/tmp/etc/nsswitch.conf", "hosts: dns files")
    binds = "for file in resolv.conf nsswitch.conf; do mount --bind /tmp/etc/$file /etc/$file; done"
    host.write("/tmp/bin/in-container", f'#!/bin/sh -e\n{binds}\nexec "$@"')
    host.wrap("wget", "unshare --mount in-container")
    host.sh("cp $(command -v nc) /tmp/dnscache")
    host.start("/tmp/dnscache -dklu 127.0.0.53 53")


def _run_long_script(host: Host) -> None:
    now = "local function now() local t = redis.call('time') return t[1] + t[2] / 1e6 end"
    script = f"{now} local stop = now() + 3 while now() < stop do end"
    host.at("redis-cli", (0.7, lambda: host.start(f'redis-cli eval "{script}" 0')))


CASES = [
    Case(
        "download-through-policer",
        RELEASE,
        lambda host: _drop_replies(host, "limit rate over 3 mbytes/second"),
        Truth("slow-host", "network", _LINK),
    ),
    Case(
        "firewall-rations-new-connections",
        without_root(services.PROBES),
        lambda host: _drop_replies(
            host, "tcp flags & syn == syn limit rate over 9/second burst 9 packets"
        ),
        Truth("slow-host", "network", _LINK),
    ),
    Case(
        "large-packets-vanish",  # as behind a tunnel with a smaller MTU
        with_timeout(services.POLLS, 5),
        lambda host: _drop_replies(host, "meta length > 1400"),
        Truth("hang", "network", _LINK),
    ),
    Case(
        "mpi-link-flaps",
        PARTICLES,
        lambda host: host.outage("particles", after=1.2, seconds=2.5),
        Truth("stall", "network", r"node[1-3]|10\.213\.0\.[1-3]\b"),
        against="healthy",
    ),
    Case(
        "slow-link-behind-proxy",
        PROXY,
        lambda host: host.slow_link(8),
        Truth("slow-host", "network", _LINK),
        among=THREE,
        against="healthy",
    ),
    Case(
        "resolver-never-answers",
        services.POLLS,
        _ask_dead_resolver,
        Truth("slow-host", "peer", r"127\.0\.0\.53|dnscache|resolv|getaddrinfo|res_|send_dg"),
    ),
    Case(
        "postgresql-waits-for-standby",
        services.ARCHIVED,
        lambda host: services.configure_postgres(host, "synchronous_standby_names=pg_receivewal"),
        Truth("slow-host", "peer", f"{NODE4}|SyncRep|synchronous_standby|pg_receivewal|walsender"),
    ),
    Case(
        "upstream-accepts-and-never-answers",
        services.PRICES,
        lambda host: host.write("/tmp/etc/upstream", "node5:7001"),
        Truth("hang", "peer", NODE5),
    ),
    Case(
        "redis-on-socket-runs-long-script",
        services.SOCKETS,
        _run_long_script,
        Truth("stall", "peer", r"redis-server|redis\.sock"),
    ),
    Case(
        "wget-alone-from-rationed-mirror",
        without_root(services.INSTALL),
        lambda host: host.write("/tmp/etc/mirror", "node5"),
        Truth("bottleneck", "peer", NODE5),
        against="healthy",
    ),
    Case(
        "syslog-socket-backs-up",  # a local service, which is read as a pipe is
        jobs.DELIVER,
        lambda host: host.write("/tmp/etc/relay", "0.018"),
        Truth("slow-host", "pipe peer", r"syslog|log_delivery"),
    ),
]

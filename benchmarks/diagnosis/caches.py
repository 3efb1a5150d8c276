"""Workloads of light clients of Redis and memcached. When healthy, each takes about 2 s."""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.diagnosis.case import HOSTS, THREE, Workload, sized
from benchmarks.diagnosis.services import REDIS_CONF, WAITS, ask, await_port
from benchmarks.diagnosis.workloads import one_app
from tests.bed import Host

REDIS = "redis-server --save '' --protected-mode no"


def serve(command: str, port: int, *hosts: Host) -> None:
    for host in hosts:
        host.start(command)
    for host in hosts:
        await_port(host, port)


COUNTERS = Workload(
    "counters",
    {
        "redis": {"run": "redis-server /tmp/etc/redis.conf", "ready": {"port": 6379}},
        "count": {"run": ask(330, "incr visits", *["127.0.0.1:6379"] * 16), "after": "redis"},
    },
    {"count": WAITS.split()},
    needs=["ask.py"],
    prepare=lambda hosts: [hosts[name].write("/tmp/etc/redis.conf", "save ''") for name in THREE],
)
RING = Workload(
    "ring",
    {
        "memcached": {"hosts": "node[1-3]", "run": "memcached -u nobody", "ready": {"port": 11211}},
        "clients": {
            "hosts": "node[4-5]",
            "run": ask(380, "get page", *(f"{name}:11211" for name in THREE)),
            "after": "memcached",
        },
    },
    {"clients": WAITS.split()},
    HOSTS,
    ["ask.py"],
)
SNAPSHOTS = Workload(
    "snapshots",
    {
        "redis": {"run": "redis-server /tmp/etc/redis.conf", "ready": {"port": 6379}},
        "write": {
            "run": f"redis-cli -r {sized(600)} -i 0.005 incr orders >/dev/null",
            "setup": "redis-cli debug populate 100000",
            "after": "redis",
        },
    },
    {"write": WAITS.split()},
    prepare=lambda hosts: [
        hosts[name].write(
            "/tmp/etc/redis.conf", f"{REDIS_CONF}save 1 1\ndir /var/tmp\nenable-debug-command local"
        )
        for name in THREE
    ],
)
# The run does not observe the servers of those below.
SESSIONS = replace(
    one_app("sessions", f"redis-cli -r {sized(350)} -i 0.005 get session >/dev/null", WAITS),
    prepare=lambda hosts: serve(
        f"{REDIS} --enable-debug-command local", 6379, *(hosts[name] for name in THREE)
    ),
)
CACHE = replace(
    one_app("cache", ask(400, "get page", "127.0.0.1:11211"), WAITS, "ask.py"),
    prepare=lambda hosts: serve("memcached -u nobody", 11211, *(hosts[name] for name in THREE)),
)


def _serve_queue(hosts: Mapping[str, Host]) -> None:
    serve(REDIS, 6379, hosts["node4"])
    serve("iperf3 -s", 5201, hosts["node5"])


QUEUE = replace(
    one_app("queue", f"redis-cli -h node4 -r {sized(180)} -i 0.01 lpush jobs 1 >/dev/null", WAITS),
    prepare=_serve_queue,
)

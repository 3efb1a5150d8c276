"""Workloads of light clients of Redis and memcached. When healthy, each takes about 2 s."""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.diagnosis.case import HOSTS, THREE, Workload, sized
from benchmarks.diagnosis.services import REDIS_CONF, WAITS, ask, serve
from benchmarks.diagnosis.workloads import on_three, one_app
from tests.bed import Host

REDIS = "redis-server --save '' --protected-mode no"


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


_DURABLE = "save ''\ndir /var/tmp\nappendonly yes\nappendfsync always"
JOURNAL = Workload(
    "journal",
    {
        "redis": COUNTERS.apps["redis"],
        "write": {
            "run": f"redis-cli -r {sized(280)} -i 0.005 rpush events paid >/dev/null",
            "after": "redis",
        },
    },
    {"redis": ["disk"], "write": WAITS.split()},
    prepare=lambda hosts: [hosts[name].write("/tmp/etc/redis.conf", _DURABLE) for name in THREE],
)


def _warm_caches(hosts: Mapping[str, Host]) -> None:
    serve(REDIS, 6379, *(hosts[name] for name in THREE))
    on_three("redis-cli mset a hit b hit c hit d hit")(hosts)


HITS = replace(
    one_app(
        "hits",
        f"redis-cli -r {sized(400)} -i 0.01 mget a b c d | grep -c hit",
        WAITS,
        metrics={"hits": {"pattern": r"^(\d+)", "better": "higher"}},
    ),
    prepare=_warm_caches,
    metric="hits",
)


def _serve_replicas(hosts: Mapping[str, Host]) -> None:
    serve(f"{REDIS} --enable-debug-command local", 6379, hosts["node4"], hosts["node5"])
    for name in THREE:
        hosts[name].write("/tmp/etc/replica", "node4")
    hosts["node5"].start("redis-cli -r -1 debug sleep 0.016")


READS = replace(
    one_app(
        "reads",
        f"redis-cli -h $(cat /tmp/etc/replica) -r {sized(300)} -i 0.005 get user >/dev/null",
        WAITS,
    ),
    prepare=_serve_replicas,
)

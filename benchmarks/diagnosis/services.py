"""Workloads of servers and their clients."""

from collections.abc import Mapping

from benchmarks.diagnosis.case import HOSTS, THREE, Workload, sized
from tests.bed import Host, wait_for

_SERVERS, _CLIENTS = "node[1-3]", "node[4-5]"
WAITS = "peer network sleep"  # what may limit a client of healthy servers


def await_port(host: Host, port: int) -> None:
    wait_for(lambda: host.sh(f"ss -Hltn sport = {port}"))


def serve(command: str, port: int, *hosts: Host) -> None:
    for host in hosts:
        host.start(command)
    for host in hosts:
        await_port(host, port)


def ask(rounds: int, request: str, *servers: str) -> str:
    return f"python3 /run/bed/bin/ask.py {sized(rounds)} '{request}' {' '.join(servers)}"


# Redis

_REDIS = {"run": "redis-server /tmp/etc/redis.conf", "ready": {"port": 6379}}
_SHARDS = [f"{name}:6379" for name in THREE]
REDIS_CONF = "save ''\nprotected-mode no\n"
_FILL = "for i = 1, 4000 do redis.call('hset', 'users', 'user' .. i, i) end"
_LOOK_UP = 'eval "for i = 3901, 4000 do redis.call([[hget]], [[users]], [[user]] .. i) end" 0'


def _configure_redis(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        hosts[name].write("/tmp/etc/redis.conf", REDIS_CONF)


def _shards(name: str, request: str, fill: str) -> Workload:
    load = f'for host in {" ".join(THREE)}; do redis-cli -h $host eval "{fill}" 0; done'
    clients = {"hosts": _CLIENTS, "after": "redis", "setup": load}
    return Workload(
        name,
        {
            "redis": _REDIS | {"hosts": _SERVERS},
            "clients": clients | {"run": ask(220, request, *_SHARDS)},
        },
        {"clients": WAITS.split()},
        HOSTS,
        ["ask.py"],
        _configure_redis,
    )


SHARDS = _shards("shards", _LOOK_UP, _FILL)
BLOBS = _shards("blobs", "get blob", "redis.call('set', 'blob', string.rep('x', 16000))")


def _replicate(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        role = "repl-diskless-sync-delay 0" if name == "node1" else "replicaof node1 6379"
        hosts[name].write("/tmp/etc/redis.conf", REDIS_CONF + role)


REPLICAS = Workload(
    "replicas",
    {
        "redis": _REDIS | {"hosts": _SERVERS},
        "load": {
            "hosts": "node4",
            "run": f"redis-benchmark -h node1 -q -c 4 -r 9999 -n {sized(25000)} -t set,get",
            "after": "redis",
            "metrics": "redis-benchmark",
        },
    },
    {"redis": ["cpu"], "load": ["cpu", "peer"]},
    HOSTS[:4],
    prepare=_replicate,
)


def _start_memcached(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        hosts[name].start("memcached -u nobody")
        await_port(hosts[name], 11211)


IDLE = Workload(
    "idle",
    {"memcached": {"attach": {"name": "memcached"}}, "pause": {"run": "sleep 2"}},
    {"pause": ["sleep"]},
    prepare=_start_memcached,
)

# iperf3: each client has a server of its own, on node4.

IPERF = Workload(
    "iperf3",
    {
        "send": {
            "run": f"iperf3 -c node4 -p 520{{{{ host.index }}}} -b 40M -l 16K -n {sized(8000)}K",
            "metrics": "iperf3",
        }
    },
    {"send": ["sleep"]},
    prepare=lambda hosts: _serve_iperf(hosts["node4"]),
)


def _serve_iperf(host: Host) -> None:
    for port in range(5200, 5204):
        host.start(f"iperf3 -s -p {port}")
    await_port(host, 5203)


# A service that the run does not observe: node4's answers at once, and node5's does not.


def _serve_quotes(hosts: Mapping[str, Host]) -> None:
    for name, seconds in (("node4", 0.001), ("node5", 0.012)):
        hosts[name].start(f"python3 /run/bed/bin/quotes.py {seconds}")
    for name in THREE:
        hosts[name].write("/tmp/etc/upstream", "node4:7000")
    for name in ("node4", "node5"):
        await_port(hosts[name], 7000)


QUOTES = Workload(
    "quotes",
    {"quotes": {"run": ask(280, "price", "$(cat /tmp/etc/upstream)")}},
    {"quotes": WAITS.split()},
    needs=["ask.py", "quotes.py"],
    prepare=_serve_quotes,
)

"""Workloads of servers and their clients."""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.diagnosis.case import HOSTS, THREE, Workload, sized
from benchmarks.diagnosis.supplies import AS_NOBODY, POSTGRES
from benchmarks.diagnosis.workloads import TEXT, on_three, one_app
from tests.bed import Host, wait_for

_SERVERS, _CLIENTS = "node[1-3]", "node[4-5]"
WAITS = "peer network sleep"  # what may limit a client of healthy servers


def await_port(host: Host, port: int) -> None:
    wait_for(lambda: host.sh(f"ss -Hltn sport = {port}"))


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

# nginx


def write_nginx_conf(host: Host, server: str, upstream: str = "") -> None:
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    temporary = " ".join(f"{kind}_temp_path /tmp/{kind};" for kind in kinds)
    http = f"access_log off; {temporary} {upstream} server {{ listen 8080; {server} }}"
    host.write("/tmp/etc/nginx.conf", f"daemon off; pid /tmp/pid; events {{}} http {{ {http} }}")
    host.sh(f"head -c 60000 {TEXT} >/tmp/index.html")


def _configure_proxy(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        write_nginx_conf(hosts[name], "root /tmp; gzip on; gzip_comp_level 6;")
    servers = " ".join(f"server {name}:8080;" for name in THREE)
    keep = 'proxy_http_version 1.1; proxy_set_header Connection "";'
    location = f"location / {{ proxy_pass http://web; {keep} }}"
    write_nginx_conf(hosts["node4"], location, f"upstream web {{ {servers} keepalive 8; }}")


NGINX = "nginx -e stderr -c /tmp/etc/nginx.conf"
_NGINX = {"run": NGINX, "ready": {"port": 8080}}
_WRK = f"wrk -t1 -c2 -d{sized(4)}s --latency -H 'Accept-Encoding: gzip'"
PROXY = Workload(
    "proxy",
    {
        "web": _NGINX | {"hosts": _SERVERS},
        "proxy": _NGINX | {"hosts": "node4", "after": "web"},
        "load": {
            "hosts": "node5",
            "run": f"{_WRK} http://node4:8080/",
            "after": "proxy",
            "metrics": "wrk",
        },
    },
    {"web": ["cpu"], "proxy": ["peer"], "load": ["peer"]},
    HOSTS,
    ["text"],
    _configure_proxy,
    metric="rate",
)
DOWNLOADS = Workload(
    "downloads",
    {
        "web": _NGINX | {"hosts": "node4"},
        "fetch": {
            "hosts": _SERVERS,
            "run": f"curl -sS --rate 100/s 'http://node4:8080/?[1-{sized(160)}]' >/dev/null",
            "after": "web",
        },
    },
    {"fetch": WAITS.split()},
    HOSTS[:4],
    ["text"],
    lambda hosts: write_nginx_conf(hosts["node4"], "root /tmp;"),
)


def _publish(hosts: Mapping[str, Host]) -> None:
    for name in THREE:
        write_nginx_conf(hosts[name], "root /tmp; gzip on; gzip_comp_level 6; gzip_static on;")
        hosts[name].sh(f"cp {TEXT} /tmp/app.html; gzip -k /tmp/app.html")


ASSETS = Workload(
    "assets",
    {
        "web": {"hosts": "node[1-3]", "run": NGINX, "ready": {"port": 8080}},
        "browse": {
            "hosts": "node4",
            "run": "curl -sS --rate 100/s -H 'Accept-Encoding: gzip'"
            f" $(for _ in $(seq {sized(66)}); do echo node{{1,2,3}}:8080/app.html; done)"
            " >/dev/null",
            "after": "web",
        },
    },
    {"browse": WAITS.split()},
    HOSTS[:4],
    ["text"],
    _publish,
)


def _serve_mirror(hosts: Mapping[str, Host]) -> None:
    """On node4. node5 has a proxy for it, which takes 30 requests a second."""
    write_nginx_conf(hosts["node4"], "root /tmp;")
    write_nginx_conf(
        hosts["node5"],
        "location / { limit_req zone=all burst=99; proxy_pass http://node4:8080; }",
        "limit_req_zone $server_port zone=all:1m rate=30r/s;",
    )
    for name in ("node4", "node5"):
        hosts[name].start(NGINX)
        await_port(hosts[name], 8080)


MIRROR = replace(
    one_app("mirror", f"curl -fsS --rate 80/s 'node4:8080/?[1-{sized(150)}]' >/dev/null", WAITS),
    needs=["text"],
    prepare=_serve_mirror,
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


# PostgreSQL, on each host with its own load

PSQL = f"{POSTGRES}/psql -h 127.0.0.1 -U bench postgres"
_PGBENCH = f"{POSTGRES}/pgbench -h 127.0.0.1 -U bench -n -f /tmp/etc/pay.sql"
_PAY = r"""\set account random(1, 200)
update pgbench_accounts set abalance = abalance + 1 where aid = :account;
\sleep 5 ms"""


def _install_postgres(hosts: Mapping[str, Host]) -> None:
    on_three("cp -a /run/bed/data/pg/made /var/tmp/pg")(hosts)
    for name in THREE:
        hosts[name].write("/tmp/etc/pay.sql", _PAY)


POSTGRESQL = Workload(
    "postgresql",
    {
        "db": {
            "run": f"{AS_NOBODY} postgres -D /var/tmp/pg -k ''",
            "ready": {"log": "ready to accept"},
        },
        "pay": {"run": f"{_PGBENCH} -t {sized(250)} postgres", "after": "db", "metrics": "pgbench"},
    },
    {"pay": ["sleep", "peer"], "db": ["disk"]},
    needs=["database", "postgres"],
    prepare=_install_postgres,
)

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

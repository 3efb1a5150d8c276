"""Servers and clients that only held-out cases use. When healthy, each takes about 2 s."""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.diagnosis.case import HOSTS, THREE, Workload, sized
from benchmarks.diagnosis.services import (
    NGINX,
    POSTGRESQL,
    PROXY,
    PSQL,
    REDIS_CONF,
    WAITS,
    ask,
    await_port,
    write_nginx_conf,
)
from benchmarks.diagnosis.supplies import POSTGRES
from benchmarks.diagnosis.workloads import TEXT, one_app
from tests.bed import Host

# nginx

_WEB = {"run": NGINX, "ready": {"port": 8080}}


def _configure_tls(hosts: Mapping[str, Host]) -> None:
    tls = "listen 8443 ssl; ssl_session_tickets off;"
    keys = "ssl_certificate /tmp/site.pem; ssl_certificate_key /tmp/site.pem;"
    for name in THREE:
        write_nginx_conf(hosts[name], f"{tls} {keys} return 204;")
        hosts[name].sh("cp /run/bed/data/ec.pem /tmp/site.pem")


TLS = Workload(
    "tls",
    {
        "web": _WEB,
        "visit": {
            "run": f"wrk -t1 -c1 -d{sized(4)}s -H 'Connection: close' https://127.0.0.1:8443/",
            "metrics": "wrk",
            "after": "web",
        },
    },
    {"web": ["cpu"], "visit": ["cpu", "peer"]},
    needs=["text", "certificates"],
    prepare=_configure_tls,
    metric="rate",
)


def _start_backends(hosts: Mapping[str, Host]) -> None:
    location = "location / { access_log /tmp/access.log; proxy_pass http://127.0.0.1:9000; }"
    for name in THREE:
        write_nginx_conf(hosts[name], location)
        hosts[name].write("/tmp/etc/backend_ms", "1")
        hosts[name].start("node /run/bed/bin/backend.js")
    for name in THREE:
        await_port(hosts[name], 9000)


# The run does not observe the backend.
GATEWAY = Workload(
    "gateway",
    {
        "web": _WEB,
        "call": {
            "run": "curl -fsS --rate 120/s"
            f' "127.0.0.1:8080/?token=$(printf %01500d 1)&n=[1-{sized(220)}]" >/dev/null',
            "after": "web",
        },
    },
    {"web": ["peer"], "call": WAITS.split()},
    needs=["text", "backend.js"],
    prepare=_start_backends,
)


def _serve_release(hosts: Mapping[str, Host]) -> None:
    write_nginx_conf(hosts["node4"], "root /tmp;")
    hosts["node4"].sh(f"cat $(yes {TEXT} | head -20) >/tmp/release")
    hosts["node4"].start(NGINX)
    await_port(hosts["node4"], 8080)


RELEASE = replace(
    one_app("release", "curl -fsS node4:8080/release | gzip >/dev/null", "cpu", "text"),
    prepare=_serve_release,
)


def _weigh_servers(hosts: Mapping[str, Host]) -> None:
    PROXY.prepare(hosts)
    hosts["node4"].sh("sed -i 's/node2:8080/& weight=4/' /tmp/etc/nginx.conf")


WEIGHTED = replace(PROXY, name="weighted", prepare=_weigh_servers)

# PostgreSQL

_DB = POSTGRESQL.apps["db"]


def _query(name: str, run: str, **keys: object) -> Workload:
    apps = {"db": _DB, name: {"run": run, "after": "db", **keys}}
    return replace(POSTGRESQL, name=name, apps=apps, limits={"db": ["cpu"], name: ["peer"]})


SELECTS = _query(
    "selects",
    f"{POSTGRES}/pgbench -h 127.0.0.1 -U bench -n -S -t {sized(6000)} postgres",
    metrics="pgbench",
)
VACUUM = _query(
    "vacuum",
    f"yes 'vacuum (disable_page_skipping) pgbench_accounts;' | head -{sized(130)} | {PSQL} -q",
)
# Only the client has a timeout, as the server is meant to outlive it.
PAYMENTS = replace(
    POSTGRESQL,
    name="payments",
    apps={"db": _DB, "pay": POSTGRESQL.apps["pay"] | {"timeout": "5s"}},
)


def _open_database(hosts: Mapping[str, Host]) -> None:
    hosts["node4"].sh(
        "cp -a /run/bed/data/pg/made /var/tmp/pg;"
        " echo host all all samenet trust >>/var/tmp/pg/pg_hba.conf"
    )


_COPY = f"{POSTGRES}/psql -h node4 -U bench postgres -c 'copy pgbench_accounts to stdout'"
EXPORT = Workload(
    "export",
    {
        "db": _DB | {"hosts": "node4", "run": f"{_DB['run']} -h '*'"},
        "export": {
            "hosts": "node[1-3]",
            "run": f"set -e; for _ in $(seq {sized(5)}); do {_COPY}; done | gzip >/dev/null",
            "after": "db",
        },
    },
    {"db": ["cpu"], "export": ["cpu", "peer"]},
    HOSTS[:4],
    POSTGRESQL.needs,
    _open_database,
)

# memcached and Redis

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

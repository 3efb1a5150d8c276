"""Servers and clients that only held-out cases use. When healthy, each takes about 2 s."""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.diagnosis.caches import REDIS, SESSIONS
from benchmarks.diagnosis.case import THREE, sized
from benchmarks.diagnosis.cases.held_out_jobs import prepared, repeat
from benchmarks.diagnosis.databases import POSTGRESQL, query
from benchmarks.diagnosis.services import QUOTES, SHARDS, WAITS, ask, await_port, serve
from benchmarks.diagnosis.supplies import AS_NOBODY, POSTGRES
from benchmarks.diagnosis.web import API, CRAWL, NGINX, RELEASE, SIDECAR, TLS, write_nginx_conf
from benchmarks.diagnosis.workloads import alone, one_app, with_timeout
from tests.bed import Host

# PostgreSQL


def alter_database(host: Host, sql: str) -> None:
    """Before the server starts. A statement is a line."""
    host.write("/tmp/etc/change.sql", sql)
    host.sh(f"cd /; {AS_NOBODY} postgres --single -D /var/tmp/pg postgres </tmp/etc/change.sql")


def configure_postgres(host: Host, *settings: str) -> None:
    host.sh(f"printf '%s\\n' {' '.join(settings)} >>/var/tmp/pg/postgresql.conf")


_LOCAL = "-h 127.0.0.1 -U bench"
CONNECTS = query(
    "connects",
    f"PGPASSWORD=secret {POSTGRES}/pgbench {_LOCAL} -n -S -C -t {sized(130)} postgres",
    metrics="pgbench",
)
_REPORT = "select count(distinct md5(aid::text)) from pgbench_accounts where aid < 20000"
REPORTS = alone(
    query(
        "reports",
        f"echo '{_REPORT}' | {POSTGRES}/pgbench {_LOCAL} -n -c4 -f- -t {sized(16)} postgres",
        metrics="pgbench",
    )
)
BASE_BACKUP = replace(
    query("base-backup", repeat(2, f"pg_basebackup {_LOCAL} -c fast -X none -Ft -z -D -")),
    limits={"db": ["cpu"], "base-backup": ["cpu", "peer"]},
)


def _stream_to_archive(hosts: Mapping[str, Host]) -> None:
    """node4 keeps each server's log, on a slow volume."""
    POSTGRESQL.prepare(hosts)
    archive = hosts["node4"]
    archive.disk_limit("write_iops", 300)
    for name in THREE:
        hosts[name].sh("echo host replication all samenet trust >>/var/tmp/pg/pg_hba.conf")
        configure_postgres(hosts[name], "\"listen_addresses='*'\"")
        archive.sh(f"mkdir /var/tmp/{name}")
        receive = f"{POSTGRES}/pg_receivewal -h {name} -U bench -n --synchronous -D /var/tmp/{name}"
        archive.start(f"until {receive}; do sleep 0.2; done")


ARCHIVED = replace(POSTGRESQL, name="archived", prepare=_stream_to_archive)

# Redis, and a service that never answers

_COMMON_TAGS = ask(330, "sintercard 2 tags tags", *(f"{name}:6379" for name in THREE))
TAGS = replace(
    SHARDS,
    name="tags",
    apps=SHARDS.apps | {"clients": {"hosts": "node[4-5]", "after": "redis", "run": _COMMON_TAGS}},
)


def _serve_on_socket(hosts: Mapping[str, Host]) -> None:
    command = f"{REDIS} --unixsocket /tmp/redis.sock --unixsocketperm 777"
    serve(command, 6379, *(hosts[name] for name in THREE))


SOCKETS = replace(
    one_app(
        "sockets",
        SESSIONS.apps["sessions"]["run"].replace("redis-cli", "redis-cli -s /tmp/redis.sock"),
        WAITS,
    ),
    prepare=_serve_on_socket,
)


def _serve_silence(hosts: Mapping[str, Host]) -> None:
    QUOTES.prepare(hosts)
    hosts["node5"].start("nc -dlk 7001")
    await_port(hosts["node5"], 7001)


PRICES = with_timeout(replace(QUOTES, name="prices", prepare=_serve_silence), 5)

# nginx


def _protect(host: Host) -> None:
    guard = "auth_basic staff; auth_basic_user_file /tmp/etc/htpasswd;"
    write_nginx_conf(host, f"root /tmp; {guard}")
    host.sh("echo staff:$(openssl passwd -apr1 secret) >/tmp/etc/htpasswd")


_CREDENTIALS = "Authorization: Basic $(printf staff:secret | base64)"
_SIGN_IN = f'wrk -t1 -c2 -d{sized(4)}s -H "{_CREDENTIALS}" http://127.0.0.1:8080/'
STAFF = prepared(
    replace(API, name="staff", apps=API.apps | {"load": API.apps["load"] | {"run": _SIGN_IN}}),
    _protect,
)


def _add_workers(host: Host) -> None:
    host.sh("cp /run/bed/data/rsa.pem /tmp/site.pem")
    host.sh("sed -i 's/^/worker_processes 4; /; s/8443 ssl/& reuseport/' /tmp/etc/nginx.conf")


_VISIT = TLS.apps["visit"]
HANDSHAKES = prepared(
    replace(
        alone(TLS),
        name="handshakes",
        apps=TLS.apps | {"visit": _VISIT | {"run": _VISIT["run"].replace("-c1", "-c12")}},
    ),
    _add_workers,
)
POLLS = replace(
    one_app("polls", repeat(4, "wget -qO- node4:8080; sleep 0.45"), WAITS, "text"),
    prepare=CRAWL.prepare,
)
PROBES = replace(
    one_app(
        "probes",
        f"curl -fsS --rate 25/s -H 'Connection: close' 'node4:8080/?[1-{sized(48)}]' >/dev/null",
        WAITS,
        "text",
    ),
    prepare=CRAWL.prepare,
)
RETRIES = replace(
    one_app(
        "retries",
        f"curl -fs --retry 5 --rate 60/s -o /dev/null '127.0.0.1:8080/?[1-{sized(110)}]'",
        WAITS,
        "text",
    ),
    prepare=SIDECAR.prepare,
)


def _serve_mirrors(hosts: Mapping[str, Host]) -> None:
    """node5 has the release too, but rations it."""
    RELEASE.prepare(hosts)
    write_nginx_conf(hosts["node5"], "root /tmp; limit_rate 4m;")
    hosts["node5"].sh("curl -fsS -o /tmp/release node4:8080/release")
    serve(NGINX, 8080, hosts["node5"])
    hosts["node1"].write("/tmp/etc/mirror", "node4")


INSTALL = replace(
    alone(
        one_app(
            "install",
            "wget -qO- $(cat /tmp/etc/mirror):8080/release | bzip2 | cksum",
            "cpu",
            "text",
        )
    ),
    prepare=_serve_mirrors,
)

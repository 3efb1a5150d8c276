"""Workloads of PostgreSQL and its clients."""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.diagnosis.case import HOSTS, THREE, Workload, sized
from benchmarks.diagnosis.services import WAITS
from benchmarks.diagnosis.supplies import AS_NOBODY, POSTGRES
from benchmarks.diagnosis.workloads import on_three
from tests.bed import Host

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

_DB = POSTGRESQL.apps["db"]


def query(name: str, run: str, **keys: object) -> Workload:
    apps = {"db": _DB, name: {"run": run, "after": "db", **keys}}
    return replace(POSTGRESQL, name=name, apps=apps, limits={"db": ["cpu"], name: ["peer"]})


SELECTS = query(
    "selects",
    f"{POSTGRES}/pgbench -h 127.0.0.1 -U bench -n -S -t {sized(6000)} postgres",
    metrics="pgbench",
)
VACUUM = query(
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


REMOTE = replace(
    EXPORT,
    name="remote",
    apps={
        "db": EXPORT.apps["db"],
        "read": {
            "hosts": "node[1-3]",
            "run": "printf '%s\\n' 'select count(*) from pgbench_tellers;' '\\sleep 5 ms'"
            f" | {POSTGRES}/pgbench -h node4 -U bench -n -f- -t {sized(300)} postgres",
            "after": "db",
            "metrics": "pgbench",
        },
    },
    limits={"read": WAITS.split()},
)

"""Something stops, for a while or for good."""

from benchmarks.diagnosis.caches import CACHE, JOURNAL, QUEUE, SESSIONS
from benchmarks.diagnosis.case import THREE, Case, Truth
from benchmarks.diagnosis.cases.servers import NODE4
from benchmarks.diagnosis.cases.waiting import log_through
from benchmarks.diagnosis.databases import PAYMENTS, POSTGRESQL, PSQL
from benchmarks.diagnosis.services import SHARDS
from benchmarks.diagnosis.storage import pause_volume
from benchmarks.diagnosis.supplies import POSTGRES
from benchmarks.diagnosis.web import MIRROR, SIDECAR
from benchmarks.diagnosis.workloads import (
    DEPLOY,
    GZIP,
    INGEST,
    JVM,
    MPI,
    PARTICLES,
    REWRITE,
    UPLOAD,
    VISITS,
    XZ,
    alone,
    with_timeout,
    without_root,
)
from tests.bed import Host


def _trace_sed(host: Host) -> None:
    host.start("until pid=$(pgrep -xn sed) && strace -o /dev/null -p $pid; do sleep 0.1; done")


def _leave_transaction_open(host: Host) -> None:
    ready = f"until {POSTGRES}/pg_isready -h 127.0.0.1; do sleep 0.1; done"
    sql = "begin; update pgbench_accounts set abalance = 0 where aid <= 20;"
    host.start(f"({ready}; sleep 0.5; (echo '{sql}'; sleep 600) | {PSQL})")


def _pause_sidecar(host: Host) -> None:
    host.at("curl", (0.6, lambda: host.stop("nginx", after=0, seconds=3)))


def _migrate(host: Host) -> None:
    sql = "begin; alter table pgbench_accounts add note text; select pg_sleep(3); commit"
    host.at("pgbench", (0.6, lambda: host.start(f"{PSQL} -c '{sql}'")))


CASES = [
    Case(
        "gzip-stopped-once",
        without_root(GZIP),
        lambda host: host.stop("gzip", after=0.8, seconds=3),
        Truth("stall", "stopped"),
    ),
    Case(
        "host-frozen",
        INGEST,
        lambda host: host.freeze("ingest", after=0.8, seconds=3, whole_host=True),
        Truth("stall", "stopped"),
    ),
    Case(
        "xz-alone-frozen",
        alone(XZ),
        lambda host: host.freeze("xz", after=0.5, seconds=3),
        Truth("stall", "stopped"),
        against="healthy",
    ),
    Case(
        "gzip-slowed-by-signals",  # as cpulimit does it
        GZIP,
        lambda host: host.stop("gzip", after=0.03, seconds=0.08, repeat=True),
        Truth("slow-host", "stopped"),
    ),
    Case(
        "mpi-rank-stuck-on-lock",
        with_timeout(MPI, 4),
        lambda host: host.hold_lock("/tmp/checkpoint.dat", "archiver", held=600),
        Truth("hang", "lock", r"archiver|checkpoint\.dat|save_checkpoint"),
    ),
    Case(
        "log-reader-stuck",
        with_timeout(INGEST, 4),
        lambda host: log_through(host, 600_000),
        Truth("hang", "pipe", r"logship|ingest\.log|write_log"),
        needs=["logship"],
    ),
    Case(
        "link-down-for-a-while",
        QUEUE,
        lambda host: host.outage("redis-cli", after=0.7, seconds=2.5),
        Truth("stall", "network", f"{NODE4}|{{host}}"),
    ),
    Case(
        "local-memcached-never-answers",
        with_timeout(CACHE, 4),
        lambda host: host.stop("memcached", after=0, seconds=600),
        Truth("hang", "peer", "memcached|11211"),
    ),
    Case(
        "strace-left-attached",  # each system call stops it twice
        REWRITE,
        _trace_sed,
        Truth("slow-host", "stopped", "strace"),
    ),
    Case(
        "node-regex-backtracks",
        with_timeout(VISITS, 6),
        lambda host: host.write("/tmp/etc/agents", "a" * 60 + "!"),
        Truth("hang", "cpu", r"validateAgent|(?i:regexp)|\\w\+"),
    ),
    Case(
        "postgresql-volume-pauses",
        POSTGRESQL,
        lambda host: pause_volume(host, "postgres", "pgbench"),
        Truth("stall", "disk", "pg_wal|XLog|xlog|write_iops"),
    ),
    Case(
        "local-redis-pauses-clients",
        without_root(SESSIONS),
        lambda host: host.at("redis-cli", (0.7, lambda: host.sh("redis-cli client pause 3000"))),
        Truth("stall", "peer", "redis-server|6379"),
    ),
    Case(
        "postgresql-idle-in-transaction",
        PAYMENTS,
        _leave_transaction_open,
        Truth("hang", "lock", "Lock|ProcSleep|psql|idle in transaction"),
    ),
    Case(
        "zstd-while-uploader-reconnects",
        without_root(UPLOAD),
        lambda host: host.write("/tmp/etc/reconnect", "3"),
        Truth("stall", "pipe", "uploader|/tmp/upload"),
    ),
    Case(
        "redis-shard-stopped-once",
        SHARDS,
        lambda host: host.stop("redis-server", after=1.2, seconds=3),
        Truth("stall", "stopped"),
        among=THREE,
        against="healthy",
    ),
    Case(
        "jvm-left-suspended",
        with_timeout(JVM, 6),
        lambda host: host.stop("java", after=0.8, seconds=600),
        Truth("hang", "stopped"),
    ),
    Case(
        "redis-volume-pauses",
        JOURNAL,
        lambda host: pause_volume(host, "redis-server", "redis-cli"),
        Truth("stall", "disk", r"(?i)appendonly|\.aof|write_iops"),
    ),
    Case(
        "curl-cut-off-by-firewall",
        with_timeout(MIRROR, 5),
        lambda host: host.outage("curl", after=0.7, seconds=600),
        Truth("hang", "network", f"{NODE4}|{{host}}"),
    ),
    Case(
        "local-nginx-pauses",
        SIDECAR,
        _pause_sidecar,
        Truth("stall", "peer", "nginx|8080"),
    ),
    Case(
        "postgresql-migration-locks-table",
        POSTGRESQL,
        _migrate,
        Truth("stall", "lock", "Lock|ProcSleep|psql"),
    ),
    Case(
        "deploy-lock-never-released",
        with_timeout(DEPLOY, 5),
        lambda host: host.hold_lock("/tmp/deploy.lock", "upgrader", held=600),
        Truth("hang", "lock", r"upgrader|deploy\.lock"),
    ),
    Case(
        "mpi-rank-left-frozen",
        with_timeout(PARTICLES, 5),
        lambda host: host.freeze("particles", after=1, seconds=6),
        Truth("hang", "stopped"),
    ),
]

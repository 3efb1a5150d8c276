"""A server or a link is slow, and others wait for it."""

from benchmarks.diagnosis.caches import COUNTERS, QUEUE, READS, RING, SESSIONS
from benchmarks.diagnosis.case import THREE, Case, Truth
from benchmarks.diagnosis.cases.cores import QUOTA
from benchmarks.diagnosis.databases import EXPORT, POSTGRESQL, PSQL, REMOTE, SELECTS, VACUUM
from benchmarks.diagnosis.services import BLOBS, IPERF, QUOTES, REDIS_CONF, SHARDS
from benchmarks.diagnosis.storage import CLONES
from benchmarks.diagnosis.supplies import AS_NOBODY
from benchmarks.diagnosis.web import (
    API,
    ASSETS,
    DOWNLOADS,
    GATEWAY,
    MIRROR,
    PROXY,
    TLS,
    write_nginx_conf,
)
from benchmarks.diagnosis.workloads import alone, without_root
from tests.bed import Host

NODE4, NODE5 = r"node4|10\.213\.0\.4\b", r"node5|10\.213\.0\.5\b"


def _lock_accounts(host: Host) -> None:
    once = "begin; lock pgbench_accounts; select pg_sleep(0.3); commit; select pg_sleep(0.15);"
    host.write("/tmp/etc/report.sql", f"{once}\n" * 100)
    host.start(f"until {PSQL} -f /tmp/etc/report.sql; do sleep 0.2; done")


def _ask_node5(host: Host) -> None:
    host.write("/tmp/etc/upstream", "node5:7000")


def _drop_index(host: Host) -> None:
    sql = "alter table pgbench_accounts drop constraint pgbench_accounts_pkey"
    host.sh(f"cd /; echo {sql} | {AS_NOBODY} postgres --single -D /var/tmp/pg postgres")


def _delay_commits(host: Host) -> None:
    host.sh("printf 'commit_delay=12000\\ncommit_siblings=0\\n' >>/var/tmp/pg/postgresql.conf")


def _log_every_write(host: Host) -> None:
    host.write("/tmp/etc/redis.conf", "save ''\ndir /var/tmp\nappendonly yes\nappendfsync always")


def _upload_beside(host: Host) -> None:
    host.slow_link(20)  # far more than the app needs
    host.start("iperf3 -c node5 -t 60 -w 32K -C cubic")


def _list_keys(host: Host) -> None:
    host.sh("redis-cli debug populate 150000")
    host.start("redis-cli -r -1 keys 'cart:*'")


def _ship_access_log(host: Host) -> None:
    host.write("/tmp/bin/shipper", "#!/usr/bin/perl\nselect undef, undef, undef, 0.028 while <>;")
    host.sh("mkfifo /tmp/access.log")
    host.start("shipper /tmp/access.log")


def _compile_queries(host: Host) -> None:
    costs = "jit_above_cost=0 jit_optimize_above_cost=0"
    host.sh(f"printf '%s\\n' {costs} >>/var/tmp/pg/postgresql.conf")


def _add_redirects(host: Host) -> None:
    rules = "\n".join(f"location ~* /(old|shop)/item{n}$ {{ return 301 /; }}" for n in range(2000))
    write_nginx_conf(host, f"{rules} location / {{ return 204; }}")


CASES = [
    Case(
        "redis-shard-with-flat-hashes",
        SHARDS,
        lambda host: host.write(
            "/tmp/etc/redis.conf", REDIS_CONF + "hash-max-listpack-entries 9999"
        ),
        Truth("slow-host", "cpu", r"^lp[A-Z]|hashTypeGet"),
        among=THREE,
        against="healthy",
    ),
    Case(
        "nginx-quota-behind-proxy",
        PROXY,
        lambda host: host.quota(0.12, only="nginx"),
        Truth("slow-host", "quota", QUOTA),
        among=THREE,
        against="healthy",
    ),
    Case(
        "postgresql-table-lock",
        POSTGRESQL,
        _lock_accounts,
        Truth("slow-host", "lock", "Lock|ProcSleep|psql"),
    ),
    Case(
        "postgresql-slow-log-disk",
        POSTGRESQL,
        lambda host: host.disk_limit("write_iops", 150, only="postgres"),
        Truth("slow-host", "disk", "pg_wal|XLog|xlog|write_iops"),
    ),
    Case(
        "slow-link-to-client",
        DOWNLOADS,
        lambda host: host.slow_link(17),
        Truth("slow-host", "network", f"{NODE4}|{{host}}"),
        among=THREE,
    ),
    Case(
        "slow-link-to-redis-shard",
        BLOBS,
        lambda host: host.slow_link(15),
        Truth("slow-host", "network", f"{NODE4}|{NODE5}|{{host}}"),
        among=THREE,
        against="healthy",
    ),
    Case(
        "lossy-link-to-client",
        without_root(DOWNLOADS),
        lambda host: host.lossy_link(9),
        Truth("slow-host", "network", f"{NODE4}|{{host}}"),
        among=THREE,
    ),
    Case(
        "slow-link-from-iperf3",
        IPERF,
        lambda host: host.slow_link(14),
        Truth("slow-host", "network", f"{NODE4}|{{host}}"),
    ),
    Case("slow-upstream", QUOTES, _ask_node5, Truth("slow-host", "peer", NODE5)),
    Case(
        "client-alone-with-slow-upstream",
        without_root(alone(QUOTES)),
        _ask_node5,
        Truth("bottleneck", "peer", NODE5),
        against="healthy",
    ),
    Case(
        "nginx-lacks-compressed-copy",
        ASSETS,
        lambda host: host.sh("rm /tmp/app.html.gz"),
        Truth("slow-host", "cpu", "deflate|longest_match|libz|gzip"),
        among=THREE,
        against="healthy",
    ),
    Case(
        "postgresql-missing-index",
        POSTGRESQL,
        _drop_index,
        Truth("slow-host", "cpu", "(?i)heap|SeqNext|Exec(Seq)?Scan|ExecInterpExpr|slot_"),
    ),
    Case(
        "redis-syncs-every-write",
        COUNTERS,
        _log_every_write,
        Truth("slow-host", "disk", r"(?i)appendonly|\.aof"),
    ),
    Case(
        "link-filled-by-upload",
        QUEUE,
        _upload_beside,
        Truth("slow-host", "network", f"iperf3|{NODE4}|{{host}}"),
    ),
    Case(
        "curl-through-busy-proxy",
        without_root(MIRROR),
        lambda host: host.setenv(http_proxy="http://node5:8080"),
        Truth("slow-host", "peer", f"{NODE5}|http_proxy"),
    ),
    Case(
        "local-redis-busy-with-keys",
        SESSIONS,
        _list_keys,
        Truth("slow-host", "peer", "redis-server|6379"),
    ),
    Case(
        "postgresql-commit-delay",
        POSTGRESQL,
        _delay_commits,
        Truth("slow-host", "sleep", "XLogFlush|pg_usleep|commit_delay"),
    ),
    Case(
        "nginx-with-large-rsa-key",
        TLS,
        lambda host: host.sh("cp /run/bed/data/rsa.pem /tmp/site.pem"),
        Truth("slow-host", "cpu", "(?i)rsa|bn_|mont|libcrypto|ssl_(do_)?handshake"),
    ),
    Case(
        "postgresql-under-quota",
        SELECTS,
        lambda host: host.quota(0.12, only="postgres"),
        Truth("slow-host", "quota", QUOTA),
    ),
    Case(
        "psql-export-over-slow-link",
        EXPORT,
        lambda host: host.slow_link(80),
        Truth("slow-host", "network", f"{NODE4}|{{host}}"),
        among=THREE,
    ),
    Case(
        "lossy-link-to-memcached",
        RING,
        lambda host: host.lossy_link(4),
        Truth("slow-host", "network", f"{NODE4}|{NODE5}|{{host}}"),
        among=THREE,
        against="healthy",
    ),
    Case(
        "nginx-with-slow-backend",
        GATEWAY,
        lambda host: host.write("/tmp/etc/backend_ms", "21"),
        Truth("slow-host", "peer", r":9000|\bnode\b|backend"),
    ),
    Case(
        "nginx-logs-to-slow-shipper",
        GATEWAY,
        _ship_access_log,
        Truth("slow-host", "pipe", r"shipper|access\.log|ngx_http_log"),
    ),
    Case(
        "postgresql-vacuum-cost-delay",
        VACUUM,
        lambda host: host.sh("echo vacuum_cost_delay=2 >>/var/tmp/pg/postgresql.conf"),
        Truth(
            "slow-host", "sleep", "vacuum_delay_point|pg_usleep|vacuum_cost|lazy_scan|heap_vacuum"
        ),
    ),
    Case(
        "postgresql-compiles-every-query",
        POSTGRESQL,
        _compile_queries,
        Truth("slow-host", "cpu", "(?i)llvm|jit"),
    ),
    Case(
        "nginx-with-many-redirect-rules",
        API,
        _add_redirects,
        Truth("slow-host", "cpu", "(?i)pcre|regex|find_location"),
    ),
    Case(
        "redis-shard-under-quota",
        SHARDS,
        lambda host: host.quota(0.02, only="redis-server"),
        Truth("slow-host", "quota", QUOTA),
        among=THREE,
        against="healthy",
    ),
    Case(
        "git-clone-over-slow-link",
        CLONES,
        lambda host: host.slow_link(25),
        Truth("slow-host", "network", f"{NODE4}|{{host}}"),
    ),
    Case(
        "pgbench-over-lossy-link",
        REMOTE,
        lambda host: host.lossy_link(6),
        Truth("slow-host", "network", f"{NODE4}|{{host}}"),
        among=THREE,
    ),
    Case(
        "redis-client-on-busy-replica",
        without_root(READS),
        lambda host: host.write("/tmp/etc/replica", "node5"),
        Truth("slow-host", "peer", NODE5),
    ),
]

"""Faults that the diagnosis was not tuned on. Their truths were stated without sight of it."""

from dataclasses import replace

from benchmarks.diagnosis.caches import SESSIONS
from benchmarks.diagnosis.case import THREE, Case, Truth
from benchmarks.diagnosis.cases import held_out_jobs as jobs
from benchmarks.diagnosis.cases import held_out_plants as plants
from benchmarks.diagnosis.cases import held_out_services as services
from benchmarks.diagnosis.cases.limits import CPUS, QUOTA
from benchmarks.diagnosis.cases.servers import NODE4, NODE5
from benchmarks.diagnosis.services import POSTGRESQL, SHARDS
from benchmarks.diagnosis.workloads import (
    GO,
    JVM,
    LEDGER,
    MPI,
    PIPELINE,
    alone,
    with_timeout,
    without_root,
)

_MEMORY = r"limit_in_bytes|memory\.max|\.slice"

_FAULTS = [
    Case(
        "nginx-with-large-rsa-key",
        services.TLS,
        lambda host: host.sh("cp /run/bed/data/rsa.pem /tmp/site.pem"),
        Truth("slow-host", "cpu", "(?i)rsa|bn_|mont|libcrypto|ssl_(do_)?handshake"),
    ),
    Case(
        "python-tracing-allocations",
        without_root(jobs.INVOICES),
        lambda host: host.setenv(PYTHONTRACEMALLOC="1"),
        Truth("slow-host", "cpu", "(?i)tracemalloc|Py_hashtable|Addr2Line|render_invoice"),
    ),
    Case(
        "node-regex-backtracks",
        with_timeout(jobs.VISITS, 6),
        lambda host: host.write("/tmp/etc/agents", "a" * 60 + "!"),
        Truth("hang", "cpu", r"validateAgent|(?i:regexp)|\\w\+"),
    ),
    Case(
        "python-collects-each-batch",
        jobs.INVOICES,
        lambda host: host.write("/tmp/etc/collect_each_batch", ""),
        Truth("slow-host", "gc", "release_memory|(?i:gc)|collect|traverse|visit_"),
    ),
    Case(
        "go-alone-near-memory-limit",
        alone(GO),
        lambda host: host.setenv(GOMEMLIMIT="12MiB"),
        Truth("bottleneck", "gc", r"GOMEMLIMIT|runtime\.(gc|scan|mark|grey|findObject)"),
        against="healthy",
    ),
    Case(
        "postgresql-under-quota",
        services.SELECTS,
        lambda host: host.quota(0.12, only="postgres"),
        Truth("slow-host", "quota", QUOTA),
    ),
    Case(
        "mpi-ranks-capped-in-turn",
        MPI,
        plants.cap_in_turn,
        Truth("imbalance", "quota", QUOTA),
        against="healthy",
    ),
    Case(
        "zstd-threads-pinned",
        without_root(jobs.ZSTD_THREADS),
        lambda host: host.wrap("zstd", "taskset -c 0"),
        Truth("bottleneck", "affinity", CPUS),
        against="healthy",
    ),
    Case(
        "make-in-small-cpuset",
        jobs.MAKE,
        lambda host: host.one_cpu(only="make"),
        Truth("bottleneck", "affinity", CPUS),
        against="healthy",
    ),
    Case(
        "sqlite-beside-miner",
        without_root(jobs.ROLLUP),
        lambda host: host.hog("openssl speed -seconds 60 sha256", 6, beside="sqlite3"),
        Truth("slow-host", "contention", "openssl"),
    ),
    Case(
        "mpi-beside-staggered-cron-job",
        MPI,
        plants.compress_in_turn,
        Truth("imbalance", "contention", "xz"),
        against="healthy",
    ),
    Case(
        "git-pack-over-memory-limit",
        jobs.OBJECTS,
        lambda host: plants.squeeze(host, "git", 20),
        Truth("slow-host", "memory", rf"{_MEMORY}|\.pack"),
    ),
    Case(
        "mapped-file-over-memory-limit",
        jobs.MAPPED,
        lambda host: plants.squeeze(host, "fio", 64),
        Truth("bottleneck", "memory", rf"{_MEMORY}|table\.bin"),
        against="healthy",
    ),
    Case(
        "tar-of-small-files-on-slow-disk",
        jobs.MAIL,
        lambda host: host.disk_limit("read_iops", 110, only="tar"),
        Truth("slow-host", "disk", "/var/tmp/mail|read_iops"),
    ),
    Case(
        "postgresql-volume-pauses",
        POSTGRESQL,
        plants.pause_volume,
        Truth("stall", "disk", "pg_wal|XLog|xlog|write_iops"),
    ),
    Case(
        "psql-export-over-slow-link",
        services.EXPORT,
        lambda host: host.slow_link(80),
        Truth("slow-host", "network", f"{NODE4}|{{host}}"),
        among=THREE,
    ),
    Case(
        "lossy-link-to-memcached",
        services.RING,
        lambda host: host.lossy_link(4),
        Truth("slow-host", "network", f"{NODE4}|{NODE5}|{{host}}"),
        among=THREE,
        against="healthy",
    ),
    Case(
        "nginx-with-slow-backend",
        services.GATEWAY,
        lambda host: host.write("/tmp/etc/backend_ms", "21"),
        Truth("slow-host", "peer", r":9000|\bnode\b|backend"),
    ),
    Case(
        "local-redis-pauses-clients",
        without_root(SESSIONS),
        lambda host: host.at("redis-cli", (0.7, lambda: host.sh("redis-cli client pause 3000"))),
        Truth("stall", "peer", "redis-server|6379"),
    ),
    Case(
        "sqlite-locked-by-another-writer",  # SQLite polls for a lock, and sleeps in between
        LEDGER,
        plants.lock_ledger,
        Truth("slow-host", "lock sleep", r"^sqlite3\b|ledger\.db|commit_entry|Busy"),
    ),
    Case(
        "postgresql-idle-in-transaction",
        services.PAYMENTS,
        plants.leave_transaction_open,
        Truth("hang", "lock", "Lock|ProcSleep|psql|idle in transaction"),
    ),
    Case(
        "nginx-logs-to-slow-shipper",
        services.GATEWAY,
        plants.ship_access_log,
        Truth("slow-host", "pipe", r"shipper|access\.log|ngx_http_log"),
    ),
    Case(
        "zstd-while-uploader-reconnects",
        without_root(jobs.UPLOAD),
        lambda host: host.write("/tmp/etc/reconnect", "3"),
        Truth("stall", "pipe", "uploader|/tmp/upload"),
    ),
    Case(
        "curl-rate-limit-in-curlrc",
        without_root(services.RELEASE),
        plants.limit_curl,
        Truth("slow-host", "sleep", "curlrc|CURL_HOME|[Cc]url_"),
    ),
    Case(
        "postgresql-vacuum-cost-delay",
        services.VACUUM,
        lambda host: host.sh("echo vacuum_cost_delay=2 >>/var/tmp/pg/postgresql.conf"),
        Truth(
            "slow-host", "sleep", "vacuum_delay_point|pg_usleep|vacuum_cost|lazy_scan|heap_vacuum"
        ),
    ),
    Case(
        "profile-that-starts-python",  # the shell waits for a child, which computes
        without_root(jobs.JOBS),
        lambda host: host.write("/tmp/etc/profile", "python3 -c 'import asyncio, http.server'"),
        Truth("slow-host", "child cpu", "(?i)python|^_?Py"),
    ),
    Case(
        "tar-reports-each-checkpoint",  # tar waits for a child, which sleeps
        PIPELINE,
        plants.report_checkpoints,
        Truth("slow-host", "child sleep", "notify|TAR_OPTIONS|checkpoint"),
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
        "fio-with-smaller-blocks",  # as many reads in the same time, so only the metric shows it
        jobs.STREAM,
        lambda host: host.sh("sed -i s/bs=16k/bs=4k/ /tmp/stream.fio"),
        Truth("slow-host", "unknown"),
    ),
]
_HEALTHY = [
    Case(f"healthy-{workload.name}", workload)
    for workload in (
        services.TLS,
        services.WEIGHTED,
        services.EXPORT,
        services.RING,
        services.SNAPSHOTS,
        jobs.MAKE,
        without_root(jobs.INVOICES),
        replace(jobs.ROLLUP, name="rollup-on-unlike-hosts", prepare=plants.differ_harmlessly),
    )
]
CASES = [replace(case, set="held-out") for case in _FAULTS + _HEALTHY]

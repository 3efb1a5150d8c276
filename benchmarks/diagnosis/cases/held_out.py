"""Faults that the diagnosis was not tuned on. Their truths were stated without sight of it."""

from dataclasses import replace

from benchmarks.diagnosis.case import THREE, Case, Truth
from benchmarks.diagnosis.cases import held_out_plants as plants
from benchmarks.diagnosis.cases import held_out_workloads as own
from benchmarks.diagnosis.cases.limits import CPUS, MEMORY, QUOTA, squeeze
from benchmarks.diagnosis.cases.servers import NODE4, NODE5
from benchmarks.diagnosis.databases import POSTGRESQL
from benchmarks.diagnosis.services import SHARDS
from benchmarks.diagnosis.storage import pause_volume
from benchmarks.diagnosis.web import MIRROR
from benchmarks.diagnosis.workloads import BUILD, GO, JVM, MAKE, alone, with_timeout, without_root

_FAULTS = [
    Case(
        "postgresql-compiles-every-query",
        POSTGRESQL,
        plants.compile_queries,
        Truth("slow-host", "cpu", "(?i)llvm|jit"),
    ),
    Case(
        "jvm-only-interprets",
        without_root(JVM),
        lambda host: host.setenv(JAVA_TOOL_OPTIONS="-Xint"),
        Truth("slow-host", "cpu", "price|Interpreter|JAVA_TOOL_OPTIONS|Xint"),
    ),
    Case(
        "bzip2-with-a-backlog",
        own.SPOOL,
        lambda host: host.sh("cd /tmp/spool; cat today today today >backlog"),
        Truth("slow-host", "cpu", "BZ2_|bz2|bzip2|mainSort|mainGtU"),
    ),
    Case(
        "nginx-with-many-redirect-rules",
        own.API,
        plants.add_redirects,
        Truth("slow-host", "cpu", "(?i)pcre|regex|find_location"),
    ),
    Case(
        "mpi-swarm-that-drifts",
        own.PARTICLES,
        lambda host: host.write("/tmp/etc/swarm", "50"),
        Truth("imbalance", "cpu", "push_particles"),
        against="healthy",
    ),
    Case(
        "node-near-heap-limit",
        own.CARTS,
        lambda host: host.setenv(NODE_OPTIONS="--max-old-space-size=64"),
        Truth("slow-host", "gc", "NODE_OPTIONS|old-space|Mark|Sweep|Scaveng|Heap::|GC|Garbage"),
    ),
    Case(
        "jvm-alone-with-serial-collector",
        alone(JVM),
        lambda host: host.setenv(JAVA_TOOL_OPTIONS="-XX:+UseSerialGC -Xmx48m"),
        Truth("bottleneck", "gc", "JAVA_TOOL_OPTIONS|Xmx|Serial|Mark|Compact|GC|[Cc]ollect"),
        against="healthy",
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
        "go-in-small-container",
        without_root(GO),
        lambda host: host.quota(0.18, only="graph"),
        Truth("slow-host", "quota", QUOTA),
    ),
    Case(
        "make-on-capped-runner",
        MAKE,
        lambda host: host.quota(0.6),
        Truth("bottleneck", "quota", QUOTA),
        against="healthy",
    ),
    Case(
        "git-grep-on-host-with-one-cpu",
        own.SEARCH,
        lambda host: host.one_cpu(),
        Truth("bottleneck", "affinity", CPUS),
        against="healthy",
    ),
    Case(
        "gawk-beside-runaway-scripts",
        without_root(own.WORDS),
        lambda host: host.hog("perl -e '1 while 1'", 6, beside="gawk"),
        Truth("slow-host", "contention", "perl"),
    ),
    Case(
        "nginx-beside-log-compression",
        own.API,
        lambda host: host.hog("bzip2 -c /dev/urandom", 8, beside="wrk"),
        Truth("slow-host", "contention", "bzip2"),
    ),
    Case(
        "python-table-over-memory-limit",
        own.VECTORS,
        lambda host: squeeze(host, "vectors.py", 24),
        Truth("slow-host", "memory", rf"{MEMORY}|vectors\.bin"),
    ),
    Case(
        "nginx-files-over-memory-limit",  # it reclaims, and reads the files again
        own.VIDEOS,
        lambda host: squeeze(host, "nginx", 24),
        Truth("slow-host", "memory disk", rf"{MEMORY}|video"),
    ),
    Case(
        "zip-from-slow-volume",
        without_root(own.IMAGES),
        lambda host: host.disk_limit("read_bps", 5 << 20),
        Truth("slow-host", "disk", r"image\.raw|read_bps"),
    ),
    Case(
        "git-commits-on-slow-volume",
        own.NOTES,
        lambda host: host.disk_limit("write_iops", 70, only="git"),
        Truth("slow-host", "disk", "/var/tmp/notes|fsync|write_iops"),
    ),
    Case(
        "redis-volume-pauses",
        own.JOURNAL,
        lambda host: pause_volume(host, "redis-server", "redis-cli"),
        Truth("stall", "disk", r"(?i)appendonly|\.aof|write_iops"),
    ),
    Case(
        "git-clone-over-slow-link",
        own.CLONES,
        lambda host: host.slow_link(25),
        Truth("slow-host", "network", f"{NODE4}|{{host}}"),
    ),
    Case(
        "pgbench-over-lossy-link",
        own.REMOTE,
        lambda host: host.lossy_link(6),
        Truth("slow-host", "network", f"{NODE4}|{{host}}"),
        among=THREE,
    ),
    Case(
        "curl-cut-off-by-firewall",
        with_timeout(MIRROR, 5),
        lambda host: host.outage("curl", after=0.7, seconds=600),
        Truth("hang", "network", f"{NODE4}|{{host}}"),
    ),
    Case(
        "redis-client-on-busy-replica",
        without_root(own.READS),
        lambda host: host.write("/tmp/etc/replica", "node5"),
        Truth("slow-host", "peer", NODE5),
    ),
    Case(
        "local-nginx-pauses",
        own.SIDECAR,
        plants.pause_sidecar,
        Truth("stall", "peer", "nginx|8080"),
    ),
    Case(
        "postgresql-migration-locks-table",
        POSTGRESQL,
        plants.migrate,
        Truth("stall", "lock", "Lock|ProcSleep|psql"),
    ),
    Case(
        "deploy-lock-never-released",
        with_timeout(own.DEPLOY, 5),
        lambda host: host.hold_lock("/tmp/deploy.lock", "upgrader", held=600),
        Truth("hang", "lock", r"upgrader|deploy\.lock"),
    ),
    Case(
        "gawk-logs-to-slow-forwarder",
        own.WORDS,
        plants.forward_log,
        Truth("slow-host", "pipe", r"forwarder|words\.log"),
    ),
    Case(
        "wget-waits-between-pages",
        without_root(own.CRAWL),
        plants.pace_wget,
        Truth("slow-host", "sleep", "(?i)wgetrc|sleep_between|xsleep"),
    ),
    Case(
        "compiler-checks-licence",  # the wrapper waits for a child, which sleeps
        BUILD,
        plants.check_licence,
        Truth("slow-host", "child sleep", "licence"),
    ),
    Case(
        "mpi-rank-left-frozen",
        with_timeout(own.PARTICLES, 5),
        lambda host: host.freeze("particles", after=1, seconds=6),
        Truth("hang", "stopped"),
    ),
    Case(
        "redis-cache-gone-cold",  # as many requests in the same time, so only the metric shows it
        own.HITS,
        lambda host: host.sh("redis-cli del b c d"),
        Truth("slow-host", "unknown"),
    ),
]
_HEALTHY = [
    Case(f"healthy-{workload.name}", workload)
    for workload in (
        own.SIDECAR,
        own.REMOTE,
        own.JOURNAL,
        own.CLONES,
        own.PARTICLES,
        without_root(own.CARTS),
        without_root(own.DEPLOY),
        replace(own.VIDEOS, name="videos-on-unlike-hosts", prepare=plants.differ_harmlessly),
    )
]
CASES = [replace(case, set="held-out") for case in _FAULTS + _HEALTHY]

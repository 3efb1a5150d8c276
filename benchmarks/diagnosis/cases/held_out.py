"""Cases that the diagnosis was not tuned on. Their truths were stated without sight of it."""

from dataclasses import replace

from benchmarks.diagnosis.case import THREE, Case, Truth
from benchmarks.diagnosis.cases import held_out_workloads as workloads
from benchmarks.diagnosis.cases.limits import CPUS, QUOTA
from benchmarks.diagnosis.cases.servers import NODE4, NODE5
from benchmarks.diagnosis.services import POSTGRESQL
from benchmarks.diagnosis.supplies import AS_NOBODY
from benchmarks.diagnosis.workloads import MPI, TEXT, with_timeout, without_root
from tests.bed import Host


def _drop_index(host: Host) -> None:
    sql = "alter table pgbench_accounts drop constraint pgbench_accounts_pkey"
    host.sh(f"cd /; echo {sql} | {AS_NOBODY} postgres --single -D /var/tmp/pg postgres")


def _delay_commits(host: Host) -> None:
    host.sh("printf 'commit_delay=12000\\ncommit_siblings=0\\n' >>/var/tmp/pg/postgresql.conf")


def _trace_sed(host: Host) -> None:
    host.start("until pid=$(pgrep -xn sed) && strace -o /dev/null -p $pid; do sleep 0.1; done")


def _rotate_logs(host: Host) -> None:
    host.write("/tmp/bin/logrotate", f"#!/bin/sh\nwhile :; do gzip -c {TEXT}; done")
    host.hog("logrotate", 5, beside="bzip2")


def _evict_segment(host: Host) -> None:
    # Pages that are cached already count against whoever read them.
    host.sh("sync /var/tmp/segment; dd if=/var/tmp/segment iflag=nocache count=0")
    host.memory_limit(24, only="cksum")


def _log_every_write(host: Host) -> None:
    host.write("/tmp/etc/redis.conf", "save ''\ndir /var/tmp\nappendonly yes\nappendfsync always")


def _scrub_volume(host: Host) -> None:
    host.sh("cp $(command -v fio) /tmp/scrubber")
    job = "--name=job --filename=/var/tmp/old.tar --direct=1 --thinktime=4ms --numjobs=5"
    host.start(f"/tmp/scrubber {job} --thread --time_based --runtime=60")


def _upload_beside(host: Host) -> None:
    host.slow_link(20)  # far more than the app needs
    host.start("iperf3 -c node5 -t 60 -w 32K -C cubic")


def _list_keys(host: Host) -> None:
    host.sh("redis-cli debug populate 150000")
    host.start("redis-cli -r -1 keys 'cart:*'")


def _lint_each_commit(host: Host) -> None:
    host.write("/tmp/etc/gitconfig", "[core]\nhooksPath = /tmp/hooks")
    host.write("/tmp/hooks/pre-commit", "#!/usr/bin/perl\n$sum += $_ % 7 for 1 .. 2_500_000;")
    host.setenv(GIT_CONFIG_SYSTEM="/tmp/etc/gitconfig")


_FAULTS = [
    Case(
        "nginx-lacks-compressed-copy",
        workloads.ASSETS,
        lambda host: host.sh("rm /tmp/app.html.gz"),
        Truth("slow-host", "cpu", "deflate|longest_match|libz|gzip"),
        among=THREE,
        against="healthy",
    ),
    Case(
        "openssl-without-aes-instructions",
        without_root(workloads.ENCRYPT),
        lambda host: host.setenv(OPENSSL_ia32cap="~0x200020000000000"),
        Truth("slow-host", "cpu", "(?i)aes|libcrypto|ia32cap"),
    ),
    Case(
        "postgresql-missing-index",
        POSTGRESQL,
        _drop_index,
        Truth("slow-host", "cpu", "(?i)heap|SeqNext|Exec(Seq)?Scan|ExecInterpExpr|slot_"),
    ),
    Case(
        "node-small-young-generation",
        workloads.BATCHES,
        lambda host: host.setenv(NODE_OPTIONS="--max-semi-space-size=1"),
        Truth("slow-host", "gc", "NODE_OPTIONS|semi-space|Scaveng|Heap::|GC|Garbage"),
    ),
    Case(
        "mpi-rank-under-quota",
        MPI,
        lambda host: host.quota(0.17, only="stencil"),
        Truth("slow-host", "quota", QUOTA),
        against="healthy",
    ),
    Case(
        "parallel-jobs-inherit-one-cpu",
        without_root(workloads.BZIP2_JOBS),
        lambda host: host.wrap("xargs", "taskset -c 0"),
        Truth("bottleneck", "affinity", CPUS),
        against="healthy",
    ),
    Case(
        "bzip2-beside-short-lived-jobs",
        workloads.BZIP2,
        _rotate_logs,
        Truth("slow-host", "contention", "logrotate|gzip"),
    ),
    Case(
        "page-cache-too-small",  # it reclaims, and reads the file again
        workloads.VERIFY,
        _evict_segment,
        Truth("slow-host", "memory disk", r"limit_in_bytes|memory\.max|\.slice|segment"),
    ),
    Case(
        "redis-syncs-every-write",
        workloads.COUNTERS,
        _log_every_write,
        Truth("slow-host", "disk", r"(?i)appendonly|\.aof"),
    ),
    Case(
        "volume-shared-with-scrubber",
        workloads.LOOKUPS,
        _scrub_volume,
        Truth("slow-host", "disk", r"scrubber|index\.db|read_iops"),
    ),
    Case(
        "link-filled-by-upload",
        workloads.QUEUE,
        _upload_beside,
        Truth("slow-host", "network", f"iperf3|{NODE4}|{{host}}"),
    ),
    Case(
        "link-down-for-a-while",
        workloads.QUEUE,
        lambda host: host.outage("redis-cli", after=0.7, seconds=2.5),
        Truth("stall", "network", f"{NODE4}|{{host}}"),
    ),
    Case(
        "curl-through-busy-proxy",
        without_root(workloads.MIRROR),
        lambda host: host.setenv(http_proxy="http://node5:8080"),
        Truth("slow-host", "peer", f"{NODE5}|http_proxy"),
    ),
    Case(
        "local-redis-busy-with-keys",
        workloads.SESSIONS,
        _list_keys,
        Truth("slow-host", "peer", "redis-server|6379"),
    ),
    Case(
        "local-memcached-never-answers",
        with_timeout(workloads.CACHE, 4),
        lambda host: host.stop("memcached", after=0, seconds=600),
        Truth("hang", "peer", "memcached|11211"),
    ),
    Case(
        "jvm-small-connection-pool",
        workloads.BOOKINGS,
        lambda host: host.write("/tmp/etc/pool_size", "2"),
        Truth("slow-host", "lock", "borrowConnection|Semaphore"),
    ),
    Case(
        "pipe-with-slow-writer",
        without_root(workloads.IMPORT),
        lambda host: host.write("/tmp/etc/export_pause", "0.018"),
        Truth("slow-host", "pipe", "exporter|/tmp/feed"),
    ),
    Case(
        "postgresql-commit-delay",
        POSTGRESQL,
        _delay_commits,
        Truth("slow-host", "sleep", "XLogFlush|pg_usleep|commit_delay"),
    ),
    Case(
        "git-hook-that-lints",  # git waits for a child, which computes
        workloads.COMMITS,
        _lint_each_commit,
        Truth("slow-host", "child cpu", "pre-commit|[Pp]erl|run_hook|GIT_CONFIG_SYSTEM"),
    ),
    Case(
        "strace-left-attached",  # each system call stops it twice
        workloads.REWRITE,
        _trace_sed,
        Truth("slow-host", "stopped", "strace"),
    ),
]
_HEALTHY = [
    Case(f"healthy-{workload.name}", workload)
    for workload in (
        workloads.ASSETS,
        workloads.FARM,
        workloads.POOL,
        workloads.STAGES,
        workloads.BOOKINGS,
        workloads.COUNTERS,
        without_root(workloads.BUILD),
        without_root(workloads.COMMITS),
    )
]
CASES = [replace(case, set="held-out") for case in _FAULTS + _HEALTHY]

"""Something stops, for a while or for good."""

from benchmarks.diagnosis.caches import CACHE, QUEUE
from benchmarks.diagnosis.case import Case, Truth
from benchmarks.diagnosis.cases.servers import NODE4
from benchmarks.diagnosis.cases.waiting import log_through
from benchmarks.diagnosis.workloads import (
    GZIP,
    INGEST,
    MPI,
    REWRITE,
    XZ,
    alone,
    with_timeout,
    without_root,
)
from tests.bed import Host


def _trace_sed(host: Host) -> None:
    host.start("until pid=$(pgrep -xn sed) && strace -o /dev/null -p $pid; do sleep 0.1; done")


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
]

"""One host is short of cores."""

from benchmarks.diagnosis.case import THREE, Case, Truth
from benchmarks.diagnosis.web import API
from benchmarks.diagnosis.workloads import (
    BZIP2,
    BZIP2_JOBS,
    GO,
    GZIP,
    MAKE,
    MPI,
    NODE,
    PIPELINE,
    RENDER,
    ROLLUP,
    SEARCH,
    TEXT,
    WORDS,
    XZ,
    XZ_THREADS,
    ZSTD_THREADS,
    alone,
    without_root,
)
from tests.bed import Host

QUOTA = r"cfs_quota|cpu\.max|\.slice"
CPUS = "(?i)cpuset|affinity|CPUs? [0-9]"
TURN_SECONDS = 1.6
ALL_CORES = 64


def _nice_beside_indexer(host: Host) -> None:
    host.wrap("xz", "nice -n 5")
    host.hog("indexer /dev/zero", 2, beside="xz")


def _rotate_logs(host: Host) -> None:
    host.write("/tmp/bin/logrotate", f"#!/bin/sh\nwhile :; do gzip -c {TEXT}; done")
    host.hog("logrotate", 5, beside="bzip2")


def turn(host: Host) -> float:
    return 0.3 + THREE.index(host.name) * TURN_SECONDS


def _cap_in_turn(host: Host) -> None:
    def cap(cores: float) -> None:
        host.quota(cores, only="stencil")

    cap(ALL_CORES)  # the rank must start in its cgroup
    host.at("stencil", (turn(host), lambda: cap(0.1)), (TURN_SECONDS, lambda: cap(ALL_CORES)))


def _compress_in_turn(host: Host) -> None:
    job = f"timeout {TURN_SECONDS} xz -1 -c /dev/urandom"
    host.at("stencil", (turn(host), lambda: host.start(job, 8)))


CASES = [
    Case(
        "gzip-service-quota",
        GZIP,
        lambda host: host.quota(0.22, only="gzip"),
        Truth("slow-host", "quota", QUOTA),
    ),
    Case(
        "node-host-quota",
        without_root(NODE),
        lambda host: host.quota(0.25),
        Truth("slow-host", "quota", QUOTA),
    ),
    Case(
        "gzip-alone-under-quota",
        alone(GZIP),
        lambda host: host.quota(0.22, only="gzip"),
        Truth("bottleneck", "quota", QUOTA),
        against="healthy",
    ),
    Case(
        "render-pinned-by-wrapper",
        RENDER,
        lambda host: host.wrap("render", "taskset -c 0"),
        Truth("slow-host", "affinity", CPUS),
    ),
    Case(
        "xz-threads-in-small-cpuset",
        XZ_THREADS,
        lambda host: host.one_cpu(only="xz"),
        Truth("bottleneck", "affinity", CPUS),
        against="healthy",
    ),
    Case(
        "pipeline-beside-backup",
        PIPELINE,
        lambda host: host.hog("backup /dev/zero", 6, beside="gzip"),
        Truth("slow-host", "contention", "backup"),
        needs=["backup"],
    ),
    Case(
        "xz-niced-beside-indexer",
        without_root(XZ),
        _nice_beside_indexer,
        Truth("slow-host", "contention", "indexer"),
        needs=["indexer"],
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
        without_root(BZIP2_JOBS),
        lambda host: host.wrap("xargs", "taskset -c 0"),
        Truth("bottleneck", "affinity", CPUS),
        against="healthy",
    ),
    Case(
        "bzip2-beside-short-lived-jobs",
        BZIP2,
        _rotate_logs,
        Truth("slow-host", "contention", "logrotate|gzip"),
    ),
    Case(
        "mpi-ranks-capped-in-turn",
        MPI,
        _cap_in_turn,
        Truth("imbalance", "quota", QUOTA),
        against="healthy",
    ),
    Case(
        "zstd-threads-pinned",
        without_root(ZSTD_THREADS),
        lambda host: host.wrap("zstd", "taskset -c 0"),
        Truth("bottleneck", "affinity", CPUS),
        against="healthy",
    ),
    Case(
        "make-in-small-cpuset",
        MAKE,
        lambda host: host.one_cpu(only="make"),
        Truth("bottleneck", "affinity", CPUS),
        against="healthy",
    ),
    Case(
        "sqlite-beside-miner",
        without_root(ROLLUP),
        lambda host: host.hog("openssl speed -seconds 60 sha256", 6, beside="sqlite3"),
        Truth("slow-host", "contention", "openssl"),
    ),
    Case(
        "mpi-beside-staggered-cron-job",
        MPI,
        _compress_in_turn,
        Truth("imbalance", "contention", "xz"),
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
        SEARCH,
        lambda host: host.one_cpu(),
        Truth("bottleneck", "affinity", CPUS),
        against="healthy",
    ),
    Case(
        "gawk-beside-runaway-scripts",
        without_root(WORDS),
        lambda host: host.hog("perl -e '1 while 1'", 6, beside="gawk"),
        Truth("slow-host", "contention", "perl"),
    ),
    Case(
        "nginx-beside-log-compression",
        API,
        lambda host: host.hog("bzip2 -c /dev/urandom", 8, beside="wrk"),
        Truth("slow-host", "contention", "bzip2"),
    ),
]

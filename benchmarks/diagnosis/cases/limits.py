"""One host is short of cores, memory or disk."""

from benchmarks.diagnosis.case import THREE, Case, Truth
from benchmarks.diagnosis.storage import LOOKUPS, MAIL, MAPPED, OBJECTS, VERIFY, evict
from benchmarks.diagnosis.workloads import (
    BZIP2,
    BZIP2_JOBS,
    CATALOG,
    FIO,
    GZIP,
    LEDGER,
    MAKE,
    MPI,
    NODE,
    PIPELINE,
    RENDER,
    RESTORE,
    ROLLUP,
    TEXT,
    XZ,
    XZ_THREADS,
    ZSTD_THREADS,
    alone,
    without_root,
)
from tests.bed import Host

QUOTA = r"cfs_quota|cpu\.max|\.slice"
CPUS = "(?i)cpuset|affinity|CPUs? [0-9]"
MEMORY = r"limit_in_bytes|memory\.max|\.slice"
_TURN_SECONDS = 1.6
_ALL_CORES = 64


def squeeze_catalog(host: Host, mebibytes: int) -> None:
    # Pages that are cached already count against whoever read them.
    host.sh("sync /var/tmp/catalog.db; dd if=/var/tmp/catalog.db iflag=nocache count=0")
    host.memory_limit(mebibytes, only="catalog.py")


def _nice_beside_indexer(host: Host) -> None:
    host.wrap("xz", "nice -n 5")
    host.hog("indexer /dev/zero", 2, beside="xz")


def _rotate_logs(host: Host) -> None:
    host.write("/tmp/bin/logrotate", f"#!/bin/sh\nwhile :; do gzip -c {TEXT}; done")
    host.hog("logrotate", 5, beside="bzip2")


def _evict_segment(host: Host) -> None:
    # Pages that are cached already count against whoever read them.
    host.sh("sync /var/tmp/segment; dd if=/var/tmp/segment iflag=nocache count=0")
    host.memory_limit(24, only="cksum")


def _scrub_volume(host: Host) -> None:
    host.sh("cp $(command -v fio) /tmp/scrubber")
    job = "--name=job --filename=/var/tmp/old.tar --direct=1 --thinktime=4ms --numjobs=5"
    host.start(f"/tmp/scrubber {job} --thread --time_based --runtime=60")


def _turn(host: Host) -> float:
    return 0.3 + THREE.index(host.name) * _TURN_SECONDS


def _cap_in_turn(host: Host) -> None:
    def cap(cores: float) -> None:
        host.quota(cores, only="stencil")

    cap(_ALL_CORES)  # the rank must start in its cgroup
    host.at("stencil", (_turn(host), lambda: cap(0.1)), (_TURN_SECONDS, lambda: cap(_ALL_CORES)))


def _compress_in_turn(host: Host) -> None:
    job = f"timeout {_TURN_SECONDS} xz -1 -c /dev/urandom"
    host.at("stencil", (_turn(host), lambda: host.start(job, 8)))


def squeeze(host: Host, program: str, mebibytes: int) -> None:
    evict(host, "/var/tmp")
    host.memory_limit(mebibytes, only=program)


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
        "sqlite-memory-limit",
        CATALOG,
        lambda host: squeeze_catalog(host, 24),
        Truth("slow-host", "memory", r"limit_in_bytes|memory\.max|\.slice|catalog\.db"),
    ),
    Case(
        "fio-write-throttle",
        FIO,
        lambda host: host.disk_limit("write_iops", 130, only="fio"),
        Truth("slow-host", "disk", r"volume\.img|write_iops"),
    ),
    Case(
        "sqlite-commits-on-slow-disk",
        without_root(LEDGER),
        lambda host: host.disk_limit("write_iops", 200),
        Truth("slow-host", "disk", r"ledger\.db|commit_entry|write_iops"),
    ),
    Case(
        "restore-alone-from-slow-disk",
        alone(RESTORE),
        lambda host: host.disk_limit("read_bps", 40 << 20),
        Truth("bottleneck", "disk", r"volume\.img|read_bps"),
        against="healthy",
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
        "page-cache-too-small",  # it reclaims, and reads the file again
        VERIFY,
        _evict_segment,
        Truth("slow-host", "memory disk", r"limit_in_bytes|memory\.max|\.slice|segment"),
    ),
    Case(
        "volume-shared-with-scrubber",
        LOOKUPS,
        _scrub_volume,
        Truth("slow-host", "disk", r"scrubber|index\.db|read_iops"),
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
        "git-pack-over-memory-limit",
        OBJECTS,
        lambda host: squeeze(host, "git", 20),
        Truth("slow-host", "memory", rf"{MEMORY}|\.pack"),
    ),
    Case(
        "mapped-file-over-memory-limit",
        MAPPED,
        lambda host: squeeze(host, "fio", 64),
        Truth("bottleneck", "memory", rf"{MEMORY}|table\.bin"),
        against="healthy",
    ),
    Case(
        "tar-of-small-files-on-slow-disk",
        MAIL,
        lambda host: host.disk_limit("read_iops", 110, only="tar"),
        Truth("slow-host", "disk", "/var/tmp/mail|read_iops"),
    ),
]

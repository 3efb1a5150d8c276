"""Held-out faults that leave a host short of cores, memory or disk."""

from collections.abc import Callable

from benchmarks.diagnosis.case import THREE, Case, Truth
from benchmarks.diagnosis.cases import held_out_jobs as jobs
from benchmarks.diagnosis.cases import held_out_services as services
from benchmarks.diagnosis.cases.cores import ALL_CORES, CPUS, QUOTA, TURN_SECONDS, turn
from benchmarks.diagnosis.cases.limits import MEMORY
from benchmarks.diagnosis.storage import evict
from benchmarks.diagnosis.web import VIDEOS, write_nginx_conf
from benchmarks.diagnosis.workloads import (
    GO,
    PARTICLES,
    PIPELINE,
    RENDER,
    ROLLUP,
    TEXT,
    WORDS,
    without_root,
    write_project,
)
from tests.bed import Host

_RESTART = r"restart\.nc|write_restart|write_iops"


def _for_a_while(
    host: Host, program: str, after: float, seconds: float, limit: Callable[[bool], object]
) -> None:
    limit(False)  # the program must start in its cgroup
    host.at(program, (after, lambda: limit(True)), (seconds, lambda: limit(False)))


def _share_quota(host: Host) -> None:
    host.quota(0.7)
    host.hog("indexer /dev/zero", 2, beside="perl")


def _cut_quota(host: Host) -> None:
    def limit(is_cut: bool) -> None:
        host.quota(0.01 if is_cut else ALL_CORES, only="sqlite3")

    _for_a_while(host, "sqlite3", 0.6, 3.5, limit)


def _repin(host: Host) -> None:
    host.at("render", (0.3, lambda: host.sh("taskset -a -p -c 0 $(pgrep -x render)")))


def _starve(host: Host) -> None:
    host.wrap("gawk", "chrt --idle 0")
    host.at("gawk", (0.4, lambda: host.start("timeout 5 zstd -9 -c </dev/urandom", 6)))


def _compile_beside(host: Host) -> None:
    write_project(host)
    host.hog("make -j6 -C /tmp/src $(seq -f %g.o 200)", 1, beside="graph")


def _leave_old_ranks(host: Host) -> None:
    host.sh("cp $(command -v sha1sum) /tmp/old-solver")
    host.hog("/tmp/old-solver /dev/zero", 4, beside="particles")


def _fill_shared_memory(host: Host) -> None:
    """The files count against the cgroup of the program that wrote them."""
    evict(host, "/var/tmp")
    host.sh(f"grep -h '' $(yes {TEXT} | head -72) >/dev/shm/matches")


def _shrink_limit(host: Host) -> None:
    host.at("sqlite3", (0.4, lambda: host.memory_limit(24, only="sqlite3")))


def _spend_credits_in_turn(host: Host) -> None:
    def limit(is_spent: bool) -> None:
        host.disk_limit("write_iops", 10 if is_spent else 0, only="climate")

    _for_a_while(host, "climate", turn(host), TURN_SECONDS, limit)


CASES = [
    Case(
        "one-stage-of-pipeline-under-quota",
        PIPELINE,
        lambda host: host.quota(0.19, only="gzip"),
        Truth("slow-host", "quota", QUOTA),
    ),
    Case(
        "render-bursts-over-quota",  # its mean use is under the limit
        RENDER,
        lambda host: host.quota(0.3, only="render"),
        Truth("slow-host", "quota", QUOTA),
    ),
    Case(
        "perl-shares-quota-with-sidecar",
        without_root(jobs.TALLY),
        _share_quota,
        Truth("slow-host", "quota contention", f"{QUOTA}|indexer"),
        needs=["indexer"],
    ),
    Case("sqlite-quota-cut-for-a-while", ROLLUP, _cut_quota, Truth("stall", "quota", QUOTA)),
    Case(
        "javac-alone-in-small-container",
        without_root(jobs.JAVAC),
        lambda host: host.quota(0.5, only="javac"),
        Truth("bottleneck", "quota", QUOTA),
        against="healthy",
    ),
    Case(
        "postgresql-bound-by-numactl",
        services.REPORTS,
        lambda host: host.wrap("postgres", "numactl --physcpubind=0"),
        Truth("bottleneck", "affinity", CPUS),
        against="healthy",
    ),
    Case(
        "nginx-workers-share-one-cpu",
        services.HANDSHAKES,
        lambda host: host.sh("sed -i 's/^/worker_cpu_affinity 1; /' /tmp/etc/nginx.conf"),
        Truth("bottleneck", "affinity", CPUS),
        against="healthy",
    ),
    Case("render-repinned-while-running", RENDER, _repin, Truth("slow-host", "affinity", CPUS)),
    Case(
        "idle-class-job-starved-by-cron",
        WORDS,
        _starve,
        Truth("stall", "contention", "zstd|SCHED_IDLE"),
    ),
    Case(
        "go-beside-parallel-build",
        GO,
        _compile_beside,
        Truth("slow-host", "contention", r"\b(cc1?|make)\b"),
    ),
    Case(
        "mpi-beside-leftovers-of-last-job",
        PARTICLES,
        _leave_old_ranks,
        Truth("slow-host", "contention", "old-solver"),
        against="healthy",
    ),
    Case(
        "grep-cache-crowded-out-by-tmpfs",  # it reclaims, and reads the files again
        jobs.LOGS,
        _fill_shared_memory,
        Truth("slow-host", "memory disk", f"{MEMORY}|/var/tmp/logs|/dev/shm"),
    ),
    Case(
        "python-heap-crowds-out-table",
        jobs.CONFINED,
        lambda host: jobs.customize_python(host, "vectors.py", "cache = b'x' * (114 << 20)"),
        Truth("slow-host", "memory", rf"{MEMORY}|vectors\.bin"),
    ),
    Case(
        "sqlite-memory-limit-lowered",
        jobs.SCANS,
        _shrink_limit,
        Truth("slow-host", "memory", rf"{MEMORY}|catalog\.db"),
    ),
    Case(
        "mpi-rank-on-slow-volume",
        jobs.CLIMATE,
        lambda host: host.disk_limit("write_iops", 35, only="climate"),
        Truth("slow-host", "disk", _RESTART),
        against="healthy",
    ),
    Case(
        "mpi-volumes-out-of-credit-in-turn",
        jobs.CLIMATE,
        _spend_credits_in_turn,
        Truth("imbalance", "disk", _RESTART),
        among=THREE,
        against="healthy",
    ),
    Case(
        "nginx-bypasses-page-cache",
        VIDEOS,
        lambda host: write_nginx_conf(host, "root /var/tmp; directio 1m; output_buffers 2 512k;"),
        Truth("slow-host", "disk", "video|directio|read_bps"),
    ),
    Case(
        "cold-page-cache-after-reboot",
        without_root(jobs.ARCHIVE),
        lambda host: evict(host, "/var/tmp"),
        Truth("slow-host", "disk", r"archive\.tar|read_bps"),
    ),
    Case(
        "backup-to-volume-of-low-bandwidth",
        jobs.BACKUP,
        lambda host: host.disk_limit("write_bps", 1200 << 10, only="dd"),
        Truth("slow-host", "disk", r"backup\.gz|write_bps"),
    ),
]

"""One host is short of memory or disk."""

from benchmarks.diagnosis.case import Case, Truth
from benchmarks.diagnosis.storage import (
    IMAGES,
    LOOKUPS,
    MAIL,
    MAPPED,
    NOTES,
    OBJECTS,
    VECTORS,
    VERIFY,
    evict,
)
from benchmarks.diagnosis.web import VIDEOS
from benchmarks.diagnosis.workloads import CATALOG, FIO, LEDGER, RESTORE, alone, without_root
from tests.bed import Host

MEMORY = r"limit_in_bytes|memory\.max|\.slice"


def _scrub_volume(host: Host) -> None:
    host.sh("cp $(command -v fio) /tmp/scrubber")
    job = "--name=job --filename=/var/tmp/old.tar --direct=1 --thinktime=4ms --numjobs=5"
    host.start(f"/tmp/scrubber {job} --thread --time_based --runtime=60")


def squeeze(host: Host, program: str, mebibytes: int) -> None:
    evict(host, "/var/tmp")
    host.memory_limit(mebibytes, only=program)


CASES = [
    Case(
        "sqlite-memory-limit",
        CATALOG,
        lambda host: squeeze(host, "catalog.py", 24),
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
        "page-cache-too-small",  # it reclaims, and reads the file again
        VERIFY,
        lambda host: squeeze(host, "cksum", 24),
        Truth("slow-host", "memory disk", r"limit_in_bytes|memory\.max|\.slice|segment"),
    ),
    Case(
        "volume-shared-with-scrubber",
        LOOKUPS,
        _scrub_volume,
        Truth("slow-host", "disk", r"scrubber|index\.db|read_iops"),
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
    Case(
        "python-table-over-memory-limit",
        VECTORS,
        lambda host: squeeze(host, "vectors.py", 24),
        Truth("slow-host", "memory", rf"{MEMORY}|vectors\.bin"),
    ),
    Case(
        "nginx-files-over-memory-limit",  # it reclaims, and reads the files again
        VIDEOS,
        lambda host: squeeze(host, "nginx", 24),
        Truth("slow-host", "memory disk", rf"{MEMORY}|video"),
    ),
    Case(
        "zip-from-slow-volume",
        without_root(IMAGES),
        lambda host: host.disk_limit("read_bps", 5 << 20),
        Truth("slow-host", "disk", r"image\.raw|read_bps"),
    ),
    Case(
        "git-commits-on-slow-volume",
        NOTES,
        lambda host: host.disk_limit("write_iops", 70, only="git"),
        Truth("slow-host", "disk", "/var/tmp/notes|fsync|write_iops"),
    ),
]

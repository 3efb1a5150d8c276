"""One host waits for something of its own."""

from benchmarks.diagnosis.case import Case, Truth
from benchmarks.diagnosis.workloads import INGEST, INGEST_RATE, without_root
from tests.bed import Host


def log_through(host: Host, milliseconds: int) -> None:
    host.sh("mkfifo /tmp/ingest.log")
    host.start(f"logship /tmp/ingest.log {milliseconds}")


CASES = [
    Case(
        "file-lock-held-by-rsync",
        INGEST,
        lambda host: host.hold_lock("/tmp/table.dat", "rsync", held=0.2, free=0.08),
        Truth("slow-host", "lock", r"rsync|table\.dat|append_row"),
    ),
    Case(
        "log-pipe-with-slow-reader",
        without_root(INGEST),
        lambda host: log_through(host, 30),
        Truth("slow-host", "pipe", r"logship|ingest\.log|write_log"),
        needs=["logship"],
    ),
    Case(
        "rate-limit-in-settings",
        without_root(INGEST),
        lambda host: host.write("/tmp/etc/pause_ms", "16"),
        Truth("slow-host", "sleep", "await_token"),
    ),
    Case(
        "hook-that-scans",  # no one cause holds much of the child's own time
        INGEST,
        lambda host: host.write("/tmp/etc/hook", "#!/bin/sh\nexec scan"),
        Truth("slow-host", "child", "scan|run_hook"),
        needs=["scan"],
    ),
    Case(
        "smaller-batches",  # the same calls take the same time, so only the metric shows it
        INGEST_RATE,
        lambda host: host.write("/tmp/etc/batch_rows", "40"),
        Truth("slow-host", "unknown"),
    ),
]

"""One host waits for something of its own."""

from benchmarks.diagnosis.case import Case, Truth
from benchmarks.diagnosis.workloads import (
    BOOKINGS,
    COMMITS,
    IMPORT,
    INGEST,
    INGEST_RATE,
    without_root,
)
from tests.bed import Host


def log_through(host: Host, milliseconds: int) -> None:
    host.sh("mkfifo /tmp/ingest.log")
    host.start(f"logship /tmp/ingest.log {milliseconds}")


def _lint_each_commit(host: Host) -> None:
    host.write("/tmp/etc/gitconfig", "[core]\nhooksPath = /tmp/hooks")
    host.write("/tmp/hooks/pre-commit", "#!/usr/bin/perl\n$sum += $_ % 7 for 1 .. 2_500_000;")
    host.setenv(GIT_CONFIG_SYSTEM="/tmp/etc/gitconfig")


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
    Case(
        "jvm-small-connection-pool",
        BOOKINGS,
        lambda host: host.write("/tmp/etc/pool_size", "2"),
        Truth("slow-host", "lock", "borrowConnection|Semaphore"),
    ),
    Case(
        "pipe-with-slow-writer",
        without_root(IMPORT),
        lambda host: host.write("/tmp/etc/export_pause", "0.018"),
        Truth("slow-host", "pipe", "exporter|/tmp/feed"),
    ),
    Case(
        "git-hook-that-lints",  # git waits for a child, which computes
        COMMITS,
        _lint_each_commit,
        Truth("slow-host", "child cpu", "pre-commit|[Pp]erl|run_hook|GIT_CONFIG_SYSTEM"),
    ),
]

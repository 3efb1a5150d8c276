"""One host waits for something of its own."""

from benchmarks.diagnosis.caches import HITS
from benchmarks.diagnosis.case import Case, Truth
from benchmarks.diagnosis.storage import STREAM
from benchmarks.diagnosis.web import CRAWL, RELEASE
from benchmarks.diagnosis.workloads import (
    BOOKINGS,
    BUILD,
    COMMITS,
    IMPORT,
    INGEST,
    INGEST_RATE,
    JOBS,
    LEDGER,
    PIPELINE,
    WORDS,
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


def _lock_ledger(host: Host) -> None:
    once = "begin exclusive;\n.shell sleep 0.3\ncommit;\n.shell sleep 0.14\n"
    host.write("/tmp/etc/audit.sql", ".timeout 5000\n" + once * 40)
    host.start("sqlite3 /var/tmp/ledger.db </tmp/etc/audit.sql")


def _limit_curl(host: Host) -> None:
    host.write("/tmp/etc/.curlrc", "limit-rate = 2200k")
    host.setenv(CURL_HOME="/tmp/etc")


def _report_checkpoints(host: Host) -> None:
    host.write("/tmp/bin/notify", "#!/bin/sh\necho $TAR_CHECKPOINT >/tmp/progress\nsleep 0.13")
    host.setenv(TAR_OPTIONS="--checkpoint=50 --checkpoint-action=exec=/tmp/bin/notify")


def _forward_log(host: Host) -> None:
    loop = "select undef, undef, undef, 0.02 while sysread $log, $_, 4096;"
    host.write("/tmp/bin/forwarder", f"#!/usr/bin/perl\nopen $log, '<', $ARGV[0]; {loop}")
    host.sh("mkfifo /tmp/words.log")
    host.start("forwarder /tmp/words.log")


def _pace_wget(host: Host) -> None:
    host.write("/tmp/etc/wgetrc", "wait = 0.09")
    host.setenv(WGETRC="/tmp/etc/wgetrc")


def _check_licence(host: Host) -> None:
    host.write("/tmp/bin/licence-check", "#!/usr/bin/perl\nselect undef, undef, undef, 0.13;")
    host.wrap("cc", first="licence-check")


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
    Case(
        "sqlite-locked-by-another-writer",  # SQLite polls for a lock, and sleeps in between
        LEDGER,
        _lock_ledger,
        Truth("slow-host", "lock sleep", r"^sqlite3\b|ledger\.db|commit_entry|Busy"),
    ),
    Case(
        "curl-rate-limit-in-curlrc",
        without_root(RELEASE),
        _limit_curl,
        Truth("slow-host", "sleep", "curlrc|CURL_HOME|[Cc]url_"),
    ),
    Case(
        "profile-that-starts-python",  # the shell waits for a child, which computes
        without_root(JOBS),
        lambda host: host.write("/tmp/etc/profile", "python3 -c 'import asyncio, http.server'"),
        Truth("slow-host", "child cpu", "(?i)python|^_?Py"),
    ),
    Case(
        "tar-reports-each-checkpoint",  # tar waits for a child, which sleeps
        PIPELINE,
        _report_checkpoints,
        Truth("slow-host", "child sleep", "notify|TAR_OPTIONS|checkpoint"),
    ),
    Case(
        "fio-with-smaller-blocks",  # as many reads in the same time, so only the metric shows it
        STREAM,
        lambda host: host.sh("sed -i s/bs=16k/bs=4k/ /tmp/stream.fio"),
        Truth("slow-host", "unknown"),
    ),
    Case(
        "gawk-logs-to-slow-forwarder",
        WORDS,
        _forward_log,
        Truth("slow-host", "pipe", r"forwarder|words\.log"),
    ),
    Case(
        "wget-waits-between-pages",
        without_root(CRAWL),
        _pace_wget,
        Truth("slow-host", "sleep", "(?i)wgetrc|sleep_between|xsleep"),
    ),
    Case(
        "compiler-checks-licence",  # the wrapper waits for a child, which sleeps
        BUILD,
        _check_licence,
        Truth("slow-host", "child sleep", "licence"),
    ),
    Case(
        "redis-cache-gone-cold",  # as many requests in the same time, so only the metric shows it
        HITS,
        lambda host: host.sh("redis-cli del b c d"),
        Truth("slow-host", "unknown"),
    ),
]

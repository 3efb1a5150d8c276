"""Held-out faults in which a host waits for something of its own, or is stopped."""

from benchmarks.diagnosis.case import THREE, Case, Truth
from benchmarks.diagnosis.cases import held_out_jobs as jobs
from benchmarks.diagnosis.cases import held_out_services as services
from benchmarks.diagnosis.databases import POSTGRESQL, PSQL
from benchmarks.diagnosis.web import NGINX, VIDEOS, write_nginx_conf
from benchmarks.diagnosis.workloads import (
    COMMITS,
    GO,
    PARTICLES,
    PIPELINE,
    with_timeout,
    without_root,
)
from tests.bed import Host

_ZONE = "limit_req_zone $server_port zone=all:1m rate=20r/s;"


def _drain_slowly(host: Host, fifo: str, reader: str, size: int, pause: float) -> None:
    loop = f"select undef, undef, undef, {pause} while read STDIN, $_, {size};"
    host.write(f"/tmp/bin/{reader}", f"#!/usr/bin/perl\n{loop}")
    host.sh(f"mkfifo {fifo}")
    host.start(f"{reader} <{fifo}")


def _log_plans(host: Host) -> None:
    _drain_slowly(host, "/tmp/postgres.log", "log-driver", 4096, 0.025)
    services.configure_postgres(host, "debug_print_plan=on", "debug_pretty_print=off")
    # The line that says that it is ready must still reach the run.
    ready = f"(until {PSQL} -c '' 2>&-; do sleep 0.1; done; echo ready to accept) &"
    host.wrap("postgres", first=f"{ready}\nexec 2>/tmp/postgres.log")


def _update_hot_rows(host: Host) -> None:
    rows = "select count(*) from (select from pgbench_accounts where aid <= 30 for update) held;"
    host.write("/tmp/etc/batch.sql", f"begin; {rows} select pg_sleep(0.1); commit;\n" * 200)
    host.at("pgbench", (0, lambda: host.start(f"{PSQL} -f /tmp/etc/batch.sql")))


def _compact_mailbox(host: Host) -> None:
    hold = "box = open('/tmp/inbox.mbox', 'a'); fcntl.lockf(box, fcntl.LOCK_EX); time.sleep(3)"
    host.write("/tmp/bin/expunge", f"#!/usr/bin/python3\nimport fcntl, time\n{hold}")
    host.start("(until [ -s /tmp/inbox.mbox ]; do sleep 0.1; done; sleep 0.6; expunge)")


def _freeze_often(host: Host, program: str, first: float, every: float, seconds: float) -> None:
    for number in range(12):
        host.freeze(program, after=first + number * every, seconds=seconds)


def _freeze_in_turn(host: Host) -> None:
    _freeze_often(host, "particles", 0.6 + 0.45 * THREE.index(host.name), 1.35, 0.32)


def _refuse_bursts(host: Host) -> None:
    write_nginx_conf(host, "root /tmp; limit_req zone=all burst=20 nodelay;", _ZONE)
    host.sh(f"{NGINX} -s reload")


def _configure_git(host: Host, settings: str) -> None:
    host.write("/tmp/etc/gitconfig", settings)
    host.setenv(GIT_CONFIG_SYSTEM="/tmp/etc/gitconfig")


def _filter_files(host: Host) -> None:
    _configure_git(host, '[filter "pack"]\nclean = xz -0')
    host.write("/tmp/repo/.gitattributes", "*.bin filter=pack")


def _sign_commits(host: Host) -> None:
    signer = r"""#!/usr/bin/perl
1 while <STDIN>;
select undef, undef, undef, 0.11;
print STDERR "\n[GNUPG:] SIG_CREATED \n";
print "signature\n";"""
    host.write("/tmp/bin/token-signer", signer)
    _configure_git(host, "[commit]\ngpgSign = true\n[gpg]\nprogram = token-signer")


def _expand_each_time(host: Host) -> None:
    host.write("/tmp/etc/site.mk", "VERSION = $(shell head -c 60M /dev/zero | md5sum)")
    host.setenv(MAKEFILES="/tmp/etc/site.mk")


CASES = [
    Case(
        "jvm-threads-queue-for-audit-log",
        jobs.CHECKOUT,
        lambda host: host.write("/tmp/etc/audit", ""),
        Truth("slow-host", "lock", "appendAudit"),
    ),
    Case(
        "python-threads-deadlock",
        without_root(with_timeout(jobs.ACCOUNTS, 5)),
        lambda host: host.write("/tmp/etc/refunds", ""),
        Truth("hang", "lock", "move_money|refund"),
    ),
    Case(
        "mailbox-locked-for-compaction",
        jobs.DELIVER,
        _compact_mailbox,
        Truth("stall", "lock", r"expunge|inbox\.mbox|append_letter"),
    ),
    Case(
        "postgresql-batch-holds-hot-rows",
        POSTGRESQL,
        _update_hot_rows,
        Truth("slow-host", "lock", "Lock|ProcSleep|psql"),
    ),
    Case(
        "go-frozen-for-each-snapshot",
        GO,
        lambda host: _freeze_often(host, "graph", 0.2, 0.45, 0.33),
        Truth("slow-host", "stopped"),
    ),
    Case(
        "last-stage-of-pipeline-stopped",
        PIPELINE,
        lambda host: host.stop("sha256sum", after=0.6, seconds=4.5),
        Truth("stall", "stopped"),
    ),
    Case(
        "xargs-child-left-stopped",
        without_root(with_timeout(jobs.PARTS, 6)),
        lambda host: host.stop("bzip2", after=0.4, seconds=600),
        Truth("hang", "stopped"),
    ),
    Case(
        "mpi-ranks-frozen-in-turn",
        PARTICLES,
        _freeze_in_turn,
        Truth("imbalance", "stopped"),
        against="healthy",
    ),
    Case(
        "postgresql-logs-plans-to-slow-driver",
        POSTGRESQL,
        _log_plans,
        Truth("slow-host", "pipe", r"log-driver|postgres\.log|write_console|EmitErrorReport"),
    ),
    Case(
        "xz-alone-feeds-slow-tape",
        jobs.TAPE,
        lambda host: _drain_slowly(host, "/tmp/tape", "tape-writer", 32768, 0.022),
        Truth("bottleneck", "pipe", "tape-writer|/tmp/tape"),
        against="healthy",
    ),
    Case(
        "curl-backs-off-when-refused",
        without_root(services.RETRIES),
        _refuse_bursts,
        Truth("slow-host", "sleep", "tool_go_sleep|retry|[Cc]url_|post_per_transfer"),
    ),
    Case(
        "base-backup-at-limited-rate",  # the server sleeps, and the client waits for it
        services.BASE_BACKUP,
        lambda host: host.wrap("pg_basebackup", first='set -- --max-rate=9M "$@"'),
        Truth("slow-host", "sleep", "throttle|max-rate"),
    ),
    Case(
        "nginx-delays-requests",  # the server waits for a timer, and the client for the server
        VIDEOS,
        lambda host: write_nginx_conf(host, "root /var/tmp; limit_req zone=all burst=99;", _ZONE),
        Truth("slow-host", "sleep peer", "nginx|8080|limit_req"),
    ),
    Case(
        "git-add-through-clean-filter",  # git waits for a child, which computes
        jobs.STAGING,
        _filter_files,
        Truth("slow-host", "child cpu", r"\bxz\b|lzma|filter|GIT_CONFIG_SYSTEM"),
    ),
    Case(
        "git-signs-with-slow-token",  # git waits for a child, which sleeps
        without_root(COMMITS),
        _sign_commits,
        Truth("slow-host", "child sleep", "token-signer|sign_buffer|GIT_CONFIG_SYSTEM"),
    ),
    Case(
        "make-runs-shell-for-each-target",  # make waits for a child, which computes
        jobs.PAGES,
        _expand_each_time,
        Truth("slow-host", "child cpu", "(?i)md5|MAKEFILES|func_shell"),
    ),
]

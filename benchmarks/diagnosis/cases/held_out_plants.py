"""What held-out cases do to a host, where that takes more than a line."""

from collections.abc import Mapping

from benchmarks.diagnosis.case import THREE
from benchmarks.diagnosis.cases.held_out_jobs import evict
from benchmarks.diagnosis.services import PSQL
from benchmarks.diagnosis.supplies import POSTGRES
from tests.bed import Host

_TURN_SECONDS = 1.6
_ALL_CORES = 64


def _turn(host: Host) -> float:
    return 0.3 + THREE.index(host.name) * _TURN_SECONDS


def cap_in_turn(host: Host) -> None:
    def cap(cores: float) -> None:
        host.quota(cores, only="stencil")

    cap(_ALL_CORES)  # the rank must start in its cgroup
    host.at("stencil", (_turn(host), lambda: cap(0.1)), (_TURN_SECONDS, lambda: cap(_ALL_CORES)))


def compress_in_turn(host: Host) -> None:
    job = f"timeout {_TURN_SECONDS} xz -1 -c /dev/urandom"
    host.at("stencil", (_turn(host), lambda: host.start(job, 8)))


def squeeze(host: Host, program: str, mebibytes: int) -> None:
    evict(host, "/var/tmp")
    host.memory_limit(mebibytes, only=program)


def pause_volume(host: Host) -> None:
    def allow(iops: int) -> None:
        host.disk_limit("write_iops", iops, only="postgres")

    allow(0)  # no limit, but the server must start in its cgroup
    host.at("pgbench", (0.7, lambda: allow(1)), (3, lambda: allow(0)))


def lock_ledger(host: Host) -> None:
    once = "begin exclusive;\n.shell sleep 0.3\ncommit;\n.shell sleep 0.14\n"
    host.write("/tmp/etc/audit.sql", ".timeout 5000\n" + once * 40)
    host.start("sqlite3 /var/tmp/ledger.db </tmp/etc/audit.sql")


def leave_transaction_open(host: Host) -> None:
    ready = f"until {POSTGRES}/pg_isready -h 127.0.0.1; do sleep 0.1; done"
    sql = "begin; update pgbench_accounts set abalance = 0 where aid <= 20;"
    host.start(f"({ready}; sleep 0.5; (echo '{sql}'; sleep 600) | {PSQL})")


def ship_access_log(host: Host) -> None:
    host.write("/tmp/bin/shipper", "#!/usr/bin/perl\nselect undef, undef, undef, 0.028 while <>;")
    host.sh("mkfifo /tmp/access.log")
    host.start("shipper /tmp/access.log")


def limit_curl(host: Host) -> None:
    host.write("/tmp/etc/.curlrc", "limit-rate = 2200k")
    host.setenv(CURL_HOME="/tmp/etc")


def report_checkpoints(host: Host) -> None:
    host.write("/tmp/bin/notify", "#!/bin/sh\necho $TAR_CHECKPOINT >/tmp/progress\nsleep 0.13")
    host.setenv(TAR_OPTIONS="--checkpoint=50 --checkpoint-action=exec=/tmp/bin/notify")


def differ_harmlessly(hosts: Mapping[str, Host]) -> None:
    """Limits that are never reached, another time zone, and a light neighbour."""
    hosts["node1"].quota(1.5, only="sqlite3")
    hosts["node1"].memory_limit(512, only="sqlite3")
    hosts["node2"].setenv(TZ="Asia/Tokyo")
    hosts["node3"].start("vmstat 1")

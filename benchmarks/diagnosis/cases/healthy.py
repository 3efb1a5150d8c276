"""Set-ups in which nothing is wrong."""

from collections.abc import Mapping
from dataclasses import replace

from benchmarks.diagnosis import caches, databases, services, storage, web, workloads
from benchmarks.diagnosis.case import Case
from benchmarks.diagnosis.workloads import alone, without_root
from tests.bed import Host


def _differ_harmlessly(hosts: Mapping[str, Host]) -> None:
    """Limits that are never reached, another time zone, and a light neighbour."""
    hosts["node1"].quota(1.5, only="sqlite3")
    hosts["node1"].memory_limit(512, only="sqlite3")
    hosts["node2"].setenv(TZ="Asia/Tokyo")
    hosts["node3"].start("vmstat 1")


def _serve_unlike(hosts: Mapping[str, Host]) -> None:
    """An access log, limits that are never reached, and a light neighbour."""
    web.VIDEOS.prepare(hosts)
    web.write_nginx_conf(hosts["node1"], "root /var/tmp; access_log /tmp/access.log;")
    hosts["node2"].quota(1.5, only="nginx")
    hosts["node2"].memory_limit(256, only="nginx")
    hosts["node3"].start("while sleep 0.5; do df; done")


CASES = [
    Case(f"healthy-{workload.name}", workload)
    for workload in (
        services.REPLICAS,
        services.SHARDS,
        web.PROXY,
        without_root(web.DOWNLOADS),
        databases.POSTGRESQL,
        services.IDLE,
        workloads.MPI,
        workloads.PHASES,
        without_root(workloads.PIPELINE),
        workloads.BURSTS,
        workloads.JVM,
        without_root(workloads.NODE),
        workloads.GO,
        workloads.FIO,
        alone(workloads.XZ),
        alone(workloads.GZIP),
        web.ASSETS,
        workloads.FARM,
        workloads.POOL,
        workloads.STAGES,
        workloads.BOOKINGS,
        caches.COUNTERS,
        without_root(workloads.BUILD),
        without_root(workloads.COMMITS),
        web.TLS,
        web.WEIGHTED,
        databases.EXPORT,
        caches.RING,
        caches.SNAPSHOTS,
        workloads.MAKE,
        without_root(workloads.INVOICES),
        replace(workloads.ROLLUP, name="rollup-on-unlike-hosts", prepare=_differ_harmlessly),
        web.SIDECAR,
        databases.REMOTE,
        caches.JOURNAL,
        storage.CLONES,
        workloads.PARTICLES,
        without_root(workloads.CARTS),
        without_root(workloads.DEPLOY),
        replace(web.VIDEOS, name="videos-on-unlike-hosts", prepare=_serve_unlike),
    )
]

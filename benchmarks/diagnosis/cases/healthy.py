"""Set-ups in which nothing is wrong."""

from benchmarks.diagnosis import caches, services, workloads
from benchmarks.diagnosis.case import Case
from benchmarks.diagnosis.workloads import alone, without_root

CASES = [
    Case(f"healthy-{workload.name}", workload)
    for workload in (
        services.REPLICAS,
        services.SHARDS,
        services.PROXY,
        without_root(services.DOWNLOADS),
        services.POSTGRESQL,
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
        services.ASSETS,
        workloads.FARM,
        workloads.POOL,
        workloads.STAGES,
        workloads.BOOKINGS,
        caches.COUNTERS,
        without_root(workloads.BUILD),
        without_root(workloads.COMMITS),
    )
]

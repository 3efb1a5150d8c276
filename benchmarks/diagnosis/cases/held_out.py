"""Cases that the diagnosis was not tuned on. Their truths were stated without sight of it."""

from dataclasses import replace

from benchmarks.diagnosis.case import Case
from benchmarks.diagnosis.cases import (
    held_out_computing,
    held_out_limits,
    held_out_links,
    held_out_waiting,
)
from benchmarks.diagnosis.cases import held_out_jobs as jobs
from benchmarks.diagnosis.cases import held_out_services as services
from benchmarks.diagnosis.workloads import without_root

_FAULTS = [
    case
    for theme in (held_out_computing, held_out_limits, held_out_links, held_out_waiting)
    for case in theme.CASES
]
_HEALTHY = [
    Case(f"healthy-{workload.name}", workload)
    for workload in (
        services.ARCHIVED,
        services.TAGS,
        services.HANDSHAKES,
        without_root(services.PROBES),
        jobs.CLIMATE,
        jobs.STOCK,
        jobs.SCANS,
        without_root(jobs.DELIVER),
    )
]
CASES = [replace(case, set="held-out") for case in _FAULTS + _HEALTHY]

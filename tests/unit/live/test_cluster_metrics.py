"""Balance and the cluster's power, from hosts whose numbers are known."""

from pathlib import Path

import pytest

from fleetprof.model.readings import Reading, Series
from fleetprof.model.run import Capture, Execution, HostRecord, StoredRun
from fleetprof.store.cluster import add_cluster_metrics


def run_with(**hosts):
    run = StoredRun("id", Path(), 0)
    for offset, (host, metrics) in enumerate(hosts.items()):
        start, series = 100 + offset / 50, []
        for metric, values in metrics.items():
            times = [start + 1 + n for n in range(len(values))]
            kind = "delta" if metric == "energy" else "gauge"
            series.append(Series(metric, "", kind, times, values, start))
        run.hosts[host] = HostRecord(host)
        run.executions.append(
            Execution(host, None, Path(), captures=[Capture("x", Reading(series=series))])
        )
    return run


def test_balance_is_the_population_variance_and_no_tasks_count_as_zero():
    run = run_with(
        a={"cpu.busy": [80, 80, 80], "mem.percent": [10, 10, 10]},
        b={"cpu.busy": [20, 20, None], "mem.percent": [30, 30, 30]},
    )
    for host, end in (("a", 103), ("a", 101), ("b", 101)):
        run.executions.append(Execution(host, "job", Path(), start=100, end=end))
    add_cluster_metrics(run, None)
    assert {one.metric: one.values for one in run.cluster[0].reading.series} == {
        "balance.cpu": [900, 900, None],
        "balance.cpu_per_task": [100, 1600, None],
        "balance.memory": [100, 100, 100],
        "balance.memory_per_task": [156.25, 25, 25],
    }


def test_energy_peak_and_95th_percentile_are_of_the_hosts_together():
    ramp = [float(n) for n in range(1, 41)]
    run = run_with(a={"power": ramp, "energy": ramp}, b={"power": [10] * 40, "energy": [10] * 40})
    add_cluster_metrics(run, {"high": 30, "low": 20, "window": 5, "interval": 1})
    reading = run.cluster[0].reading
    assert {one.metric: one.value for one in reading.scalars} == {
        "high": 30,
        "low": 20,
        "energy": 1220,
        "power.peak": 50,
        "power.p95": 48,
    }
    assert reading.series[1].values[:7] == pytest.approx([11, 11.5, 12, 12.5, 13, 14, 15])

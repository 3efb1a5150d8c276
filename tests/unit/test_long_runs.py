"""The cluster's metrics cover all of a long run, or say that they do not."""

from fleetprof.model.readings import Reading, Series
from fleetprof.model.run import Capture, Execution, HostRecord, StoredRun
from fleetprof.store.cluster import add_cluster_metrics


def peak_of(folder, times):
    """The last sample is the highest."""
    power = Series("power", "W", "gauge", times, [100.0] * (len(times) - 1) + [300.0], 0.0)
    run = StoredRun("id", folder, 0.0)
    run.hosts["a"] = HostRecord("a")
    run.executions.append(Execution("a", None, folder, "ok"))
    run.executions[0].captures.append(Capture("rapl", Reading(series=[power])))
    add_cluster_metrics(run, {"high": 500, "low": 400, "window": 1, "interval": 1})
    (peak,) = (one for one in run.cluster[0].reading.scalars if one.name == "power.peak")
    return peak.value, peak.quality, run.warnings


def test_a_peak_on_the_second_day_counts(tmp_path):
    assert peak_of(tmp_path, [float(n) for n in range(1, 110_000)]) == (300, "exact", [])


def test_a_wild_stamp_costs_bounded_time_and_is_told(tmp_path):
    _, quality, (warning,) = peak_of(tmp_path, [*map(float, range(1, 300)), 1e9])
    assert quality == "partial" and "covers only the first 100,000 s" in warning

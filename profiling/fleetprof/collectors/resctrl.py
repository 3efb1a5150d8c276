"""`resctrl`: an app's cache occupancy and memory traffic, for each L3 domain and summed."""

from collections.abc import Sequence

from fleetprof.collectors.base import Periodic, Records
from fleetprof.collectors.samples import Sample, Sampler, grown
from fleetprof.model.readings import Measured, Metric, Reading

_METRICS = (
    Metric("llc_occupancy", "B", "gauge", ("domain",)),
    Metric("mbm_total_bytes", "B", "delta", ("domain",)),
    Metric("mbm_local_bytes", "B", "delta", ("domain",)),
)


class Options(Periodic):
    scope = "app"


class Resctrl(Sampler):
    name = "resctrl"
    options = Options
    metrics = _METRICS
    live_file = "resctrl.jsonl"
    live_records = Records(only=_METRICS)

    def values(self, before: Sample, sample: Sample) -> Measured:
        found: Measured = {}
        for metric in _METRICS:
            parts = {
                metric.of(domain): now[metric.name]
                if metric.kind == "gauge"
                else grown(before["domains"].get(domain, {}), now, metric.name)
                for domain, now in sample["domains"].items()
                if metric.name in now
            }
            if parts:
                # A sum with a part missing would pass for a smaller one.
                total = None if None in parts.values() else sum(filter(None, parts.values()))
                found |= {metric: total} | parts
        return found

    def sheets(self, reading: Reading) -> dict[str, list[Sequence[object]]]:
        files: dict[str, dict[float, dict[str, float | None]]] = {}
        for one in reading.series:
            domain = one.labels.get("domain")
            if not domain or domain.isdigit():  # it comes from a host, and goes into a file's name
                rows = files.setdefault(f"resctrl-{f'L3_{domain}' if domain else 'sum'}.csv", {})
                for time, value in zip(one.times, one.values, strict=True):
                    rows.setdefault(time, {})[one.metric] = value
        columns = [metric.name for metric in _METRICS]
        return {
            name: [("time", *columns)]
            + [(f"{time:.6f}", *map(rows[time].get, columns)) for time in sorted(rows)]
            for name, rows in files.items()
        }

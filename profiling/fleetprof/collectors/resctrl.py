"""`resctrl`: an app's cache occupancy and memory traffic, for each L3 domain and summed."""

from collections.abc import Iterator, Sequence

from fleetprof.collectors.base import Probe, Settings, Use
from fleetprof.collectors.samples import Sample, Sampler, Value, grown
from fleetprof.model.readings import Reading
from fleetprof.spec.fields import Period
from fleetprof.spec.model import CollectorOptions

METRICS = ("llc_occupancy", "mbm_total_bytes", "mbm_local_bytes")


class Options(CollectorOptions):
    scope = "app"

    interval: Period = 1


class Resctrl(Sampler):
    name = "resctrl"
    options = Options

    def check(self, use: Use, host: Probe) -> Settings:
        host.feature("resctrl")
        return {"interval": use.options.interval}

    def values(self, before: Sample, sample: Sample) -> Iterator[Value]:
        for metric in METRICS:
            is_level = metric == "llc_occupancy"
            domains = {
                domain: now[metric]
                if is_level
                else grown(before["domains"].get(domain, {}), now, metric)
                for domain, now in sample["domains"].items()
                if metric in now
            }
            if domains:
                # A sum with a part missing would pass for a smaller one.
                total = None if None in domains.values() else sum(filter(None, domains.values()))
                for suffix, value in [("", total), *((f".{d}", v) for d, v in domains.items())]:
                    yield metric + suffix, "B", "gauge" if is_level else "delta", value

    def sheets(self, reading: Reading) -> dict[str, list[Sequence[object]]]:
        found: dict[str, list[Sequence[object]]] = {}
        for domain in {one.name.partition(".")[2] for one in reading.series}:
            named = {
                one.name.partition(".")[0]: one
                for one in reading.series
                if one.name.partition(".")[2] == domain
            }
            columns = [
                dict(zip(named[m].times, named[m].values, strict=True)) if m in named else {}
                for m in METRICS
            ]
            times = sorted({time for column in columns for time in column})
            rows = ((f"{time:.6f}", *(column.get(time) for column in columns)) for time in times)
            if domain.isdigit() or not domain:  # a host chose the name
                found[f"resctrl-{f'L3_{domain}' if domain else 'sum'}.csv"] = [
                    ("time", *METRICS),
                    *rows,
                ]
        return found


COLLECTORS = [Resctrl()]

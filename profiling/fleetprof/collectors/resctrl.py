"""`resctrl`: an app's cache occupancy and memory traffic, for each L3 domain and summed."""

from collections.abc import Iterator

from fleetprof.collectors.base import Probe, Settings, Use
from fleetprof.collectors.samples import Sample, Sampler, Value, grown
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


COLLECTORS = [Resctrl()]

"""`rapl`: watts and joules from powercap."""

from fleetprof.collectors.base import Probe, Settings, Use
from fleetprof.collectors.samples import Measured, Sample, Sampler, ratio
from fleetprof.model.series import ENERGY, POWER
from fleetprof.spec.fields import Period
from fleetprof.spec.model import CollectorOptions


class Options(CollectorOptions):
    interval: Period = 1


class Rapl(Sampler):
    name = "rapl"
    options = Options
    host_wide = True

    def check(self, use: Use, host: Probe) -> Settings:
        host.feature("rapl")
        return {"interval": use.options.interval}

    def values(self, before: Sample, sample: Sample) -> Measured:
        seconds = sample["t"] - before["t"]
        zones = {zone: _joules(before, sample, zone) for zone in sample["uj"]}
        # Cores and uncore lie within their package, and psys holds the packages.
        parts = [
            joules
            for zone, joules in zones.items()
            if zone.endswith("dram") or (zone.startswith("package") and "." not in zone)
        ]
        total = sum(filter(None, parts)) if parts and None not in parts else None
        found = {ENERGY: total, POWER: ratio(total, seconds)}
        for zone, joules in zones.items():
            found |= {ENERGY.of(zone): joules, POWER.of(zone): ratio(joules, seconds)}
        return found


def _joules(before: Sample, sample: Sample, zone: str) -> float | None:
    first, last, wrap = before["uj"].get(zone), sample["uj"][zone], sample["range_uj"].get(zone)
    if first is None or last is None or (last < first and (not wrap or first > wrap)):
        return None
    return float(last - first + (wrap if last < first else 0)) / 1e6


COLLECTORS = [Rapl()]

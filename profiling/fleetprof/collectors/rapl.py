"""`rapl`: watts and joules from powercap."""

from fleetprof.collectors.base import Periodic
from fleetprof.collectors.samples import Sample, Sampler, ratio
from fleetprof.model.readings import ENERGY, POWER, Measured


class Rapl(Sampler):
    name = "rapl"
    options = Periodic
    metrics = (ENERGY, POWER)
    live_file = "rapl.jsonl"
    host_wide = gives_watts = True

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

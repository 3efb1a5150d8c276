"""`system`: the host's CPU, memory, disks, network and pressure, and each app's process tree."""

from collections.abc import Iterator

from fleetprof.collectors.base import Probe, Settings, Use
from fleetprof.collectors.samples import Sample, Sampler, Value, grown, ratio
from fleetprof.model.series import Scalar
from fleetprof.spec.fields import Period
from fleetprof.spec.model import CollectorOptions

_RATES = {
    "swapped_in": ("swap.in", "B/s"),
    "swapped_out": ("swap.out", "B/s"),
    "read": ("disk.read", "B/s"),
    "written": ("disk.write", "B/s"),
    "received": ("net.rx", "B/s"),
    "sent": ("net.tx", "B/s"),
    "segments": ("tcp.sent", "1/s"),
    "retransmits": ("tcp.retransmits", "1/s"),
}
# The kernel counts CPU time in hundredths of a second, so a shorter interval's share is noise.
_SHORTEST = 0.05


class Options(CollectorOptions):
    interval: Period = 1


class System(Sampler):
    name = "system"
    options = Options
    host_wide = True

    def check(self, use: Use, host: Probe) -> Settings:
        return {"interval": use.options.interval, "sampler": "tree" if use.app else "system"}

    def values(self, before: Sample, sample: Sample) -> Iterator[Value]:
        seconds = sample["t"] - before["t"]
        if "cpus" in sample or "total_kb" in sample:
            return _host(before, sample, seconds)
        return _tree(before, sample, seconds)

    def scalars(self, whole: Sample) -> list[Scalar]:
        return [Scalar(f"other.{name}", float(used), "s") for name, used in whole["others"].items()]


def _tree(before: Sample, sample: Sample, seconds: float) -> Iterator[Value]:
    used = grown(before, sample, "cpu_seconds")
    yield "app.cpu_time", "s", "delta", used
    yield "app.cpu", "cores", "gauge", ratio(used, seconds) if seconds >= _SHORTEST else None
    if "queued_seconds" in before | sample:
        yield "app.queue_time", "s", "delta", grown(before, sample, "queued_seconds")
    for name, unit in (("rss", "B"), ("threads", ""), ("processes", "")):
        yield f"app.{name}", unit, "gauge", sample.get(name)


def _host(before: Sample, sample: Sample, seconds: float) -> Iterator[Value]:
    if "ticks" in sample and "ticks" in before:
        yield from _cpu(before, sample, seconds)
    total, available = sample.get("total_kb"), sample.get("available_kb")
    if total and available is not None:
        yield "mem.used", "B", "gauge", 1024 * (total - available)
        yield "mem.available", "B", "gauge", 1024 * available
        yield "mem.percent", "%", "gauge", 100 * (total - available) / total
    for key, (metric, unit) in _RATES.items():
        if key in sample:
            yield metric, unit, "gauge", ratio(grown(before, sample, key), seconds)
    if disks := sample.get("disk_ms"):
        busy = [grown(before.get("disk_ms", {}), disks, disk) for disk in disks]
        most = max((ms for ms in busy if ms is not None), default=None)
        yield "disk.busy", "%", "gauge", _percent(most, 1e3 * seconds)
    for name in ("cpu", "memory", "io"):
        if (key := f"stalled_us_{name}") in sample:
            yield (
                f"pressure.{name}",
                "%",
                "gauge",
                _percent(grown(before, sample, key), 1e6 * seconds),
            )
    if "periods" in sample:
        throttled = _percent(grown(before, sample, "throttled"), grown(before, sample, "periods"))
        yield "throttle.cgroup", "%", "gauge", throttled
    if "thermal" in sample:
        yield "throttle.thermal", "", "delta", grown(before, sample, "thermal")


def _cpu(before: Sample, sample: Sample, seconds: float) -> Iterator[Value]:
    ticks = [
        max(0, last - first) for first, last in zip(before["ticks"], sample["ticks"], strict=True)
    ]
    user, nice, system, _, iowait, irq, softirq, steal = ticks
    total = sum(ticks) if seconds >= _SHORTEST else None
    kernel = system + irq + softirq
    parts = {"busy": user + nice + kernel, "user": user + nice, "system": kernel}
    for name, part in (parts | {"iowait": iowait, "steal": steal}).items():
        yield f"cpu.{name}", "%", "gauge", _percent(part, total)
    yield "cpu.busiest", "%", "gauge", sample.get("busiest") if total else None
    cores, ours = ratio(parts["busy"], total, sample["cpus"]), grown(before, sample, "our_seconds")
    others = None if cores is None or ours is None else max(0.0, cores - ours / seconds)
    yield "cpu.others", "cores", "gauge", others
    yield "tasks.running", "", "gauge", sample.get("running")


def _percent(part: float | None, whole: float | None) -> float | None:
    share = ratio(part, whole, 100)
    return None if share is None else min(share, 100.0)


COLLECTORS = [System()]

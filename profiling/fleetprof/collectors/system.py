"""`system`: the host's CPU, memory, disks, network and pressure, and each app's process tree."""

from fleetprof.collectors.base import Periodic, Probe, Recorded, Records, Settings, Use
from fleetprof.collectors.samples import Sample, Sampler, grown, ratio
from fleetprof.formats.processes import read_processes
from fleetprof.model.readings import Measured, Metric, Reading
from fleetprof.protocol import PROCESSES

_CPU = [Metric(f"cpu.{name}", "%") for name in ("busy", "user", "system", "iowait", "steal")]
_BUSIEST, _OTHERS = Metric("cpu.busiest", "%"), Metric("cpu.others", "cores")
_RUNNING = Metric("tasks.running")
_MEMORY = (Metric("mem.used", "B"), Metric("mem.available", "B"), Metric("mem.percent", "%"))
# These are keyed by the agent's counter.
_RATES = {
    "switches": Metric("tasks.switches", "1/s"),
    "swapped_in": Metric("swap.in", "B/s"),
    "swapped_out": Metric("swap.out", "B/s"),
    "read": Metric("disk.read", "B/s"),
    "written": Metric("disk.write", "B/s"),
    "received": Metric("net.rx", "B/s"),
    "sent": Metric("net.tx", "B/s"),
    "segments": Metric("tcp.sent", "1/s"),
    "retransmits": Metric("tcp.retransmits", "1/s"),
}
_PRESSURES = {f"stalled_us_{of}": Metric(f"pressure.{of}", "%") for of in ("cpu", "memory", "io")}
_DISK_BUSY = Metric("disk.busy", "%")
_QUOTA, _THERMAL = Metric("throttle.cgroup", "%"), Metric("throttle.thermal", "", "delta")
_OTHER = Metric("other", "s", "delta", ("process",))
_APP_TIME, _APP_CPU = Metric("app.cpu_time", "s", "delta"), Metric("app.cpu", "cores")
_APP_QUEUED, _RSS = Metric("app.queue_time", "s", "delta"), Metric("app.rss", "B")
_THREADS, _PROCESSES = Metric("app.threads"), Metric("app.processes")
# The kernel counts CPU time in hundredths of a second, so a shorter interval's share is noise.
_SHORTEST = 0.05


class System(Sampler):
    name = "system"
    options = Periodic
    metrics = (*_CPU, _BUSIEST, _OTHERS, _RUNNING, *_MEMORY, *_RATES.values(), _DISK_BUSY)
    metrics += (*_PRESSURES.values(), _QUOTA, _THERMAL, _OTHER)
    metrics += (_APP_TIME, _APP_CPU, _APP_QUEUED, _RSS, _THREADS, _PROCESSES)
    live_file = "system.jsonl"
    live_records = Records(is_stand_in=True)
    host_wide = is_default = follows_apps = True

    def check(self, use: Use, host: Probe) -> Settings:
        of_host = "system-with-processes" if use.is_observed else "system"
        return {"interval": use.options.interval, "sampler": "tree" if use.app else of_host}

    def read(self, recorded: Recorded) -> Reading:
        reading = super().read(recorded)
        reading.processes, notes = read_processes(recorded.folder / (self.name + PROCESSES))
        reading.notes += notes
        return reading

    def values(self, before: Sample, sample: Sample) -> Measured:
        seconds = sample["t"] - before["t"]
        if "cpus" in sample or "total_kb" in sample:
            return _host(before, sample, seconds)
        return _tree(before, sample, seconds)

    def totals(self, whole: Sample) -> Measured:
        return {_OTHER.of(name): float(used) for name, used in whole["others"].items()}


def _tree(before: Sample, sample: Sample, seconds: float) -> Measured:
    used = grown(before, sample, "cpu_seconds")
    found = {_APP_TIME: used, _APP_CPU: ratio(used, seconds) if seconds >= _SHORTEST else None}
    if "queued_seconds" in sample or "queued_seconds" in before:
        found[_APP_QUEUED] = grown(before, sample, "queued_seconds")
    found[_RSS], found[_THREADS] = sample.get("rss"), sample.get("threads")
    found[_PROCESSES] = sample.get("processes")
    return found


def _host(before: Sample, sample: Sample, seconds: float) -> Measured:
    found = _cpu(before, sample, seconds) if "ticks" in sample and "ticks" in before else {}
    total, free = sample.get("total_kb"), sample.get("available_kb")
    if total and free is not None:
        used = total - free
        found.update(zip(_MEMORY, (1024 * used, 1024 * free, 100 * used / total), strict=True))
    for key, metric in _RATES.items():
        if key in sample:
            amount = grown(before, sample, key)
            found[metric] = amount and amount / seconds
    if disks := sample.get("disk_ms"):
        earlier = before.get("disk_ms", {})
        busy = [ms for disk in disks if (ms := grown(earlier, disks, disk)) is not None]
        found[_DISK_BUSY] = _percent(max(busy) if busy else None, 1e3 * seconds)
    for key, metric in _PRESSURES.items():
        if key in sample:
            found[metric] = _percent(grown(before, sample, key), 1e6 * seconds)
    if "periods" in sample:
        periods = grown(before, sample, "periods")
        found[_QUOTA] = _percent(grown(before, sample, "throttled"), periods)
    if "thermal" in sample:
        found[_THERMAL] = grown(before, sample, "thermal")
    return found


def _cpu(before: Sample, sample: Sample, seconds: float) -> Measured:
    pairs = zip(before["ticks"], sample["ticks"], strict=True)
    ticks = [last - first if last > first else 0 for first, last in pairs]
    user, nice, system, _, iowait, irq, softirq, steal = ticks
    total = sum(ticks) if seconds >= _SHORTEST else None
    kernel = system + irq + softirq
    parts = (user + nice + kernel, user + nice, kernel, iowait, steal)
    found = {metric: _percent(part, total) for metric, part in zip(_CPU, parts, strict=True)}
    found[_BUSIEST] = sample.get("busiest") if total else None
    cores, ours = ratio(parts[0], total, sample["cpus"]), grown(before, sample, "our_seconds")
    found[_OTHERS] = None if cores is None or ours is None else max(0.0, cores - ours / seconds)
    found[_RUNNING] = sample.get("running")
    return found


def _percent(part: float | None, whole: float | None) -> float | None:
    return None if part is None or not whole else 100.0 if part > whole else 100 * part / whole

"""Collectors in a package, which use only what docs/collectors.md shows."""

from fleetprof.collectors import (
    Collector,
    Frame,
    Metric,
    Periodic,
    Profile,
    Reading,
    Records,
    Row,
    Unavailable,
)

BUSY = Metric("gpu.busy", "%", "gauge", labels=("device",))
ENERGY = Metric("energy", "J", "delta", labels=("device",))


class Gpu(Collector):
    """Its tool prints a line for each device and interval: time, index, percent, joules."""

    options = Periodic
    metrics = (BUSY, ENERGY)
    host_wide = True
    live_file = "gpu.csv"
    live_records = Records(is_shared=True)
    template = "exec {{ tool }} --last {{ devices[-1] }} --loop {{ interval }}"

    def check(self, use, host):
        tool = host.which(host.tools.get("gpu-smi", "gpu-smi"))
        if not tool:
            raise Unavailable("gpu-smi is not installed. Install the driver.")
        devices = [line.split()[1] for line in host.run(tool, "--list")[1].splitlines()]
        return {"tool": tool, "devices": devices, "interval": use.options.interval}

    def decoder(self, recorded):
        values = {}

        def decode(lines):
            for line in lines:
                try:
                    time, device, busy, joules = line.split(", ")
                    values.update({BUSY.of(device): float(busy), ENERGY.of(device): float(joules)})
                except ValueError:
                    lines.reject()
                    continue
                if device == recorded.settings["devices"][-1]:
                    yield Row(float(time) - recorded.wall, dict(values))
                    values.clear()

        return decode


class Blocked(Collector):
    template = "exec sleep 600"

    def read(self, recorded):
        stacks = [["app", "main", Frame("read_socket", module="libnet.so")]]
        profile = Profile.of(recorded.stacks, stacks, [30.0], kind="waits", unit="seconds")
        return Reading(profiles=[profile])


class Facts(Collector):
    template = "echo {{ facts }} >facts.txt; exec sleep 600"

    def check(self, use, host):
        names = ("hostname", "kernel", "arch", "python", "cpus", "memory_bytes")
        return {"facts": [f"{name}={host.facts[name]}" for name in names]}

    def read(self, recorded):
        return Reading()


class Parsing(Facts):
    def check(self, use, host):
        return {"facts": int(host.run("/bin/echo", "version 7")[1].split()[1])}


class BadCheck(Facts):
    def check(self, use, host):
        raise ValueError("the needle is bent")


class BadDescribe(Facts):
    def describe(self, settings, render):
        raise ValueError("the needle is bent")


class BadSettings(Facts):
    def check(self, use, host):
        return {"facts": {"the needle is bent"}}


class BadDecoder(Collector):
    live_file = "ticks.txt"
    template = "while echo tick; do sleep 0.05; done"

    def decoder(self, recorded):
        return lambda lines: [Row(float(line), {}) for line in lines]

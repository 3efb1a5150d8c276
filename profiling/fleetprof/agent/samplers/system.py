"""The whole host's CPU, memory, disks, network and pressure. What it lacks is left out."""

import os
import resource
import time
from contextlib import suppress

from fleetprof.agent import files
from fleetprof.agent.processes import procfs
from fleetprof.agent.samplers.processes import Processes
from fleetprof.agent.samplers.sampling import Sampler
from fleetprof.protocol import PROCESSES

# Their traffic is counted on the disks beneath them, or is no disk traffic at all.
_NOT_DISKS = ("loop", "ram", "zram", "dm-", "md", "sr", "fd")
_BLOCK, _DISKSTATS = "/sys/block", "/proc/diskstats"
_SECTOR = 512


def _after(text: bytes, key: bytes) -> int | None:
    at = text.find(key)
    return int(text[at + len(key) : at + len(key) + 40].split(None, 1)[0]) if at >= 0 else None


def disks() -> set[bytes]:
    """A hidden one is a path to an NVMe disk, which counts the same traffic."""
    return {
        name.encode()
        for name in files.names_in(_BLOCK)
        if not name.startswith(_NOT_DISKS) and not files.peek_number(f"{_BLOCK}/{name}/hidden")
    }


def storage(names: set[bytes]) -> dict[str, object]:
    rows = [line.split() for line in files.peek(_DISKSTATS).splitlines()]
    rows = [row for row in rows if row[2] in names]
    if not rows:
        return {}
    return {
        "read": _SECTOR * sum(int(row[5]) for row in rows),
        "written": _SECTOR * sum(int(row[9]) for row in rows),
        "disk_ms": {row[2].decode(): int(row[12]) for row in rows},
    }


class System(Sampler):
    is_listed = False

    def open(self) -> None:
        self._disks = disks()
        self._links = [
            name.encode()
            for name in files.names_in("/sys/class/net")
            if os.path.exists(f"/sys/class/net/{name}/device")
        ]
        self._pressures = files.names_in("/proc/pressure")
        self._cgroup = _cpu_stat_path()
        thermal = "/sys/devices/system/cpu/cpu0/thermal_throttle/package_throttle_count"
        self._thermal = thermal if os.path.exists(thermal) else None
        self._per_cpu: dict[bytes, tuple[int, int]] = {}
        self._processes = Processes(self.census, self.is_listed)

    def read(self) -> dict[str, object]:
        if not self._processes.began:
            self._processes.begin()
        elif self.stopper or self.is_on_beat:
            self._processes.look(is_due=bool(self.stopper))
        sample: dict[str, object] = {}
        for part in (self._cpu, self._memory, self._storage, self._network, self._limits):
            # A kernel that words a file differently costs only that file.
            with suppress(ValueError, IndexError):
                part(sample)
        return {name: value for name, value in sample.items() if value is not None}

    def _cpu(self, sample: dict[str, object]) -> None:
        text = files.peek("/proc/stat")
        lines = text[: text.index(b"\nintr")].split(b"\n")
        sample["ticks"] = list(map(int, lines[0].split()[1:9]))
        sample["cpus"] = len(lines) - 1
        sample["running"] = max(0, (_after(text, b"procs_running") or 1) - 1)  # we are one
        sample["switches"] = _after(text, b"\nctxt")
        shares = []
        for line in lines[1:]:
            name, *fields = line.split()
            ticks = list(map(int, fields[:8]))
            total, idle = sum(ticks), ticks[3] + ticks[4] + ticks[7]
            was_total, was_idle = self._per_cpu.get(name, (total, idle))
            self._per_cpu[name] = total, idle
            if total > was_total:
                shares.append(100 - 100 * (idle - was_idle) / (total - was_total))
        sample["busiest"] = round(max(shares), 1) if shares else None
        ours = procfs.look_up_all(self.census.take())
        usage = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        seconds = sum(p.cpu for p in ours) + sum(one.ru_utime + one.ru_stime for one in usage)
        seconds += sum(p.cpu for p in procfs.look_up_all(self.census.observed))
        sample["our_seconds"] = round(seconds, 3)

    def _memory(self, sample: dict[str, object]) -> None:
        text = files.peek("/proc/meminfo")
        sample["total_kb"] = _after(text, b"MemTotal:")
        sample["available_kb"] = _after(text, b"MemAvailable:")
        text = files.peek("/proc/vmstat")
        for name, key in (("swapped_in", b"\npswpin"), ("swapped_out", b"\npswpout")):
            pages = _after(text, key)
            sample[name] = pages and pages * resource.getpagesize()

    def _storage(self, sample: dict[str, object]) -> None:
        sample.update(storage(self._disks))

    def _network(self, sample: dict[str, object]) -> None:
        lines = files.peek("/proc/net/dev").splitlines()[2:]
        rows = [line.replace(b":", b" ").split() for line in lines]
        # Bonds and bridges repeat what their cards carry. A container has no cards.
        rows = [row for row in rows if row[0] in self._links] or [r for r in rows if r[0] != b"lo"]
        if rows:
            sample["received"] = sum(int(row[1]) for row in rows)
            sample["sent"] = sum(int(row[9]) for row in rows)
        names, values = files.peek("/proc/net/snmp").split(b"\nTcp: ")[1:3]
        tcp = dict(zip(names.split(), values.split()))
        sample["segments"] = int(tcp.get(b"OutSegs", b""))
        sample["retransmits"] = int(tcp.get(b"RetransSegs", b""))

    def _limits(self, sample: dict[str, object]) -> None:
        for name in {"cpu", "memory", "io"}.intersection(self._pressures):
            text = files.peek("/proc/pressure/" + name)
            sample["stalled_us_" + name] = _after(text, b"total=")
        if self._cgroup:
            text = files.peek(self._cgroup)
            sample["periods"] = _after(text, b"nr_periods")
            sample["throttled"] = _after(text, b"nr_throttled")
        if self._thermal:
            sample["thermal"] = files.peek_number(self._thermal)

    def close(self) -> dict[str, object]:
        return {"others": self._processes.others()}


class SystemWithProcesses(System):
    """It also writes the table of processes: at the end, and ever more seldom in case of death."""

    is_listed, _told = True, 1.0

    def read(self) -> dict[str, object]:
        sample = super().read()
        age = time.monotonic() - self._processes.began
        if self.stopper or (self.is_on_beat and age >= 2 * self._told):
            self._told = age
            self.append(PROCESSES, self._processes.table())
        return sample


def _cpu_stat_path() -> str | None:
    for line in files.peek_text("/proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if "cpu" in controllers.split(",") or not controllers:
            for folder in (controllers + group, controllers):
                path = f"/sys/fs/cgroup/{folder}/cpu.stat"
                if _after(files.peek(path), b"nr_periods"):
                    return path
    return None

"""Given `FOLDER HOST...`, `main` makes a bed's cgroups, and keeps each host's /proc/stat fresh.

When its input ends, as it does however the bed's maker dies, it thaws and removes the groups.
"""

import os
import select
import signal
import sys
import time
from pathlib import Path

from tests.bed.cgroups import Cgroup

LOGINS, SERVICES = "user.slice", "system.slice"
_PERIOD = 0.05
_TICK_NS = 10**9 // os.sysconf("SC_CLK_TCK")
_USUAL_SHARES = 1024


class Stat:
    """A /proc/stat in which all is idle but what one cgroup does."""

    def __init__(self, group: Cgroup, path: Path) -> None:
        self._usage = os.open(group.file("cpuacct.usage_all"), os.O_RDONLY)
        self._pressure = os.open(group.file("io.pressure"), os.O_RDONLY)
        self._out = os.open(path, os.O_WRONLY | os.O_CREAT, 0o644)
        lines = Path("/proc/stat").read_text().splitlines()
        self._cpus = [int(line.split()[0][3:]) for line in lines[1:] if line.startswith("cpu")]
        self._boot = next(line for line in lines if line.startswith("btime"))
        self._times = dict.fromkeys(self._cpus, (0, 0, 0, 0))  # user, system, idle, iowait
        self._then, self._stalled = time.monotonic_ns(), 0

    def refresh(self) -> None:
        now = time.monotonic_ns()
        usage = os.pread(self._usage, 1 << 16, 0).splitlines()[1:]
        stalled = 1000 * int(os.pread(self._pressure, 256, 0).split()[4].partition(b"=")[2])
        busy = 0
        for cpu in self._cpus:
            _, user, system = map(int, usage[cpu].split())
            was_user, was_system, idle, iowait = self._times[cpu]
            used = user + system - was_user - was_system
            spare = max(0, now - self._then - used)
            waited = min(spare, (stalled - self._stalled) // len(self._cpus))
            self._times[cpu] = user, system, idle + spare - waited, iowait + waited
            busy += used
        rows = {"cpu ": map(sum, zip(*self._times.values(), strict=True))}
        rows |= {f"cpu{cpu}": times for cpu, times in self._times.items()}
        lines = [
            "{} {} 0 {} {} {} 0 0 0 0 0".format(name, *(ns // _TICK_NS for ns in times))
            for name, times in rows.items()
        ]
        running = 1 + round(busy / (now - self._then))  # the reader is one
        lines += ["intr 0", "ctxt 0", self._boot, f"procs_running {running:<4}", "procs_blocked 0"]
        # In place, since it is bind-mounted. It never gets shorter.
        os.pwrite(self._out, "\n".join([*lines, ""]).encode(), 0)
        self._then, self._stalled = now, stalled


def group_of(folder: Path) -> Cgroup:
    return Cgroup.own() / folder.name


def main() -> None:
    folder, hosts = Path(sys.argv[1]), sys.argv[2:]
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    top = group_of(folder)
    try:
        # Against the rest of the machine, the bed weighs as much as three busy processes.
        top.make().file("cpu.shares").write_text(str(3 * _USUAL_SHARES))
        stats = [Stat((top / host).make(), folder / host / "stat") for host in hosts]
        for host, stat in zip(hosts, stats, strict=True):
            (top / host / LOGINS).make()
            (top / host / SERVICES).make()
            stat.refresh()
        print("ready", flush=True)
        while not select.select([0], [], [], _PERIOD)[0]:
            for stat in stats:
                stat.refresh()
    finally:
        top.remove()

"""Simulated RAPL packages and resctrl counters, in a tree that a host takes as its `sysfs`."""

import contextlib
import threading
import time

SYSFS = "/var/tmp/sys"
SAVED = 450  # watts: the limit that a package has before and after a run
DRAM = 10


def put(path, text):
    """In one step, as the kernel's files change."""
    path.with_name(".new").write_text(f"{text}\n")
    path.with_name(".new").replace(path)


class Package:
    """It draws what is demanded of it or its limit, whichever is less. Its maximum is 100 W."""

    def __init__(self, bed, host, demand):
        self.demand, self._root = demand, bed.path(host, SYSFS)
        self.zone = self._root / "class/powercap/intel-rapl:0"
        self._joules = {self.zone: 0.0, self.zone / "intel-rapl:0:0": 0.0}
        for zone, name in zip(self._joules, ("package-0", "dram"), strict=True):
            zone.mkdir(parents=True)
            put(zone / "name", name)
            put(zone / "max_energy_range_uj", 2 * 10**9)
        (self._root / "proc").mkdir()
        put(self.zone / "constraint_0_max_power_uw", 100 * 10**6)
        put(self.zone / "constraint_0_power_limit_uw", SAVED * 10**6)
        self._limit, self._time = SAVED, time.monotonic()
        self.step()

    @property
    def limit(self):
        # A plain file is empty for a moment while it is written.
        with contextlib.suppress(ValueError):
            self._limit = int((self.zone / "constraint_0_power_limit_uw").read_text()) / 1e6
        return self._limit

    def step(self):
        before, self._time = self._time, time.monotonic()
        for zone, watts in zip(self._joules, (min(self.demand, self.limit), DRAM), strict=True):
            self._joules[zone] += watts * (self._time - before)
            put(zone / "energy_uj", int(self._joules[zone] * 1e6) % (2 * 10**9))
        # For PCP: two counters of /proc/stat, in the perfevent agent's unit.
        package, dram = (int(joules * 2**32) for joules in self._joules.values())
        put(self._root / "proc/stat", f"cpu  0 0 0 0\nintr {package}\nctxt {dram}")


class Cache:
    """Fills each new monitoring group: two domains, which hold 1 and 2 MB and move 1 MB/s each."""

    def __init__(self, bed, host):
        self.groups = bed.path(host, SYSFS) / "fs/resctrl/mon_groups"
        self.groups.mkdir(parents=True)

    def step(self):
        moved = int(time.monotonic() * 1e6)
        for group in self.groups.iterdir():
            for number in (1, 2):
                domain = group / f"mon_data/mon_L3_0{number}"
                domain.mkdir(parents=True, exist_ok=True)
                put(domain / "llc_occupancy", number * 10**6)
                put(domain / "mbm_total_bytes", moved)
                put(domain / "mbm_local_bytes", "Unavailable")


@contextlib.contextmanager
def running(*parts):
    stop = threading.Event()

    def turn():
        while not stop.wait(0.01):
            for part in parts:
                part.step()

    thread = threading.Thread(target=turn)
    thread.start()
    try:
        yield parts
    finally:
        stop.set()
        thread.join()

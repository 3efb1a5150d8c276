"""RAPL zones under /sys/class/powercap, and a cap on their packages."""

import errno
import os
from contextlib import suppress

from fleetprof.agent import files, loop
from fleetprof.agent.errors import Refusal, explain
from fleetprof.agent.journal import Journal
from fleetprof.agent.settings import held

LIMIT = "/constraint_0_power_limit_uw"
_SWITCH = "/enabled"  # 0 if the limit has no effect, and also if the BIOS has locked it


def zones(sysfs: str) -> dict[str, str]:
    """The folder of each zone, by a name like `package-0`, `package-0.dram` or `psys`."""
    root = sysfs + "/class/powercap"
    found: dict[str, str] = {}
    # intel-rapl-mmio repeats a package. Some trees have the zones only below their type.
    for folder in (root, root + "/intel-rapl"):
        for entry in files.names_in(folder):
            if entry.startswith("intel-rapl:") and entry.count(":") == 1:
                path = f"{folder}/{entry}"
                name = files.peek_text(path + "/name") or entry
                found.setdefault(name, path)
                for parent in (path, folder):
                    for sub in files.names_in(parent):
                        if sub.startswith(entry + ":"):
                            inner = files.peek_text(f"{parent}/{sub}/name") or sub
                            found.setdefault(f"{name}.{inner}", f"{parent}/{sub}")
    return found


def packages(sysfs: str) -> list[str]:
    found = zones(sysfs).items()
    return [path for name, path in found if name.startswith("package") and "." not in name]


def may_cap(sysfs: str) -> bool:
    limited = [path for path in packages(sysfs) if os.path.exists(path + LIMIT)]
    return bool(limited) and all(map(_may_limit, limited))


def _may_limit(package: str) -> bool:
    if files.peek_number(package + _SWITCH) != 0:
        return os.access(package + LIMIT, os.W_OK)
    try:
        # Only a write tells a lock from a limit that is switched off. This one changes nothing.
        with open(package + LIMIT, "r+b", buffering=0) as file:
            limit = file.read()
            file.seek(0)
            file.write(limit)
    except OSError:
        return False
    return os.access(package + _SWITCH, os.W_OK)


def _verify(path: str, wanted: int) -> None:
    # The hardware rounds a limit to its own unit, at most a watt.
    found = files.peek_number(path)
    if found is None or abs(found - wanted) > 1e6:
        raise Refusal(f"the limit stayed at {files.peek_text(path)} uW; the BIOS may lock it")


class Cap:
    """It is a lease: unless renewed, the host lifts it by itself."""

    def __init__(self, holder: str, sysfs: str, journal: Journal) -> None:
        self._holder, self._sysfs, self._journal = holder, sysfs, journal
        self._saved: dict[str, int] = {}
        self._switched: set[str] = set()
        self._percent = 100.0
        self._expires = loop.FOREVER

    def renew(self, seconds: float) -> None:
        self._expires = loop.now() + seconds

    def end(self) -> None:
        """The run is ending, and nobody will renew the lease."""
        self._expires = loop.FOREVER
        with suppress(OSError, Refusal):  # tried again, and reported, as the run finishes
            self._release()

    def set(self, percent: float, action: int | None) -> None:
        error, before = None, self._percent
        try:
            self._apply(percent)
        except (OSError, Refusal) as failure:
            # ENODATA is how a limit that the BIOS has locked refuses.
            is_locked = getattr(failure, "errno", None) == errno.ENODATA
            error = "the limit is locked by the BIOS" if is_locked else explain(failure)
            with suppress(OSError, Refusal):
                self._apply(before)  # no package stays capped alone
        self._journal.add({"e": "cap", "action": action, "percent": percent, "error": error})

    def _apply(self, percent: float) -> None:
        if percent >= 100:
            self._release()
        else:
            self._limit(percent)
        self._percent = percent

    def _limit(self, percent: float) -> None:
        if not packages(self._sysfs):
            raise Refusal("there is no RAPL package to cap")
        for package in packages(self._sysfs):
            path = package + LIMIT
            saved = self._saved.get(path) or files.peek_number(path)
            if not saved:
                raise Refusal(f"{path} cannot be read")
            self._saved[path] = saved
            full = files.peek_number(package + "/constraint_0_max_power_uw") or saved
            wanted = min(saved, int(full * percent / 100))
            held.hold(self._holder, path, str(wanted))
            _verify(path, wanted)
            self._switch_on(package + _SWITCH)

    def _switch_on(self, path: str) -> None:
        if files.peek_number(path) == 0:
            self._switched.add(path)
            held.hold(self._holder, path, "1")
            if files.peek_number(path) != 1:
                raise Refusal("the limit cannot be switched on; the BIOS may lock it")

    def _release(self) -> None:
        for path in list(self._switched):
            self._let_go(path)
            self._switched.remove(path)
        for path in list(self._saved):
            self._let_go(path)
            _verify(path, self._saved[path])
            del self._saved[path]

    def _let_go(self, path: str) -> None:
        failures = held.release(self._holder, path)[1]
        if failures:
            raise Refusal(failures[0])

    def lift_on_expiry(self) -> loop.Steps[None]:
        while True:
            yield from loop.until(lambda: self._percent < 100)
            yield from loop.sleep(min(1, self._expires - loop.now()))
            if self._percent < 100 and loop.now() >= self._expires:
                self.set(100, None)
                yield from loop.sleep(1)

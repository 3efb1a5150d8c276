"""A cap on this host's packages. It is a lease: unless renewed, the host lifts it by itself."""

import errno
from contextlib import suppress

from fleetprof.agent import files, loop
from fleetprof.agent.errors import Refusal, explain
from fleetprof.agent.journal import Journal
from fleetprof.agent.settings import held, powercap


def _verify(path: str, wanted: int) -> None:
    # The hardware rounds a limit to its own unit, at most a watt.
    found = files.peek_number(path)
    if found is None or abs(found - wanted) > 1e6:
        raise Refusal(f"the limit stayed at {files.peek_text(path)} uW; the BIOS may lock it")


class Cap:
    def __init__(self, holder: str, sysfs: str, journal: Journal) -> None:
        self._holder, self._sysfs, self._journal = holder, sysfs, journal
        self._saved: dict[str, int] = {}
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
        packages = powercap.packages(self._sysfs)
        if not packages:
            raise Refusal("there is no RAPL package to cap")
        for package in packages:
            path = package + powercap.LIMIT
            saved = self._saved.get(path) or files.peek_number(path)
            if not saved:
                raise Refusal(f"{path} cannot be read")
            self._saved[path] = saved
            full = files.peek_number(package + "/constraint_0_max_power_uw") or saved
            wanted = min(saved, int(full * percent / 100))
            held.hold(self._holder, path, str(wanted))
            _verify(path, wanted)

    def _release(self) -> None:
        for path in list(self._saved):
            failures = held.release(self._holder, path)[1]
            if failures:
                raise Refusal(failures[0])
            _verify(path, self._saved[path])
            del self._saved[path]

    def lift_on_expiry(self) -> loop.Steps[None]:
        while True:
            yield from loop.until(lambda: self._percent < 100)
            yield from loop.sleep(min(1, self._expires - loop.now()))
            if self._percent < 100 and loop.now() >= self._expires:
                self.set(100, None)
                yield from loop.sleep(1)

"""`collect`: finishing a run whose controller has gone. It never launches anything."""

import contextlib
import itertools
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from fleetprof.errors import UsageError
from fleetprof.protocol.causes import Reason
from fleetprof.protocol.events import Event, Prepared
from fleetprof.protocol.requests import Allowance
from fleetprof.run.cleanup.finishing import bring_home, finish_all
from fleetprof.run.cleanup.removal import remove_copy
from fleetprof.run.links.fleet import Fleet, Listener
from fleetprof.run.links.link import GONE, HostLink, LinkEvent, addresses_in
from fleetprof.run.links.session import Refused
from fleetprof.run.progress import View
from fleetprof.run.record import RunLog
from fleetprof.run.schedule.context import OVER, Verdict
from fleetprof.store.control_socket import ask_controller, remove_socket
from fleetprof.store.entries import Collected, Outcome
from fleetprof.store.log import Log, RunLock, hosts_with
from fleetprof.store.manifest import Manifest, read_manifest

_HUNG_SECONDS = 15.0


def await_controller(folder: Path, view: View) -> None:
    """Take the run's lock for good, once its own controller, if it has one, is through."""
    try:
        lock = RunLock(folder)
        for tries in itertools.count():
            if lock.acquire():
                break
            if tries == 3:
                view.say(f"waiting for run {folder.name} to end")
            if tries % 20 == 0:
                with contextlib.suppress(UsageError):  # it is starting, or past taking requests
                    ask_controller(folder, {"verb": "conclude", "stop_apps": False})
            time.sleep(0.05)
    except OSError as error:
        raise UsageError(f"{folder} cannot be written: {error.strerror}.") from None


class Resumed(NamedTuple):
    interrupted: bool = False
    is_troubled: bool = False  # some host did not do what was asked of it this time


def resume(
    folder: Path, view: View, wait: float | None, password: str | None, max_bytes: int | None = None
) -> Resumed:
    """The caller holds the run's lock."""
    if not (manifest := read_manifest(folder)):
        return Resumed()
    removed, has_outcome = hosts_with(folder, "removed"), bool(Log(folder).all(Outcome))
    collected, synced = hosts_with(folder, "collected"), hosts_with(folder, "clock")
    borrowed = hosts_with(folder, "borrowed")
    addresses = {h: one for h, one in addresses_in(manifest, password).items() if h not in removed}
    if not addresses and _is_closed(folder, manifest):
        return Resumed()
    remove_socket(folder)
    allowance: Allowance | None = None
    if max_bytes:
        allowance = {"total": max_bytes, "asked": max_bytes, "unasked": max_bytes}

    def work(link: HostLink) -> None:
        link.patience = manifest["reconnect"]
        link.hung_seconds = _HUNG_SECONDS
        link.keep_journal(folder, manifest)
        link.connect()
        found = link.reopen()
        if not found or not found["has_journal"]:
            if link.name not in collected:
                if link.seen:
                    link.seen = 0  # nothing can be running there, so nothing is unverified
                    link.post({"e": "gone", "host": link.name})
                    raise Refused(GONE)
                link.post({"e": "collected", "host": link.name, "files": 0, "size": 0})
            link.post(remove_copy(link, is_brief=True))
            return
        if found["same_boot"] or link.name not in synced:
            link.synchronise(fleet.clock_sync)
        link.follow("controller", wait)
        bring_home(link, fleet, log, allowance, borrowed)

    with Fleet(addresses, view) as fleet, fleet.catching_signals():
        log, watch = RunLog(fleet, folder, manifest), _Watch(manifest["until"] == "first-exit")
        fleet.listeners.append(watch)
        log.add({"e": "phase", "phase": "wait"})
        fleet.start(work)
        fleet.wait(lambda: fleet.interrupts or watch.verdict or all(map(watch.is_idle, fleet.busy)))
        log.add({"e": "phase", "phase": "finish"})
        reason: Reason = {"cause": "interrupted" if fleet.interrupts else "no-controller"}
        finish_all(fleet, log, watch.verdict or Verdict("killed", reason), wait)
    log.close({"e": "outcome", "interrupted": bool(fleet.interrupts) and not has_outcome})
    return Resumed(bool(fleet.interrupts), bool(fleet.troubles))


def _is_closed(folder: Path, manifest: Manifest) -> bool:
    """Whether the last command to fetch anything lived to put its checksums in the manifest."""
    log = Log(folder)
    closed = max((one["t"] for one in log.all(Outcome)), default=None)
    return closed is not None and all(
        one["t"] <= closed and "checksums" in planned
        for host, planned in manifest["hosts"].items()
        for one in log.all(Collected, host)
    )


class _Watch(Listener):
    """Which hosts still run something that will end by itself."""

    def __init__(self, ends_at_first_exit: bool) -> None:
        self._ends_at_first_exit = ends_at_first_exit
        self.verdict: Verdict | None = None  # set once a live controller would end the run
        self._prepared: dict[tuple[str, str], Prepared] = {}
        self._running = defaultdict[str, set[str]](set)
        self._caught_up: set[str] = set()

    def on_link(self, event: LinkEvent) -> None:
        if event["e"] == "caught_up":
            self._caught_up.add(event["host"])

    def on_event(self, host: str, event: Event) -> None:
        if event["e"] == "finished":
            self._caught_up.add(host)
        elif event["e"] == "unit":
            self._prepared[host, event["unit"]] = event
            # A task starts with no further word from the controller.
            if event["about"]["task"] is not None and not event["about"]["role"]:
                self._running[host].add(event["unit"])
        elif event["e"] == "done":
            self._prepared.pop((host, event["unit"]), None)
            self._running[host].discard(event["unit"])
        elif event["e"] == "started" and (known := self._prepared.get((host, event["unit"]))):
            if not known["background"]:
                self._running[host].add(event["unit"])
        elif event["e"] == "exited" and not self.verdict and "/task-" not in event["unit"]:
            if event["status"] in ("failed", "timeout"):
                reason: Reason = {"cause": "unit-failed", "name": event["unit"], "host": host}
                self.verdict = Verdict("killed", reason)
            elif self._ends_at_first_exit and "/" not in event["unit"]:
                self.verdict = OVER

    def is_idle(self, host: str) -> bool:
        return host in self._caught_up and not self._running[host]

"""`collect`: finishing a run whose controller has gone. It never launches anything."""

import contextlib
import itertools
import time
from collections import defaultdict
from pathlib import Path

from fleetprof.errors import UsageError
from fleetprof.protocol.causes import Reason
from fleetprof.protocol.events import Event, Prepared
from fleetprof.run.cleanup.finishing import bring_home, finish_all
from fleetprof.run.links.fleet import Fleet, Listener
from fleetprof.run.links.link import HostLink, LinkEvent, addresses_in
from fleetprof.run.links.session import Refused
from fleetprof.run.progress import View
from fleetprof.run.record import RunLog
from fleetprof.run.schedule.context import OVER, Verdict
from fleetprof.store.control_socket import ask_controller, remove_socket
from fleetprof.store.entries import Outcome
from fleetprof.store.log import Log, RunLock, hosts_with
from fleetprof.store.manifest import read_manifest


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


def resume(folder: Path, view: View, wait: float | None, password: str | None) -> bool:
    """Whether we were interrupted. The caller holds the run's lock."""
    if not (manifest := read_manifest(folder)):
        return False
    removed, has_outcome = hosts_with(folder, "removed"), bool(Log(folder).all(Outcome))
    addresses = {h: one for h, one in addresses_in(manifest, password).items() if h not in removed}
    if has_outcome and not addresses:
        return False
    remove_socket(folder)
    collected, synced = hosts_with(folder, "collected"), hosts_with(folder, "clock")

    def work(link: HostLink) -> None:
        link.patience = manifest["reconnect"]
        link.keep_journal(folder, manifest)
        link.connect()
        if not (found := link.reopen()):
            if link.name not in collected:
                if link.seen:
                    link.seen = 0  # nothing can be running there, so nothing is unverified
                    raise Refused("the run's folder is gone from this host.")
                link.post({"e": "collected", "host": link.name, "files": 0, "size": 0})
            link.post({"e": "removed", "host": link.name})
            return
        if found["same_boot"] or link.name not in synced:
            link.synchronise(fleet.clock_sync)
        link.follow("controller", wait)
        bring_home(link, fleet, log)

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
    return bool(fleet.interrupts)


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

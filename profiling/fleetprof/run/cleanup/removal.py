"""Removing a host's copy of a run, and recording whether it has really gone."""

import contextlib
import shlex
from collections.abc import Callable
from pathlib import Path

from fleetprof.protocol import wire
from fleetprof.protocol.requests import Removal
from fleetprof.run.links.clock import now
from fleetprof.run.links.fleet import Fleet
from fleetprof.run.links.link import HostLink, addresses_in
from fleetprof.run.links.session import Refused
from fleetprof.run.progress import View
from fleetprof.run.record import RunLog
from fleetprof.store.entries import HostChange
from fleetprof.store.homecoming import last_removal
from fleetprof.store.log import Appender, Log, RunLock, hosts_with, log_path
from fleetprof.store.manifest import MANIFEST, read_manifest

_BRIEF_SECONDS = 2.0
# So many files earn another such wait. Giving up means publishing twice, which they slow too.
_FILES_A_WAIT = 2000


def remove_copy(link: HostLink, is_brief: bool, files: int = 0) -> HostChange:
    """If it `is_brief`, a removal that is slow for so many `files` is left for `finish_removal`."""
    outcomes: list[Removal] = []

    def ask() -> None:
        outcomes.append(link.session.ask({"op": "remove", "seconds": _BRIEF_SECONDS}, Removal))

    def remove() -> Removal:
        link.persist(ask, link.reopen)
        while outcomes[-1] == "going" and not (is_brief and len(outcomes) > files // _FILES_A_WAIT):
            link.persist(ask, link.reopen)
        return outcomes[-1]

    try:
        # The app went through sudo by itself.
        if (outcome := remove()) == "needs-root" and link.become_root():
            outcome = remove()
        if outcome != "needs-root":
            return {"e": "removed" if outcome == "done" else "removing", "host": link.name}
        why = (
            "it holds another user's files. Run `clean --ask-sudo`, or on the host: "
            f"`sudo rm -rf {shlex.quote(link.folder)}`"
        )
    except Refused as error:
        why = f"{error} Mend that in {link.folder}, then run `clean`."
    return {"e": "unremoved", "host": link.name, "text": f"its folder cannot be removed: {why}"}


def finish_removal(folder: Path, password: str | None, publish: Callable[[Path], object]) -> None:
    """Where removal was slow, `publish` the run first. The caller holds the run's lock."""
    slow, manifest = hosts_with(folder, "removing"), read_manifest(folder)
    if not (slow and manifest):
        return
    entries = Log(folder)
    slow = {
        host for host in slow if (one := last_removal(entries, host)) and one["e"] == "removing"
    }
    addresses = {h: one for h, one in addresses_in(manifest, password).items() if h in slow}
    if not addresses:
        return
    publish(folder)

    def work(link: HostLink) -> None:
        link.patience = manifest["reconnect"]
        link.turn_to(manifest["hosts"][link.name]["folder"])
        link.connect()
        link.reopen()
        link.post(remove_copy(link, is_brief=False))

    with Fleet(addresses, View()) as fleet, fleet.catching_signals():
        log = RunLog(fleet, folder, manifest)
        fleet.start(work)
        fleet.wait(lambda: fleet.interrupts or not fleet.busy)
    log.close({"e": "outcome", "interrupted": False})


def note_removed(folder: Path, host: str) -> None:
    """For `clean`: the run's record, if there is one, must not go on saying that data waits."""
    if not (folder / MANIFEST).exists():
        return
    with contextlib.suppress(OSError):
        lock, log = RunLock(folder), Appender(log_path(folder))
        if lock.acquire():
            is_home = host in hosts_with(folder, "collected")
            log.add(wire.encode({"t": now(), "e": "removed" if is_home else "gone", "host": host}))
            log.flush()
        lock.release()

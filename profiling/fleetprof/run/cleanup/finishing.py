"""The last two phases, which `run` and `collect` share."""

import os
import threading
from collections.abc import Container

from fleetprof.errors import unstorable
from fleetprof.protocol.requests import Allowance
from fleetprof.run.cleanup.removal import remove_copy
from fleetprof.run.links.download import collect, usual_allowance
from fleetprof.run.links.fleet import Fleet
from fleetprof.run.links.link import HostLink
from fleetprof.run.links.session import Refused
from fleetprof.run.record import RunLog
from fleetprof.run.schedule.context import Verdict
from fleetprof.store.homecoming import holds_more
from fleetprof.store.log import log_path

_HURRY_SECONDS = 3.0


def finish_all(fleet: Fleet, log: RunLog, verdict: Verdict, wait: float | None) -> None:
    """End the run on every host, and wait for their results; a second interrupt kills at once."""

    def are_finished() -> bool:
        return all(fleet.links[host].finished for host in fleet.busy)

    for link in fleet.links.values():
        link.command(verdict.finishing(wait))
    fleet.wait(lambda: are_finished() or fleet.interrupts > 1)
    if fleet.interrupts < 2:
        log.add({"e": "phase", "phase": "collect"})
        fleet.wait(lambda: not fleet.busy or fleet.interrupts > 1)
    if fleet.busy:
        for link in fleet.links.values():
            link.command(verdict.finishing(None, hurry=True))
        fleet.wait(are_finished, _HURRY_SECONDS)
        log.warn("the run was killed at once. `collect` fetches what was recorded.")


def bring_home(
    link: HostLink,
    fleet: Fleet,
    log: RunLog,
    allowance: Allowance | None = None,
    borrowed: Container[str] = (),
) -> None:
    """Fetch, verify, and only then remove the run from the host. For the host's own thread."""
    link.post({"e": "followed", "host": link.name})
    if not link.is_clean and fleet.interrupts > 1:
        return  # killed at once, with stacks yet to be folded
    collected = collect(link, log.folder, allowance or usual_allowance(log.manifest["max_bytes"]))
    noted = threading.Event()
    fleet.call(noted.set)
    link.await_signal(noted)
    try:
        if log.file.error:
            raise log.file.error
        with log_path(log.folder).open("rb") as file:
            os.fsync(file.fileno())
    except OSError as error:
        raise Refused(f"the run's log cannot be written: {unstorable(error)}") from None
    if link.is_clean and not (holds_more(collected) or link.name in borrowed):
        link.post(remove_copy(link, is_brief=True, files=collected["files"]))

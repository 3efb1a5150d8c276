"""`collect`: finishing a run whose controller has gone. It never launches anything."""

import contextlib
import itertools
import time
from pathlib import Path

from fleetprof.errors import UsageError
from fleetprof.run.finishing import finish_all
from fleetprof.run.fleet import Fleet, View
from fleetprof.run.lane import Lane
from fleetprof.run.links.session import Message, Refused
from fleetprof.run.record import Recorder, doors_of
from fleetprof.store.control_socket import ask_controller, remove_socket
from fleetprof.store.log import Appender, RunLock, hosts_with, journal_path, log_path, read_entries
from fleetprof.store.manifest import read_manifest


def await_controller(folder: Path, view: View) -> RunLock:
    """The run's lock, once its own controller, if it has one, is through."""
    lock = RunLock(folder)
    try:
        for tries in itertools.count():
            if lock.acquire():
                break
            if tries == 3:
                view.say(f"waiting for run {folder.name} to end")
            if tries % 20 == 0:
                with contextlib.suppress(UsageError):  # it is starting, or past taking requests
                    ask_controller(folder, "conclude")
            time.sleep(0.05)
    except OSError as error:
        raise UsageError(f"{folder} cannot be written: {error.strerror}.") from None
    return lock


def resume(folder: Path, view: View, wait: float | None, password: str | None) -> bool:
    """Whether we were interrupted. The caller holds the run's lock."""
    manifest, removed = read_manifest(folder), hosts_with(folder, "removed")
    doors = {
        name: door for name, door in doors_of(manifest, password).items() if name not in removed
    }
    has_outcome = any(entry["e"] == "outcome" for entry in read_entries(log_path(folder)))
    if not doors and (has_outcome or "imported" in manifest):
        return False
    remove_socket(folder)
    collected, synced = hosts_with(folder, "collected"), hosts_with(folder, "clock")
    with Fleet(doors, view) as fleet, fleet.catching_signals():
        recorder, watch = (
            Recorder(fleet, folder, manifest),
            _Watch(manifest["until"] == "first-exit"),
        )
        fleet.listeners.append(watch.on_news)

        def work(lane: Lane) -> None:
            lane.folder, lane.patience = (
                manifest["hosts"][lane.name]["folder"],
                manifest["reconnect"],
            )
            lane.journal_room = manifest["max_bytes"] + 2**26
            for event in read_entries(journal_path(folder, lane.name)):
                lane.note(event)
            lane.journal = Appender(journal_path(folder, lane.name))
            lane.connect()
            if not (found := lane.reopen()):
                if lane.seen and lane.name not in collected:
                    lane.has_finished = True  # nothing can be running there
                    raise Refused("the run's folder is gone from this host.")
                if lane.name not in collected:  # the run never got that far
                    lane.tell("collected", files=0, bytes=0)
                lane.tell("removed")
                return
            if found["same_boot"] or lane.name not in synced:
                lane.synchronise(fleet.turns)
            lane.follow("controller", wait)
            recorder.bring_home(lane)

        recorder.phase("wait")
        fleet.start(work)
        fleet.wait(lambda: fleet.interrupts or watch.verdict or all(map(watch.is_idle, fleet.busy)))
        recorder.phase("finish")
        reason = "the run was interrupted" if fleet.interrupts else "its controller was gone"
        finish_all(fleet, recorder, watch.verdict or ("killed", reason), wait)
    recorder.close(interrupted=bool(fleet.interrupts) and not has_outcome)
    return bool(fleet.interrupts)


class _Watch:
    """Which hosts still run something that will end by itself."""

    def __init__(self, ends_at_first_exit: bool) -> None:
        self._ends_at_first_exit = ends_at_first_exit
        self.verdict: tuple[str, str] | None = None  # with which the controller would have stopped
        self._finite: set[tuple[str, str]] = set()
        self._running: dict[str, set[str]] = {}
        self._caught_up: set[str] = set()

    def on_news(self, lane: Lane, message: Message) -> None:
        host, kind, unit = lane.name, message.get("e"), message.get("unit", "")
        running = self._running.setdefault(host, set())
        if message["news"] == "caught_up" or kind == "finished":
            self._caught_up.add(host)
        elif kind == "unit" and not message["background"]:
            self._finite.add((host, unit))
            running.update([unit] if "task" in message and "role" not in message else [])
        elif kind == "started" and (host, unit) in self._finite:
            running.add(unit)
        elif (
            kind == "exited" and message["status"] in ("failed", "timeout") and "/task-" not in unit
        ):
            self.verdict = self.verdict or ("killed", f"{unit} failed on {host}")
        elif kind == "exited" and self._ends_at_first_exit and "/" not in unit:
            self.verdict = self.verdict or ("ok", "the run is over")
        elif kind == "done":
            self._finite.discard((host, unit))
            running.discard(unit)

    def is_idle(self, host: str) -> bool:
        return host in self._caught_up and not self._running[host]

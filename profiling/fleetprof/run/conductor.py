"""A whole run: check, stage, measure, finish, collect."""

import secrets
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleetprof.errors import CheckError, UsageError
from fleetprof.live.handlers import Handler
from fleetprof.plan.preview import preview
from fleetprof.plan.request import Request, Round
from fleetprof.plan.units import Planner
from fleetprof.run.apps import Stage, Units
from fleetprof.run.checks import Checked, check_host, cpu_list
from fleetprof.run.control import Control
from fleetprof.run.dvm import Dvms
from fleetprof.run.finishing import finish_all
from fleetprof.run.fleet import Fleet, View
from fleetprof.run.lane import Door, Lane
from fleetprof.run.links.session import Message
from fleetprof.run.record import Recorder, describe
from fleetprof.run.rounds import RoundRun
from fleetprof.run.streaming import Streaming, check_sinks
from fleetprof.run.transfers import ship
from fleetprof.store.log import Appender, RunLock, journal_path
from fleetprof.store.manifest import write_manifest
from fleetprof.store.runs import new_run
from fleetprof.text import by_outcome

_ACTIVITIES = {"unit": "preparing", "started": "running", "ending": "finishing"}


@dataclass(frozen=True)
class Ended:
    folder: Path
    interrupted: bool
    refusals: list[str]  # why no app was started


def fleet_for(request: Request, view: View) -> Fleet:
    hosts = request.cluster.hosts
    return Fleet(
        {h.name: Door(h.route, h.tools.get("python"), request.password) for h in hosts}, view
    )


class Conductor:
    def __init__(
        self,
        request: Request,
        out: Path,
        view: View,
        role: str = "controller",
        handlers: Sequence[Handler] = (),
    ) -> None:
        preview(request)  # every template's mistakes, before any host is touched
        self._request, self._cluster, self._out = request, request.cluster, out
        self._role, self._handlers = role, handlers
        self._planner = Planner(request, "check")
        self.fleet = fleet_for(request, view)
        self.control = Control(self.fleet)
        self.lock: RunLock | None = None
        self._checked: dict[str, Checked] = {}
        self._synced: set[str] = set()
        self._awaited: set[str] = set()
        self._go_sync, self._go_stage = threading.Event(), threading.Event()
        self._refusals: list[tuple[str, str]] = []
        self._round: RoundRun | None = None
        self._has_measured = False

    def run(self, on_measuring: Callable[[Path], None] = lambda folder: None) -> Ended:
        """The run's lock stays held, for whoever goes on to publish it."""
        with self.fleet, self.fleet.catching_signals():
            try:
                self._check()
                self._begin()
                with self.control.serving(self._stage), self._streaming:
                    outcome = self._play(on_measuring)
                    self._finish(outcome)
            finally:
                self.fleet.abandon()  # first, so that no lane takes its release for a go-ahead
                self._go_sync.set()
                self._go_stage.set()
        recorder = self._stage.recorder
        recorder.close(
            interrupted=bool(self.fleet.interrupts),
            complete=outcome[0] == "ok",
            failed=bool(self._refusals) and not self._any_released,
        )
        refusals = [] if self._any_released else by_outcome(self._refusals)
        return Ended(recorder.folder, bool(self.fleet.interrupts), refusals)

    def _work(self, lane: Lane) -> None:
        host = next(host for host in self._cluster.hosts if host.name == lane.name)
        lane.patience, lane.journal_room = self._cluster.reconnect, self._cluster.max_bytes + 2**26
        lane.connect()
        checked = check_host(lane.session, self._planner, host, self._needs_thorough_checks())
        lane.tell("checked", checked=checked)
        lane.await_signal(self._go_sync)

        def resume() -> None:
            check_host(lane.session, self._planner, host, False)  # for its sudo and its PATH

        lane.persist(lambda: lane.synchronise(self.fleet.turns), resume)
        lane.await_signal(self._go_stage)
        about: Message = {
            "run": self._planner.run,
            "host": lane.name,
            "token": secrets.token_hex(12),
        }
        about |= {
            "hostname": checked.host_plan.facts["hostname"],
            "tag": 1 << 39 | secrets.randbits(39),
        }

        def stage() -> None:
            lane.session.ask("create", workdir=checked.host_plan.workdir, about=about)
            ship(lane, self._request)
            lane.session.ask("start", plan=self._host_plan(checked))

        lane.persist(stage, resume)
        lane.follow(self._role, self._request.wait)
        lane.tell("finished")
        self._stage.recorder.bring_home(lane)

    def _needs_thorough_checks(self) -> bool:
        apps = self._cluster.apps.values()
        return any(app.after or app.mpi or app.pool or app.setup for app in apps)

    def _host_plan(self, checked: Checked) -> dict[str, Any]:
        host = checked.host_plan.host
        return {
            "timeout": self._request.timeout,
            "wait": self._request.wait,
            "max_bytes": self._cluster.max_bytes,
            "sysfs": host.sysfs,
            "collector_cpus": cpu_list(host.collector_cpus),
            "tune": self._cluster.tune.model_dump(exclude_defaults=True, exclude={"drop_caches"}),
            "live": self._streaming.pace,
        }

    def _check(self) -> None:
        fleet = self.fleet
        fleet.progress.phase = "check"
        fleet.listeners.append(self._on_preparation)
        fleet.start(self._work)
        problems = check_sinks(self._cluster)
        fleet.wait(lambda: fleet.interrupts or fleet.busy <= self._checked.keys())
        if fleet.interrupts:
            raise KeyboardInterrupt
        failures = [(h, text) for h, one in self._checked.items() for text in one.texts("failed")]
        if not self._cluster.skip_unreachable or not self._checked:
            failures += [(host, trouble["text"]) for host, trouble in fleet.troubles.items()]
        if failures or problems:
            order = {name: index for index, name in enumerate(fleet.lanes)}
            raise CheckError(*by_outcome(sorted(failures, key=lambda f: order[f[0]])), *problems)

    def _on_preparation(self, lane: Lane, message: Message) -> None:
        if message["news"] == "checked":
            self._checked[lane.name] = message["checked"]
            self.fleet.progress.hosts[lane.name] = "checked"
        elif message["news"] == "clock":
            self._synced.add(lane.name)
            self._checked[lane.name].host_plan.clock_shift = message["sync"].shift

    def _begin(self) -> None:
        fleet = self.fleet
        host_plans = {
            name: self._checked[name].host_plan for name in fleet.lanes if name in self._checked
        }
        folder = new_run(self._out)
        self._planner.run = folder.name
        unreachable = {host: trouble["text"] for host, trouble in fleet.troubles.items()}
        manifest = describe(self._request, folder.name, host_plans, unreachable)
        try:
            self.lock = RunLock(folder)
            self.lock.acquire()
            write_manifest(folder, manifest)
        except OSError as error:
            raise UsageError(
                f"{folder}: cannot be written: {error.strerror}. Change --out."
            ) from None
        recorder = Recorder(fleet, folder, manifest)
        self._stage = Stage(fleet, self._planner, recorder, host_plans, {})
        self._hosts, self._dvms = Units(self._stage), Dvms(self._stage)
        self._streaming = Streaming(self._stage, self._handlers)
        fleet.listeners.append(self._on_news)
        recorder.phase("stage")
        for text in by_outcome(
            (h, t) for h, one in self._checked.items() for t in one.texts("note")
        ):
            recorder.warn(text)
        for name, host_plan in host_plans.items():
            fleet.lanes[name].folder = host_plan.folder(folder.name)
            fleet.lanes[name].journal = Appender(journal_path(folder, name))
        # Clocks are compared while nothing else is going on.
        self._go_sync.set()
        fleet.wait(lambda: fleet.busy <= self._synced)
        self._awaited = set(host_plans)  # those that are left
        self._go_stage.set()

    def _on_news(self, lane: Lane, message: Message) -> None:
        host, news, kind = lane.name, message["news"], message.get("e")
        if news in ("trouble", "closed", "finished") or kind == "ending":
            self._on_gone(host, message)
        if news != "event":
            return
        if kind in ("begun", "swept"):
            self._awaited.discard(host)
        elif kind == "refused":
            self._refusals.append((host, message["text"]))
        elif kind == "unarmed" and message["required"] and not self._any_released:
            collector = next(
                c.collector for c, _ in self._checked[host].host_plan.collectors
                if c.collector.name == message["collector"]
            )  # fmt: skip
            why = collector.diagnose(message["words"], self._checked[host].host_plan.facts)
            self._refusals.append((host, why))
        if kind in _ACTIVITIES and (kind != "unit" or "task" not in message):
            self.fleet.progress.hosts[host] = _ACTIVITIES[kind]
        for listener in (self._hosts, self._dvms, self.control, self._round):
            if listener:
                listener.on_event(host, message)

    def _on_gone(self, host: str, message: Message) -> None:
        """The host takes no further part: it is lost, or is ending the run by itself."""
        if self._stage.host_plans.pop(host, None) is None:
            return
        may_go = message.get("lost") and self._cluster.skip_unreachable
        if message["news"] == "trouble" and not (self._any_released or may_go):
            self._refusals.append((host, message["text"]))
        self._awaited.discard(host)
        for listener in (self._hosts, self._dvms, self.control, self._round):
            if listener:
                listener.on_gone(host)

    @property
    def _any_released(self) -> bool:
        return self._has_measured or bool(self._round and self._round.any_released)

    def _is_cut_short(self) -> bool:
        stopped = self.fleet.interrupts or self.control.is_told_to_stop()
        return bool(stopped or self._refusals or not self._stage.host_plans)

    def _play(self, on_measuring: Callable[[Path], None]) -> tuple[str, str]:
        """The status and the reason with which to stop what still runs."""
        stage = self._stage
        self._await_hosts()
        if not self._is_cut_short():
            for host, host_plan in stage.host_plans.items():
                self._hosts.add(host, self._planner.host_unit(host_plan))
            self._refusals += self._dvms.start(self._is_cut_short)
        for index, round in enumerate(self._request.rounds):
            if index or self._cluster.tune.drop_caches:
                self._sweep(index)
            if self._is_cut_short():
                break
            try:
                failure = self._play_round(round, on_measuring)
            except UsageError as error:  # a template that fails only for a later task
                stage.recorder.warn(str(error))
                self._refusals.append(("controller", str(error)))
                break
            if failure:
                return "killed", failure
        if self.fleet.interrupts:
            return "killed", "the run was interrupted"
        if self._refusals or not stage.host_plans:
            return "killed", "the run could not go on"
        return "ok", "the run is over"

    def _play_round(self, round: Round, on_measuring: Callable[[Path], None]) -> str | None:
        stage, is_last = self._stage, round is self._request.rounds[-1]
        if round.id:
            about = {
                key: getattr(round, key)
                for key in ("id", "labels", "variant", "warmup", "profiled")
            }
            stage.recorder.add("round", **about)
            self.fleet.view.say(f"round {round.id}")
        playing = self._round = self.control.round = RoundRun(
            stage, round, self._hosts, self._is_cut_short
        )

        def measuring() -> None:
            if not (self._has_measured or playing.failure or self._is_cut_short()):
                self._has_measured = True
                stage.recorder.phase("measure")
                on_measuring(stage.recorder.folder)

        playing.play(lambda: is_last and self.control.is_held_open, measuring)
        if not is_last and not playing.failure and not self._is_cut_short():
            playing.stop("ok", "the round is over")
            self.fleet.wait(lambda: playing.is_done() or self._is_cut_short())
        return playing.failure

    def _sweep(self, index: int) -> None:
        """No round starts beside what an earlier one left running."""
        self._awaited = set(self._stage.host_plans)
        for host in self._awaited:
            drop = self._cluster.tune.drop_caches
            self._stage.command(host, "sweep", drop_caches=drop, once=f"_sweep-{index}")
        self._await_hosts()

    def _await_hosts(self) -> None:
        self.fleet.wait(lambda: not self._awaited or self._is_cut_short())

    def _finish(self, outcome: tuple[str, str]) -> None:
        fleet, recorder = self.fleet, self._stage.recorder
        if fleet.interrupts:
            fleet.view.say("Stopping and collecting. Interrupt again to kill at once.")
        self.control.close_windows()
        recorder.phase("finish")
        if self._round and self._stage.dvms:  # its jobs end before a DVM does
            self._round.stop(*outcome)
            fleet.wait(lambda: (self._round and self._round.is_done()) or fleet.interrupts > 1, 15)
        finish_all(fleet, recorder, outcome, self._request.wait)

"""A whole run: check, stage, measure, finish, collect. It joins the links to the scheduler."""

import contextlib
import secrets
import shutil
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fleetprof import debug
from fleetprof.errors import CheckError, InternalError, UsageError, unwritable
from fleetprof.live.handlers import Handler
from fleetprof.plan.hosts import HostPlan, choices
from fleetprof.plan.preview import preview
from fleetprof.plan.request import Request
from fleetprof.plan.units import Planner
from fleetprof.protocol.events import Event
from fleetprof.protocol.requests import Identity, Orders
from fleetprof.run.cleanup.finishing import bring_home, finish_all
from fleetprof.run.control import Control
from fleetprof.run.experiment.keeping import Kept, keep
from fleetprof.run.links.checks import Checked, CheckResult, check_host, cpu_list
from fleetprof.run.links.clock import now
from fleetprof.run.links.copies import Copier
from fleetprof.run.links.fleet import Fleet, Listener
from fleetprof.run.links.link import AgentAddress, HostLink, LinkEvent
from fleetprof.run.links.matching import narrowed, tell_unmatched
from fleetprof.run.links.programs import Courier
from fleetprof.run.links.transfers import ship
from fleetprof.run.progress import View
from fleetprof.run.record import RunLog, describe, hide_secrets, template_origins
from fleetprof.run.schedule.context import Record, RunContext, Say, Send, Verdict
from fleetprof.run.schedule.scheduler import Scheduler
from fleetprof.run.streaming import Streaming, check_sinks
from fleetprof.store.control_socket import answering
from fleetprof.store.entries import Outcome
from fleetprof.store.log import RunLock
from fleetprof.store.manifest import MANIFEST, write_json
from fleetprof.store.masks import keep_private
from fleetprof.store.names import keep_places
from fleetprof.store.runs import new_run
from fleetprof.text import by_outcome

Results = dict[str, list[tuple[str, CheckResult, str]]]  # by host: topic, result, text


class Ended(NamedTuple):
    folder: Path
    interrupted: bool
    refusals: list[str]  # why no app was started


def fleet_for(planner: Planner, view: View) -> Fleet:
    request = planner.request
    preview(planner)  # every template's mistakes, before any host is touched
    hosts = request.cluster.hosts
    return Fleet({host.name: AgentAddress.of(host, request.password) for host in hosts}, view)


class Conductor:
    def __init__(
        self,
        request: Request,
        out: Path,
        view: View,
        is_detached: bool = False,
        handlers: Sequence[Handler] = (),
    ) -> None:
        debug.keep_in(None)
        self._request, self._cluster, self._out = request, request.cluster, out
        self._is_detached, self._handlers = is_detached, handlers
        hide_secrets(request)
        self._checker = Planner(request)
        self.fleet = fleet_for(self._checker, view)
        self.control = Control(lambda: self.fleet.call(lambda: None))
        self.lock: RunLock | None = None
        # What the hosts' threads hand over, and the two steps that they take together.
        self._checked: dict[str, Checked] = {}
        self._may_sync, self._may_stage = threading.Event(), threading.Event()
        self._begun: tuple[RunLog, float | None]  # set before `_may_sync` is
        self._kept: Kept  # and so is this

    def run(self, on_measuring: Callable[[Path], None], is_held_open: bool = False) -> Ended:
        """The run's lock stays held, for whoever goes on to publish it."""
        fleet = self.fleet
        with fleet, fleet.catching_signals(), contextlib.ExitStack() as stack:
            stack.callback(self.control.close)
            hosts = self._check()
            request = narrowed(self._request, self._checked)
            log = self._create(request, hosts)
            planner = Planner(request, log.folder.name, self._checker.renderer)
            context = RunContext(planner, hosts, now)
            scheduler = Scheduler(context, is_held_open)
            streaming = Streaming(context, fleet, log, self._handlers)
            driver = _Driver(scheduler, context, fleet, log, self.control, on_measuring)
            fleet.listeners += [driver, streaming]
            self._begun = log, streaming.pace
            self._may_sync.set()  # clocks are compared while nothing else is going on
            fleet.wait(lambda: fleet.busy <= context.clocks.keys())
            self._may_stage.set()
            try:
                stack.enter_context(answering(log.folder, self.control.ask))
            except OSError as error:
                log.warn(f"begin, end and cancel cannot reach this run: {error.strerror}.")
            with streaming:
                verdict = driver.play()
                finish_all(fleet, log, verdict, self._request.wait)
        log.manifest["templates"] = template_origins(self._request, planner.renderer.used)
        refusals = [] if scheduler.any_released else by_outcome(scheduler.refusals)
        outcome: Outcome = {"e": "outcome", "interrupted": bool(fleet.interrupts)}
        log.close({**outcome, "complete": verdict.status == "ok", "failed": bool(refusals)})
        if driver.bug:
            raise InternalError(driver.bug, "The run was stopped and collected; `report` shows it.")
        return Ended(log.folder, outcome["interrupted"], refusals)

    def _work(self, link: HostLink) -> None:
        """The thread of one host."""
        request, cluster = self._request, self._cluster
        host = next(host for host in cluster.hosts if host.name == link.name)
        link.patience, link.is_bare = cluster.reconnect, not choices(cluster, host.name)
        link.connect()
        # Where an app may run before all collectors are armed, they get a trial recording first.
        thorough = any(a.after or a.mpi or a.pool or a.setup for a in cluster.apps.values())
        checked = check_host(link.session, self._checker, host, thorough)
        self.fleet.call(lambda: self._on_checked(link.name, checked))
        if checked.is_left_out:
            return
        link.await_signal(self._may_sync)
        (log, pace), plan = self._begun, checked.host_plan
        link.keep_journal(log.folder, log.manifest)

        def resume() -> None:
            check_host(link.session, self._checker, host, False)  # for its sudo and its PATH

        link.persist(lambda: link.synchronise(self.fleet.clock_sync), resume)
        link.await_signal(self._may_stage)
        identity: Identity = {
            "run": log.folder.name,
            "host": link.name,
            "hostname": plan.facts["hostname"],
            "token": secrets.token_hex(12),
            "tag": 1 << 39 | secrets.randbits(39),
        }
        orders: Orders = {
            "timeout": request.timeout,
            "is_lease": cluster.timeout is None,
            "wait": request.wait,
            "max_bytes": cluster.max_bytes,
            "sysfs": host.sysfs,
            "collector_cpus": cpu_list(host.collector_cpus),
            "tune": {"sysctl": cluster.tune.sysctl, "governor": cluster.tune.governor},
            "live": pace,
        }

        def stage() -> None:
            link.session.do({"op": "create", "workdir": plan.workdir, "identity": identity})
            ship(link.session, link.name, request, self._kept.checksums)
            for name in (name for name, one in programs.items() if one.is_sent_ahead):
                courier.send(link.session, name)
            link.session.do({"op": "start", "orders": orders})

        programs = plan.travelling()
        link.courier = courier = Courier({name: one.path for name, one in programs.items()})
        link.persist(stage, resume)
        link.follow("detached" if self._is_detached else "controller", request.wait)
        courier.close()
        bring_home(link, self.fleet, log)

    def _on_checked(self, host: str, checked: Checked) -> None:
        self._checked[host], self.fleet.progress.hosts[host] = checked, "checked"

    def _check(self) -> dict[str, HostPlan]:
        fleet = self.fleet
        fleet.progress.phase = "check"
        fleet.start(self._work)
        problems = check_sinks(self._cluster)
        checked = self._checked

        def is_waiting(host: str) -> bool:
            return host in checked and not checked[host].is_left_out

        fleet.wait(lambda: fleet.interrupts or all(map(is_waiting, fleet.busy)))
        if fleet.interrupts:
            raise KeyboardInterrupt
        tell_unmatched(self._request, checked)
        failures = [(h, text) for h, one in self._checked.items() for text in one.texts("failed")]
        if not self._cluster.skip_unreachable or not self._checked:
            failures += fleet.troubles.items()
        if failures or problems:
            order = {name: index for index, name in enumerate(fleet.links)}
            error = InternalError if fleet.has_met_bug else CheckError
            raise error(*by_outcome(sorted(failures, key=lambda f: order[f[0]])), *problems)
        for name in (name for name, one in checked.items() if one.is_left_out):
            del fleet.links[name], fleet.progress.hosts[name]
        return {name: self._checked[name].host_plan for name in fleet.links if name in fleet.busy}

    def _create(self, request: Request, hosts: dict[str, HostPlan]) -> RunLog:
        """`request` has only the hosts that take part, but `rerun` is to try them all again."""
        folder = new_run(self._out)
        try:
            self.lock = RunLock(folder)
            self.lock.acquire()
            self._kept = kept = keep(self._request, folder)
            manifest = describe(request, folder.name, hosts, self.fleet.troubles, kept.mask)
            # Until the run has ended, they are those that hosts with every tool would need.
            manifest["templates"] = template_origins(self._request, self._checker.renderer.used)
            keep_private(folder, kept.mask)
            keep_places(folder, self._request.cluster.symbols)
            write_json(folder / MANIFEST, manifest)
        except OSError as error:
            shutil.rmtree(folder, ignore_errors=True)  # without a manifest, no task would find it
            if error.filename and not Path(error.filename).is_relative_to(folder):
                raise UsageError(f"{error.filename} cannot be read: {error.strerror}.") from None
            raise unwritable(folder, error, "--out") from None
        self._checker.renderer.used.clear()
        if kept.secrets:
            self.fleet.view.say(f"not kept, so `rerun` will ask for {', '.join(kept.secrets)}")
        for name in hosts:
            self.fleet.links[name].copier = Copier(folder, manifest, name)
        log = RunLog(self.fleet, folder, manifest)
        log.add({"e": "phase", "phase": "stage"})
        notes = ((host, text) for host, one in self._checked.items() for text in one.texts("note"))
        for text in (*by_outcome(notes), *self._kept.warnings):
            log.warn(text)
        return log


@dataclass
class _Driver(Listener):
    """Tells the scheduler what the hosts say, and carries out what it decides."""

    scheduler: Scheduler
    context: RunContext
    fleet: Fleet
    log: RunLog
    control: Control
    on_measuring: Callable[[Path], None]
    bug: str | None = None

    def play(self) -> Verdict:
        try:
            self.fleet.wait(self._advance)
        except Exception as error:  # whatever it is, the hosts must not be left running
            self.bug = debug.our_bug(error)
            self.log.warn(self.bug)
            self.control.close()
        return self.scheduler.verdict or Verdict("killed", {"cause": "aborted"})

    def on_event(self, host: str, event: Event) -> None:
        self.scheduler.on_event(host, event)

    def on_link(self, event: LinkEvent) -> None:
        if event["e"] == "clock":
            self.context.clocks[event["host"]] = event
            if plan := self.context.hosts.get(event["host"]):
                plan.clock_shift = event["shift"]
        elif event["e"] == "answered":
            self.scheduler.windows.on_answer(event["host"])
        elif event["e"] == "trouble":
            self.scheduler.on_trouble(event["host"], event["text"], event["lost"])
        elif event["e"] in ("followed", "closed"):
            self.scheduler.on_gone(event["host"])

    def on_tick(self) -> None:
        for pool in self.scheduler.pools:
            if pool.began:
                self.fleet.progress.pools[pool.name] = pool.finished, pool.total, pool.began

    def _advance(self) -> Verdict | None:
        self.scheduler.interrupts = self.fleet.interrupts
        self.control.serve(self.scheduler)
        while actions := self.scheduler.advance():
            for action in actions:
                match action:
                    case Send(host, command):
                        self.fleet.links[host].command(command)
                    case Say(text):
                        self.fleet.view.say(debug.masked(text))
                    case Record():
                        self._record(action)
            self.fleet.flush()
        return self.scheduler.verdict

    def _record(self, action: Record) -> None:
        self.log.add(entry := action.entry)
        if entry["e"] == "round":
            self.fleet.view.say(f"round {entry['id']}")
        elif entry["e"] == "phase" and entry["phase"] == "measure":
            self.on_measuring(self.log.folder)
        elif entry["e"] == "phase":
            self.control.close()
            if self.fleet.interrupts:
                self.fleet.view.say("Stopping and collecting. Interrupt again to kill at once.")


def inspect(request: Request) -> Results:
    """The first phase by itself, and more thorough."""
    planner, hosts = Planner(request), {host.name: host for host in request.cluster.hosts}
    checked: dict[str, Checked] = {}
    hide_secrets(request)

    def work(link: HostLink) -> None:
        link.connect()
        host = hosts[link.name]
        checked[link.name] = check_host(link.session, planner, host, True, survey_tools=True)

    with fleet_for(planner, View()) as fleet:
        fleet.start(work)
        fleet.wait(lambda: not fleet.busy)
    tell_unmatched(request, checked)
    found: Results = {
        host: [
            (topic, "note" if level == "fact" else level, debug.masked(text))
            for topic, level, text in dict.fromkeys(one.results)
        ]
        for host, one in checked.items()
    }
    return {host: found.get(host) or [("reach", "failed", fleet.troubles[host])] for host in hosts}

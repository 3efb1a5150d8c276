"""The detached process that owns one run on one host."""

import os
import signal
import socket
from collections.abc import Callable

from fleetprof.agent import files, loop
from fleetprof.agent.errors import Refusal, explain, traceback_of
from fleetprof.agent.processes import census, keeper, spawn, target
from fleetprof.agent.processes.pulse import Pulse
from fleetprof.agent.scratch import Scratch
from fleetprof.agent.settings import held
from fleetprof.agent.settings.powercap import Cap
from fleetprof.agent.supervise import callers, fetch, peers
from fleetprof.agent.supervise.attached import Attached
from fleetprof.agent.supervise.closing import close
from fleetprof.agent.supervise.context import HostContext
from fleetprof.agent.supervise.launched import Launched
from fleetprof.agent.supervise.workload import Workload
from fleetprof.protocol import blanks, commands, onhost
from fleetprof.protocol.causes import Due, Reason, Status
from fleetprof.protocol.requests import Login, Orders
from fleetprof.protocol.workloads import WorkloadSpec

_ORPHAN_SECONDS = 60
_TICK_SECONDS = 1
_LINGER_SECONDS = 5
_PROMPT_SECONDS = 0.02  # in which a window's edge is usually stamped


def detach(scratch: Scratch, lock: int, login: Login, orders: Orders, seen: int | None) -> None:
    """Start a supervisor, which takes the lock with it. Its socket takes connections at once.

    `seen` is None for a new run. To recover one, it is the last event that the controller has.
    """

    def supervise(keeper_pid: int, pulse: Pulse, is_retry: bool) -> None:
        try:
            # Its children then have the tag from the moment of their fork.
            spawn.set_tag(scratch.about["tag"] << census.FAMILY_BITS)
            scratch.note_agent("supervisor", os.getpid())
            supervisor = Supervisor(scratch, login, orders, listener, keeper_pid, seen or 0)
            supervisor.serve(pulse, recover=is_retry or seen is not None)
        except Exception as error:
            failure = explain(error) + "\0" + traceback_of(error)
            files.write(scratch.path + "/failure", os.fsencode(failure))
            raise

    with open(lock), peers.listen(scratch) as listener:
        keeper.detach(
            supervise, (listener.fileno(), lock), lambda pid: scratch.note_agent("keeper", pid)
        )


class Supervisor:
    def __init__(
        self,
        scratch: Scratch,
        login: Login,
        orders: Orders,
        listener: socket.socket,
        keeper_pid: int,
        seen: int,
    ) -> None:
        self._loop = loop.Loop(self._on_error)
        self._server = peers.Server(listener, scratch, self._loop, self._on_message)
        self._host = HostContext(scratch, login, orders, self._server, keeper_pid, seen)
        self._journal = self._host.journal
        self._workloads: dict[str, Workload] = {}
        self._obeyed: dict[str, int] = {}  # the number of each sender's last command
        self._expected: dict[str, commands.Expect] = {}
        self._last_mark: loop.Job | None = None
        self._hold_until = 0.0
        self._cap = Cap(scratch.name, orders["sysfs"], self._journal)
        self._ending: Reason | None = None
        self._due: Due | None = None
        self._is_watched = False
        self._problems: set[str] = set()

    def serve(self, pulse: Pulse, recover: bool) -> None:
        wake, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        self._loop.watch(wake, lambda: self._on_signals(os.read(wake, 4096)))

        def before_waiting() -> None:
            # An edge's acknowledgement waits for its stamp, so that one packet takes both.
            if not self._last_mark or self._last_mark.done or loop.now() > self._hold_until:
                self._server.flush()
            if self._is_watched:
                dues = filter(None, [self._due, *(one.due for one in self._workloads.values())])
                pulse.beat(min(dues, key=lambda due: due["at"], default=None))

        self._loop.run(self._loop.start(self._life(pulse, recover)), before_waiting)

    def _life(self, pulse: Pulse, recover: bool) -> loop.Steps[None]:
        # Clearing up is not watched, since whoever took over would have to do the same.
        self._is_watched = not recover
        # As a job of its own, so that the run is closed even after an error there.
        yield from self._loop.run_all([self._recover(pulse) if recover else self._run()])
        self._is_watched = False
        pulse.rest()
        yield from close(self._host)
        self._server.flush()
        yield from loop.until(
            lambda: not any(peer.unsent for peer in self._server.peers), _LINGER_SECONDS
        )

    def _recover(self, pulse: Pulse) -> loop.Steps[None]:
        from fleetprof.agent.supervise import recovery

        self._ending = {"cause": "supervisor-killed"}
        return recovery.recover(self._host, pulse)

    def _run(self) -> loop.Steps[None]:
        orders = self._host.orders
        try:
            held.tune(self._host.scratch.name, orders["tune"], orders["sysfs"])
        except (OSError, Refusal) as error:
            self._journal.add({"e": "refused", "text": explain(error)})
            self._end("killed", {"cause": "tune-failed"})
        self._journal.add({"e": "begun", "max_bytes": orders["max_bytes"]})
        self._loop.start(self._cap.lift_on_expiry())
        self._loop.start(self._host.room.watch(self._on_full))
        seconds, is_lease = orders["timeout"], orders["is_lease"]
        late: Reason = {"cause": "lease-over" if is_lease else "run-timeout", "seconds": seconds}
        deadline, attended = loop.now() + seconds, loop.now()
        while not self._ending:
            roles, specs = self._server.roles(), (one.spec for one in self._workloads.values())
            if roles or any(spec["kind"] != "host" or not spec["idle"] for spec in specs):
                attended = loop.now()
            is_led = is_lease and ("controller" in roles or "detached" in roles)
            if is_led:
                deadline = loop.now() + _TICK_SECONDS + seconds
            due: Due = {"at": deadline, "unit": None, "status": "timeout", "reason": late}
            self._due = None if is_led else due
            if loop.now() >= deadline:
                self._end("timeout", late)
            elif loop.now() - attended > _ORPHAN_SECONDS:
                self._end("killed", {"cause": "no-controller"})
            yield from self._tick(lambda: self._ending, deadline - loop.now())
        self._due = None
        while self._workloads:
            yield from self._tick(lambda: not self._workloads)
        trouble = self._host.room.fullness()  # a disk that filled since the last look
        if trouble:
            self._problem(trouble)

    def _tick(
        self, is_over: Callable[[], object], seconds: float = loop.FOREVER
    ) -> loop.Steps[bool]:
        """Each return to the loop is a beat for the keeper."""
        self._host.output.wake()
        self._host.sampler.wake()
        self._host.recorder.wake()
        self._server.wake_relays()
        return loop.until(is_over, min(_TICK_SECONDS, seconds))

    def _on_full(self, trouble: str) -> None:
        self._problem(trouble)
        self._end("killed", {"cause": "no-room"})

    def _problem(self, text: str, traceback: str = "") -> None:
        if text not in self._problems:
            self._problems.add(text)
            self._journal.add({"e": "problem", "text": text, "traceback": traceback})

    def _end(self, status: Status, reason: Reason) -> None:
        if self._ending is None:
            self._ending = reason
            self._journal.add({"e": "ending", "status": status, "reason": reason})
            self._cap.end()
            for unit in self._workloads.values():
                # A service that is stopped in good order has done what it was there for.
                is_fine = status == "ok" or unit.spec["background"]
                unit.stop("ok" if is_fine else status, reason)

    def _on_error(self, error: Exception) -> None:
        self._problem(explain(error), traceback_of(error))
        self._end("killed", {"cause": "agent-bug"})

    def _on_signals(self, numbers: bytes) -> None:
        if signal.SIGTERM in numbers:
            # Slurm, or a shutdown. KILL follows, usually after 30 s.
            self._host.patience.seconds = min(self._host.patience.seconds, 10)
            self._host.patience.is_firm = True
            self._end("killed", {"cause": "terminated"})
        self._host.children.notice_ends()

    def _on_message(self, peer: peers.Peer, message: commands.Command | onhost.FromStub) -> None:
        try:
            if message["op"] == "call":
                self._answer_stub(peer, message)
            elif message["op"] == "spawned":
                peer.app_pid = message["pid"]
            elif message["op"] == "exited":
                peer.app_code = message["code"]
            else:
                self._obey_once(peer, message)
        except Exception as error:
            self._on_error(error)

    def _obey_once(self, peer: peers.Peer, command: commands.Command) -> None:
        if "ack" in command:
            sender, number = command["sender"], command["ack"]
            peer.send({"e": "ack", "ack": number})
            if number <= self._obeyed.get(sender, -1):
                return
            self._obeyed[sender] = number
        self._obey(peer, command)

    def _obey(self, peer: peers.Peer, command: commands.Command) -> None:
        if command["op"] == "follow":
            peer.unsent += self._journal.after(command["seen"])
            peer.role = command["role"]
            peer.send({"e": "caught_up"})
        elif command["op"] == "roles":
            self._loop.start(self._server.tell_roles(peer))
        elif command["op"] == "prepare":
            self._add(command["workload"])
        elif command["op"] == "release":
            for unit in self._named(command["units"]):
                if unit.release_at is None:
                    unit.release_at, unit.quiet_until = command["at"], command["quiet_until"]
        elif command["op"] == "measure":
            for unit in self._named(command["units"]):
                self._loop.start(unit.measure())
        elif command["op"] == "stop":
            for unit in self._named(command["units"]):
                unit.stop(command["status"], command["reason"])
        elif command["op"] == "conclude":
            self._conclude(command)
        elif command["op"] == "sweep":
            self._loop.start(self._between_rounds(command["drop_caches"]))
        elif command["op"] == "mark":
            self._hold_until = loop.now() + _PROMPT_SECONDS
            self._last_mark = self._loop.start(self._mark(command, self._last_mark))
        elif command["op"] == "expect":
            callers.install_stub(self._host.scratch)
            self._expected[command["job"]] = command
            self._journal.add({"e": "expecting", "job": command["job"]})
        elif command["op"] == "unexpect":
            self._unexpect(command)
        elif command["op"] == "cap":
            self._cap.renew(command["lease"])
            if not self._ending:
                self._cap.set(command["percent"], command["action"])
        elif command["op"] == "renew":
            self._cap.renew(command["lease"])
        else:
            self._finish(command)

    def _add(self, spec: WorkloadSpec) -> Workload:
        if spec["kind"] == "launched":
            unit: Workload = Launched(self._host, spec)
        elif spec["kind"] == "attached" and target.is_group(spec["attach"]):
            from fleetprof.agent.supervise.attached_group import AttachedGroup

            unit = AttachedGroup(self._host, spec)
        elif spec["kind"] == "attached":
            unit = Attached(self._host, spec)
        else:
            unit = Workload(self._host, spec)
        if self._ending:
            unit.stop("killed", self._ending)
        else:
            self._workloads[unit.id] = unit
            self._loop.start(self._live_out(unit))
        return unit

    def _live_out(self, unit: Workload) -> loop.Steps[None]:
        try:
            yield from unit.life()
        finally:
            del self._workloads[unit.id]

    def _named(self, ids: list[str]) -> list[Workload]:
        return [self._workloads[name] for name in ids if name in self._workloads]

    def _conclude(self, message: commands.Conclude) -> None:
        given = message["result"]
        for unit in self._named([message["unit"]]):
            unit.stop("ok", {"cause": "over"})
            unit.result["status"], unit.result["reason"] = given["status"], given["reason"]
            unit.result["exit"] = given["exit"]
            if given["start"] is not None:
                unit.result["start"] = given["start"]

    def _between_rounds(self, drop_caches: bool) -> loop.Steps[None]:
        kept = {family for unit in self._workloads.values() for family in unit.families()}
        kept |= self._host.sampler.families() | self._host.recorder.families()
        kept |= self._host.compactor.families()
        present = set(self._host.census.take(thorough=True).values())
        yield from self._host.children.end(present - kept)
        yield from fetch.set_aside(self._host.scratch, self._host.orders["max_bytes"])
        if drop_caches:
            try:
                held.drop_caches()
            except OSError as error:
                self._journal.add({"e": "refused", "text": "tune: " + explain(error)})
        self._journal.add({"e": "swept"})

    def _mark(self, message: commands.Mark, previous: loop.Job | None) -> loop.Steps[None]:
        yield from loop.together([previous] if previous else [])
        window, begins, at = message["window"], message["begins"], loop.now()
        others = [one for one in self._host.open_windows if one["id"] != window["id"]]
        self._host.open_windows = [*others, window] if begins else others
        units = list(self._workloads.values())
        for unit in () if begins else units:
            unit.stamp(at)
        marking = [self._loop.start(unit.mark(window, begins)) for unit in units]
        yield from self._host.output.flush()
        if not all(job.done for job in marking):
            began = loop.now()
            yield from loop.together(marking)
            if loop.now() - began > _PROMPT_SECONDS:
                yield from self._host.output.flush()
        sizes = {
            unit.id: unit.output_sizes()
            for unit in units
            if unit.spec["kind"] == "launched" and unit.spec["about"]["task"] is None
        }
        at = loop.now() if begins else at
        for unit in units if begins else ():
            unit.stamp(at)
        rows = {unit.id: unit.take_edge_rows() for unit in units}
        self._journal.add(
            {
                "e": "mark",
                "window": window["id"],
                "begins": begins,
                "at": at,
                "output": sizes,
                "rows": {unit: times for unit, times in rows.items() if times},
            }
        )

    def _unexpect(self, message: commands.Unexpect) -> None:
        job = self._expected.pop(message["job"], None)
        for spec in job["ranks"].values() if job else ():
            name, about = spec["id"], spec["about"]
            self._journal.add({"e": "unit", "unit": name, "background": False, "about": about})
            self._journal.add({**blanks.done(name), **message["result"]})

    def _answer_stub(self, peer: peers.Peer, message: onhost.Call) -> None:
        job = self._expected.get(message["job"])
        callers.enrol(self._host, message["pid"], bool(job and job["adopt"]))
        spec = job["ranks"].pop(str(message["rank"]), None) if job else None
        units = [self._add(spec)] if spec else [] if job else self._named([message["job"]])
        if units and isinstance(units[0], Launched) and not (units[0].caller or units[0].stopping):
            units[0].caller = peer
        else:
            peer.send({"e": "leave", "code": 0 if job and job["hello"] else 1})

    def _finish(self, message: commands.Finish) -> None:
        if message["wait"] is not None:
            self._host.patience.seconds = message["wait"]
        if message["hurry"]:
            self._host.patience.hurry = True
        self._end(message["status"], message["reason"])

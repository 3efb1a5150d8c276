"""The detached process that owns one run on one host."""

from __future__ import annotations

import os
import resource
import signal

from . import files, loop, processes
from .journal import Journal
from .peers import Server
from .site import Site
from .unit import Attached, Unit

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Callable

    from ..protocol.causes import Reason, Status
    from ..protocol.commands import (
        Command,
        Conclude,
        Expect,
        Finish,
        Mark,
        Release,
        Unexpect,
        WindowName,
    )
    from ..protocol.events import Trouble
    from ..protocol.onhost import Call, FromStub
    from ..protocol.requests import Login, Orders
    from ..protocol.workloads import WorkloadSpec
    from .capping import Cap
    from .loop import Job, Steps
    from .peers import Peer
    from .scratch import Scratch

_ORPHAN_SECONDS = 60
_FULL_BYTES = 64 << 10
_LINGER_SECONDS = 5


class Supervisor:
    def __init__(
        self,
        scratch: Scratch,
        login: Login,
        plan: Orders,
        door: socket.socket,
        keeper: int,
        seen: int,
    ) -> None:
        events = loop.Loop(self._on_error)
        self._server = Server(door, scratch, events, self._on_message)
        journal = Journal(scratch.path, self._server.publish, seen)
        census = processes.Census(scratch.about["tag"], (keeper, os.getpid()))
        self.site = Site(scratch, login, plan, events, journal, census, self._server.publish_live)
        self._units: dict[str, tuple[Unit, Job]] = {}
        self._obeyed: dict[str, int] = {}  # the number of each sender's last command
        self._expected: dict[str, Expect] = {}
        self._windows: list[WindowName] = []
        self._last_mark: Job | None = None
        self._cap: Cap | None = None
        self._ending: tuple[Status, Reason] | None = None
        self._done_bytes = 0
        self._problems: set[str] = set()

    def serve(self, main: Callable[[Site], Steps[None]] | None = None) -> None:
        """`main` replaces the run itself, in a supervisor that only clears up after another."""
        wake, alarm = os.pipe()
        os.set_blocking(alarm, False)
        signal.set_wakeup_fd(alarm)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        self.site.loop.watch(wake, lambda: self._on_signals(os.read(wake, 4096)))
        if main:
            self._ending = ("lost", {"cause": "supervisor-killed"})
        job = self.site.loop.start(self._life(main(self.site) if main else self._run()))
        self.site.loop.run(job, self._server.flush)

    def _life(self, main: Steps[None]) -> Steps[None]:
        from .closing import close

        yield from loop.together([self.site.loop.start(main)])
        usage = resource.getrusage(resource.RUSAGE_SELF)
        yield from close(self.site, usage.ru_utime + usage.ru_stime)
        self._server.flush()
        yield from loop.until(
            lambda: not any(peer.unsent for peer in self._server.peers), _LINGER_SECONDS
        )

    def _run(self) -> Steps[None]:
        site = self.site
        if site.plan["tune"]["sysctl"] or site.plan["tune"]["governor"]:
            from . import settings

            try:
                settings.tune(site.holder, site.plan["tune"], site.plan["sysfs"])
            except (OSError, files.Refusal) as error:
                site.journal.add({"e": "refused", "text": files.explain(error)})
                self._end("killed", {"cause": "tune-failed"})
        site.journal.add({"e": "begun"})
        deadline = loop.now() + site.plan["timeout"]
        attended = loop.now()
        while not (yield from loop.until(lambda: self._ending, min(2, deadline - loop.now()))):
            specs = (unit.spec for unit, _ in self._units.values())
            if self._server.roles() or any(s["kind"] != "host" or not s["idle"] for s in specs):
                attended = loop.now()
            if loop.now() >= deadline:
                self._end("timeout", {"cause": "run-timeout", "seconds": site.plan["timeout"]})
            elif loop.now() - attended > _ORPHAN_SECONDS:
                self._end("killed", {"cause": "no-controller"})
            elif not self._has_room():
                self._end("killed", {"cause": "no-room"})
        self._has_room()
        yield from loop.together([job for _, job in self._units.values()])

    def _has_room(self) -> bool:
        site = self.site
        used = self._done_bytes + sum(files.tree_size(u.folder) for u, _ in self._units.values())
        if site.scratch.free_bytes() < _FULL_BYTES:
            where = os.path.dirname(site.scratch.path)
            self._problem(f"{where} is full, so files may be cut short. Set another workdir.")
        elif used > site.plan["max_bytes"]:
            self._problem(f"the run recorded over {site.plan['max_bytes']} bytes. Raise max_bytes.")
        else:
            return True
        return False

    def _problem(self, text: str, traceback: str | None = None) -> None:
        if text not in self._problems:
            self._problems.add(text)
            problem: Trouble = {"e": "problem", "text": text}
            if traceback:
                problem["traceback"] = traceback
            self.site.journal.add(problem)

    def _end(self, status: Status, reason: Reason) -> None:
        if self._ending is None:
            self._ending = (status, reason)
            self.site.journal.add({"e": "ending", "status": status, "reason": reason})
            if self._cap:
                self._cap.end()
            for unit, _ in self._units.values():
                # A service that is stopped in good order has done what it was there for.
                is_fine = status == "ok" or unit.spec["background"]
                unit.stop("ok" if is_fine else status, reason)

    def _on_error(self, error: Exception) -> None:
        self._problem(files.explain(error), files.traceback_of(error))
        self._end("killed", {"cause": "agent-bug"})

    def _on_signals(self, numbers: bytes) -> None:
        if signal.SIGTERM in numbers:
            # Slurm, or a shutdown. KILL follows, usually after 30 s.
            self.site.wait = min(self.site.wait, 10)
            self._end("killed", {"cause": "terminated"})
        self.site.children.notice_ends()

    def _on_message(self, peer: Peer, message: Command | FromStub) -> None:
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

    def _obey_once(self, peer: Peer, command: Command) -> None:
        sender, number = command.get("sender"), command.get("ack")
        if number is not None:
            peer.send({"e": "ack", "ack": number})
            if sender is not None:
                if number <= self._obeyed.get(sender, -1):
                    return
                self._obeyed[sender] = number
        self._obey(peer, command)

    def _obey(self, peer: Peer, command: Command) -> None:
        if command["op"] == "follow":
            peer.unsent += self.site.journal.after(command["seen"])
            peer.role = command["role"]
            peer.send({"e": "caught_up"})
        elif command["op"] == "roles":
            peer.send({"e": "roles", "roles": self._server.roles()})
        elif command["op"] == "prepare":
            self._add(command["workload"])
        elif command["op"] == "release":
            self._release(command)
        elif command["op"] == "measure":
            for unit in self._named(command["units"]):
                unit.measure()
        elif command["op"] == "stop":
            for unit in self._named(command["units"]):
                unit.stop(command["status"], command["reason"])
        elif command["op"] == "conclude":
            self._conclude(command)
        elif command["op"] == "sweep":
            self.site.loop.start(self._between_rounds(command["drop_caches"]))
        elif command["op"] == "mark":
            self._last_mark = self.site.loop.start(self._mark(command, self._last_mark))
        elif command["op"] == "expect":
            self._expect(command)
        elif command["op"] == "unexpect":
            self._unexpect(command)
        elif command["op"] == "cap":
            cap = self._renew_cap(command["lease"])
            if not self._ending:
                cap.set(command["percent"], command["action"])
        elif command["op"] == "renew":
            self._renew_cap(command["lease"])
        else:
            self._finish(command)

    def _add(self, spec: WorkloadSpec) -> Unit:
        if spec["kind"] == "launched":
            from .launched import Launched

            unit: Unit = Launched(self.site, spec)
        else:
            unit = (Attached if spec["kind"] == "attached" else Unit)(self.site, spec)
        if self._ending:
            unit.stop("killed", self._ending[1])
        else:
            unit.open_windows = self._windows
            self._units[unit.id] = unit, self.site.loop.start(self._live_out(unit))
        return unit

    def _live_out(self, unit: Unit) -> Steps[None]:
        try:
            yield from unit.life()
            self._done_bytes += files.tree_size(unit.folder)
        finally:
            del self._units[unit.id]

    def _named(self, ids: list[str]) -> list[Unit]:
        return [self._units[name][0] for name in ids if name in self._units]

    def _release(self, message: Release) -> None:
        for unit in self._named(message["units"]):
            if unit.release_at is None:
                unit.release_at, unit.hush = message["at"], message["quiet_until"]

    def _conclude(self, message: Conclude) -> None:
        given = message["result"]
        for unit in self._named([message["unit"]]):
            unit.stop("ok", {"cause": "over"})
            unit.result.update(
                {"status": given["status"], "reason": given["reason"], "exit": given["exit"]}
            )
            if given["start"] is not None:
                unit.result["start"] = given["start"]

    def _between_rounds(self, drop_caches: bool) -> Steps[None]:
        census = self.site.children.census
        kept = {family for unit, _ in self._units.values() for family in unit.families()}
        yield from self.site.children.end(set(census.take(thorough=True).values()) - kept)
        if drop_caches:
            from . import settings

            try:
                settings.drop_caches()
            except OSError as error:
                self.site.journal.add({"e": "refused", "text": "tune: " + files.explain(error)})
        self.site.journal.add({"e": "swept"})

    def _mark(self, message: Mark, previous: Job | None) -> Steps[None]:
        yield from loop.together([previous] if previous else [])
        window, begins, at = message["window"], message["begins"], loop.now()
        self._windows[:] = [one for one in self._windows if one["id"] != window["id"]]
        self._windows.extend([window] if begins else [])
        units = [unit for unit, _ in self._units.values()]
        for unit in () if begins else units:
            unit.stamp(at)
        yield from loop.together([self.site.loop.start(u.mark(window, begins)) for u in units])
        sizes = {
            unit.id: [files.size(f"{unit.folder}/{name}") for name in ("stdout", "stderr")]
            for unit in units
            if unit.spec["kind"] == "launched" and unit.spec["about"]["task"] is None
        }
        at = loop.now() if begins else at
        for unit in units if begins else ():
            unit.stamp(at)
        self.site.journal.add(
            {"e": "mark", "window": window["id"], "begins": begins, "at": at, "output": sizes}
        )

    def _expect(self, message: Expect) -> None:
        from .callers import install_stub

        install_stub(self.site)
        self._expected[message["job"]] = message
        self.site.journal.add({"e": "expecting", "job": message["job"]})

    def _unexpect(self, message: Unexpect) -> None:
        job = self._expected.pop(message["job"], None)
        for spec in job["ranks"].values() if job else ():
            name, about = spec["id"], spec["about"]
            self.site.journal.add({"e": "unit", "unit": name, "background": False, "about": about})
            self.site.journal.add({"e": "done", "unit": name, **message["result"]})  # type: ignore[typeddict-item]

    def _answer_stub(self, peer: Peer, message: Call) -> None:
        from .callers import enrol
        from .launched import Launched

        job = self._expected.get(message["job"])
        enrol(self.site, message, bool(job and job["adopt"]))
        spec = job["ranks"].pop(str(message["rank"]), None) if job else None
        units = [self._add(spec)] if spec else [] if job else self._named([message["job"]])
        if units and isinstance(units[0], Launched) and not (units[0].caller or units[0].stopping):
            units[0].caller = peer
        else:
            peer.send({"e": "leave", "code": 0 if job and job["hello"] else 1})

    def _renew_cap(self, lease: float) -> Cap:
        from .capping import Cap

        self._cap = self._cap or Cap(self.site)
        self._cap.renew(lease)
        return self._cap

    def _finish(self, message: Finish) -> None:
        if message["wait"] is not None:
            self.site.wait = message["wait"]
        if message["hurry"]:
            self.site.hurry, self.site.children.grace = True, 0
        self._end(message["status"], message["reason"])

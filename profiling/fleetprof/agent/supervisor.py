"""The detached process that owns one run on one host. Every command may safely come twice."""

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

    from ..protocol.wire import Message
    from .capping import Cap
    from .loop import Job, Steps
    from .peers import Peer
    from .scratch import Scratch

_ORPHAN_SECONDS = 60
_FULL_BYTES = 64 << 10
_LINGER_SECONDS = 5


class Supervisor:
    def __init__(self, scratch: Scratch, plan: Message, door: socket.socket, keeper: int) -> None:
        events = loop.Loop(self._on_error)
        self._server = Server(door, scratch, events, self._on_message)
        journal = Journal(scratch.path, self._server.publish, plan.get("seen", 0))
        census = processes.Census(scratch.about["tag"], (keeper, os.getpid()))
        self.site = Site(scratch, plan, events, journal, census, self._server.publish_live)
        self._units: dict[str, tuple[Unit, Job]] = {}
        self._known: set[str] = set()  # commands that must not be obeyed twice
        self._expected: dict[str, Message] = {}
        self._windows: list[Message] = []
        self._last_mark: Job | None = None
        self._cap: Cap | None = None
        self._ending: tuple[str, str] | None = None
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
            self._ending = ("lost", "recovery")
        job = self.site.loop.start(self._life(main(self.site) if main else self._run()))
        self.site.loop.run(job, self._server.flush)

    def _life(self, main: Steps[None]) -> Steps[None]:
        from .closing import close

        yield from loop.together([self.site.loop.start(main)])
        usage = resource.getrusage(resource.RUSAGE_SELF)
        assert self._ending
        yield from close(self.site, self._ending[1], usage.ru_utime + usage.ru_stime)
        self._server.flush()
        yield from loop.until(
            lambda: not any(peer.unsent for peer in self._server.peers), _LINGER_SECONDS
        )

    def _run(self) -> Steps[None]:
        site = self.site
        if site.plan.get("tune"):
            from . import settings

            try:
                settings.tune(site.holder, site.plan["tune"], site.plan["sysfs"])
            except (OSError, files.Refusal) as error:
                site.journal.add("refused", text=files.explain(error))
                self._end("killed", "a setting could not be changed")
        site.journal.add("begun")
        deadline = loop.now() + site.plan["timeout"]
        attended = loop.now()
        while not (yield from loop.until(lambda: self._ending, min(2, deadline - loop.now()))):
            if self._server.roles() or any(not u.spec.get("idle") for u, _ in self._units.values()):
                attended = loop.now()
            if loop.now() >= deadline:
                self._end("timeout", f"the run timed out after {site.plan['timeout']:g} s")
            elif loop.now() - attended > _ORPHAN_SECONDS:
                self._end("killed", "its controller was gone")
            elif not self._has_room():
                self._end("killed", "there was no room for its data")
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

    def _problem(self, text: str) -> None:
        if text not in self._problems:
            self._problems.add(text)
            self.site.journal.add("problem", text=text)

    def _end(self, status: str, reason: str) -> None:
        if self._ending is None:
            self._ending = (status, reason)
            self.site.journal.add("ending", status=status, reason=reason)
            if self._cap:
                self._cap.end()
            for unit, _ in self._units.values():
                # A service that is stopped in good order has done what it was there for.
                is_fine = status == "ok" or unit.spec["background"]
                unit.stop("ok" if is_fine else status, reason)

    def _on_error(self, error: Exception) -> None:
        self._problem(files.explain(error))
        self._end("killed", "the agent failed")

    def _on_signals(self, numbers: bytes) -> None:
        if signal.SIGTERM in numbers:
            # Slurm, or a shutdown. KILL follows, usually after 30 s.
            self.site.wait = min(self.site.wait, 10)
            self._end("killed", "the host's agent was told to terminate")
        self.site.children.notice_ends()

    def _on_message(self, peer: Peer, message: Message) -> None:
        op = message.get("op")
        if op is None:
            peer.inbox.append(message)
            return
        once = message.get("once")
        if once not in self._known:
            if once:
                self._known.add(once)
            try:
                getattr(self, "_op_" + op)(peer, message)
            except Exception as error:
                self._on_error(error)
        if "ack" in message:
            peer.send({"ack": message["ack"]})

    def _op_follow(self, peer: Peer, message: Message) -> None:
        peer.unsent += self.site.journal.after(message["seen"])
        peer.role = message["role"]
        peer.send({"caught_up": True})

    def _op_status(self, peer: Peer, message: Message) -> None:
        peer.send({"roles": self._server.roles()})

    def _op_prepare(self, peer: Peer, message: Message) -> None:
        self._add(message["unit"])

    def _add(self, spec: Message) -> Unit:
        if "cwd" in spec:
            from .launched import Launched

            unit: Unit = Launched(self.site, spec)
        else:
            unit = (Attached if "attach" in spec else Unit)(self.site, spec)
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

    def _op_release(self, peer: Peer, message: Message) -> None:
        for unit in self._named(message["units"]):
            if unit.release_at is None:
                unit.release_at, unit.hush = message["at"], message.get("hush", 0.0)

    def _op_measure(self, peer: Peer, message: Message) -> None:
        for unit in self._named(message["units"]):
            unit.measure()

    def _op_stop(self, peer: Peer, message: Message) -> None:
        for unit in self._named(message["units"]):
            unit.stop(message["status"], message["reason"])
            unit.result.update(message.get("result", {}))  # of a task that ran as ranks

    def _op_sweep(self, peer: Peer, message: Message) -> None:
        self.site.loop.start(self._between_rounds(message))

    def _between_rounds(self, message: Message) -> Steps[None]:
        census = self.site.children.census
        kept = {family for unit, _ in self._units.values() for family in unit.families()}
        yield from self.site.children.end(set(census.take(thorough=True).values()) - kept)
        if message["drop_caches"]:
            from . import settings

            try:
                settings.drop_caches()
            except OSError as error:
                self.site.journal.add("refused", text="tune: " + files.explain(error))
        self.site.journal.add("swept")

    def _op_mark(self, peer: Peer, message: Message) -> None:
        self._last_mark = self.site.loop.start(self._mark(message, self._last_mark))

    def _mark(self, message: Message, previous: Job | None) -> Steps[None]:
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
            if "cwd" in unit.spec and "task" not in unit.spec["about"]
        }
        at = loop.now() if begins else at
        for unit in units if begins else ():
            unit.stamp(at)
        self.site.journal.add("mark", window=window["id"], begins=begins, at=at, output=sizes)

    def _op_expect(self, peer: Peer, message: Message) -> None:
        from .callers import install_stub

        install_stub(self.site)
        self._expected[message["job"]] = message
        self.site.journal.add("expecting", job=message["job"])

    def _op_unexpect(self, peer: Peer, message: Message) -> None:
        for spec in self._expected.pop(message["job"], {}).get("ranks", {}).values():
            self.site.journal.add("unit", unit=spec["id"], background=False, **spec["about"])
            self.site.journal.add("done", unit=spec["id"], **message["result"])

    def _op_call(self, peer: Peer, message: Message) -> None:
        from .callers import enrol
        from .launched import Launched

        job = self._expected.get(message["job"], {})
        enrol(self.site, message, job.get("adopt", False))
        spec = job.get("ranks", {}).pop(str(message["rank"]), None)
        units = [self._add(spec)] if spec else [] if job else self._named([message["job"]])
        if units and isinstance(units[0], Launched) and not (units[0].caller or units[0].stopping):
            units[0].caller = peer
        else:
            peer.send({"exit": 0 if job.get("hello") else 1})

    def _op_cap(self, peer: Peer, message: Message) -> None:
        from .capping import Cap

        self._cap = self._cap or Cap(self.site)
        self._cap.renew(message["lease"])
        if "percent" in message and not self._ending:
            self._cap.set(message["percent"], message["action"])

    def _op_finish(self, peer: Peer, message: Message) -> None:
        if message.get("wait") is not None:
            self.site.wait = message["wait"]
        if message.get("hurry"):
            self.site.hurry, self.site.children.grace = True, 0
        self._end(message["status"], message["reason"])

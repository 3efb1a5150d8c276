"""The life of one app on one host: set up, hold at the gate, run, stop, tear down, fetch."""

from __future__ import annotations

import os

from ..protocol import wire
from . import files, gate, loop
from .unit import Unit

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol.causes import Reason
    from ..protocol.workloads import LaunchedSpec
    from .children import Child
    from .loop import Steps
    from .peers import Peer
    from .processes import Process
    from .site import Site
    from .stamps import Stamper

_GATE_SECONDS = 60
_TEARDOWN_SECONDS = 600
_COLLECTOR_HEAD_START = 5


class Launched(Unit):
    spec: LaunchedSpec

    def __init__(self, site: Site, spec: LaunchedSpec) -> None:
        super().__init__(site, spec)
        self.cwd = site.scratch.work + "/" + spec["cwd"]
        self.caller: Peer | None = None  # a launcher's stub, which is then the app's parent
        self.is_ready = False
        self.has_begun = False
        self._child: Child | None = None
        self._families: set[int] = set()
        self._stampers: list[Stamper] = []
        self._gate: gate.Gate | None = None
        self._note_path = f"{site.scratch.path}/unfinished/{self.id.replace('/', '%')}"

    def run(self) -> Steps[None]:
        self._make_room()
        if "setup.sh" in self.spec["scripts"]:
            self.result["setup"] = loop.now()
            code = yield from self.run_step("setup", self.spec["timeout"] or loop.FOREVER)
            if code != 0 and not self.stopping:
                words = files.tail(self.folder + "/setup.log", 300).rpartition("\n")[2]
                self.result["exit"] = None if self.spec["about"]["task"] is None else code
                if code is None:
                    self.fail({"cause": "setup-timeout", "words": words})
                else:
                    self.fail({"cause": "setup-failed", "code": code, "words": words})
                return
        if self.stopping:
            self.fail(self.stopping[1], "killed")
            return
        if "launch.sh" not in self.spec["scripts"]:  # it only prepares this host for an MPI job
            yield from super().run()
            self._note_stop()
            return
        yield from self._launch()
        if self._child and (yield from self._pass_gate(self._child)):
            yield from self._watch(self._child)

    def _make_room(self) -> None:
        scratch = self.site.scratch
        scratch.make(self.cwd)
        self.has_begun = True
        for name in self.spec["links"]:
            if not os.path.islink(self.cwd + "/" + name):
                os.symlink("../" + name, self.cwd + "/" + name)
        for name, text in self.spec["rendered"].items():
            path = self.cwd + "/" + name
            scratch.make(os.path.dirname(path))
            files.write(path, os.fsencode(text), 0o755 if text.startswith("#!") else 0o644)
            scratch.hand_over(path)
        if "teardown.sh" in self.spec["scripts"] or self.spec["fetch"]:
            # For whoever takes over if this supervisor is killed.
            scratch.make(os.path.dirname(self._note_path))
            files.write(self._note_path, wire.encode(self.spec), 0o600)

    def run_step(self, name: str, seconds: float, stoppable: bool = True) -> Steps[int | None]:
        """Run `<name>.sh` as the app's user. None: it had to be ended."""
        log = files.appender(f"{self.folder}/{name}.log")
        child = self._start(name, {1: log, 2: log})
        yield from loop.until(
            lambda: child.has_ended() or self.site.hurry or (stoppable and self.stopping), seconds
        )
        code = child.code
        if code is None:
            yield from self.site.children.end({child.family}, self.id)
        return code

    def _start(self, name: str, fds: dict[int, int]) -> Child:
        script = f"{self.folder}/{name}.sh"
        child = self.site.start_app(script, self.spec["env"], fds, self.cwd, self.spec["sudo"])
        self._families.add(child.family)
        return child

    def _launch(self) -> Steps[None]:
        wrapper = next(
            (c for c in self.spec["collectors"] if c["kind"] == "tool" and c["mode"] == "wrapping"),
            None,
        )
        if wrapper:
            from .collecting import start_wrapper

            yield from start_wrapper(self, wrapper)
            if self.result["status"] != "ok":
                return
        fds = {1: self._output("stdout"), 2: self._output("stderr")}
        if self.spec["gated"]:
            self._gate = gate.Gate(self.site.loop)
            fds[gate.FD] = self._gate.their_fd
        self.result["start"] = loop.now()
        if self.caller:
            from .callers import start_through

            self._child = yield from start_through(self.caller, self, fds)
            self._families.add(self._child.family)
        else:
            self._child = self._start("launch", fds)
        self.pid = self._child.pid
        if self.spec["collectors"]:
            self._child.keep_zombie = True
            self.site.children.reaped_cpu[self._child.family] = 0.0

    def _output(self, name: str) -> int:
        if self.spec["clock_shift"] is None:
            return files.appender(f"{self.folder}/{name}")
        from .stamps import Stamper

        stamper = Stamper(self.site.loop, f"{self.folder}/{name}", self.spec["clock_shift"])
        self._stampers.append(stamper)
        return stamper.their_fd

    def is_called_off(self) -> bool:
        return bool(self.stopping or (self._child and self._child.has_ended()))

    def _pass_gate(self, child: Child) -> Steps[bool]:
        held = self._gate
        if held:
            self.result["start"] = None
            yield from loop.until(lambda: held.pid or self.is_called_off(), _GATE_SECONDS)
            self.pid = held.pid
            if (held.pid or self.stopping) and (yield from self.arm()):
                held.open()
                self.site.loop.still_until = self.hush
                yield from self.begin_measuring()
                yield from loop.sleep(self.hush - loop.now())
                held.listen()
                yield from loop.until(lambda: held.is_closed, _GATE_SECONDS)
            held.close()
            if held.passed is None:
                yield from loop.until(child.has_ended, 1)
                words = files.tail(self.folder + "/stderr", 300).replace("\n", " ")
                words = words or "its script never reached the gate"
                self.fail({"cause": "launch-failed", "words": words})
                return False
            self.result["start"] = held.passed
        return True

    def _watch(self, child: Child) -> Steps[None]:
        start, rule = self.result["start"], self.spec["ready"]
        assert start is not None
        self.site.journal.add({"e": "started", "unit": self.id, "at": start, "pid": self.pid})
        timeout = self.spec["timeout"] or loop.FOREVER
        lifetime = self.spec["lifetime"] or loop.FOREVER
        deadline = start + min(timeout, lifetime)
        is_service = rule is not None
        if rule:
            from . import readiness

            missing = yield from readiness.wait(self, rule)
            if missing:
                self.stop(
                    "failed", {"cause": "not-ready", "seconds": rule["timeout"], "words": missing}
                )
            elif self.is_ready:
                self.site.journal.add({"e": "ready", "unit": self.id})
        yield from loop.until(self.is_called_off, deadline - loop.now())
        # A service that has put itself in the background lives as long as its children do.
        while self.is_running() and not self.stopping and loop.now() < deadline:
            yield from loop.until(lambda: self.stopping, min(0.25, deadline - loop.now()))
        if self.is_running():
            if lifetime < timeout:
                self.stop("ok", {"cause": "over"})
            self.stop("timeout", {"cause": "timeout", "seconds": timeout})
            self.result["end"] = loop.now()
            self._note_stop()
        else:
            backgrounded = is_service and child.code == 0 and self.is_ready
            self.result["end"] = loop.now() if backgrounded else child.ended
            self.result["exit"] = child.code
            if is_service or child.code:
                self.fail(self._why_it_ended(child.code or 0, is_service))
        if self.spec["about"]["task"] is None:
            self.site.journal.add({"e": "exited", "unit": self.id, **self.result})  # type: ignore[typeddict-item]

    def _note_stop(self) -> None:
        if self.stopping and self.stopping[0] != "ok":
            self.fail(self.stopping[1], self.stopping[0])

    def _why_it_ended(self, code: int, is_service: bool) -> Reason:
        for stamper in self._stampers:
            stamper.drain()
        # Open MPI ends its messages with a line of dashes.
        words = files.tail(self.folder + "/stderr", 300).rstrip("-\n").rpartition("\n")[2]
        reason: Reason = {
            "cause": "exited",
            "code": code,
            "words": words.replace(self.folder + "/", ""),
        }
        if is_service:
            reason["cause"] = "exited-needed" if self.is_ready else "exited-unready"
        return reason

    def is_running(self) -> bool:
        if self._child is None or not self._child.has_ended():
            return self._child is not None
        is_daemon = self.spec["ready"] is not None and self._child.code == 0
        return is_daemon and any(not process.zombie for process in self.tree())

    def tree(self) -> list[Process]:
        return self.site.children.census.members(self._child.family) if self._child else []

    def families(self) -> set[int]:
        return super().families() | self._families

    def cpu_seconds(self, tree: list[Process]) -> float:
        reaped = self.site.children.reaped_cpu.get(self._child.family, 0.0) if self._child else 0.0
        return super().cpu_seconds(tree) + reaped

    def wrap_up(self) -> Steps[None]:
        children, child = self.site.children, self._child
        must_end = self.is_running() or self.result["end"] is None
        flushing = self.stop_collectors()
        yield from loop.until(
            lambda: self.site.hurry or all(one.has_let_go() for one in self.collectors),
            _COLLECTOR_HEAD_START,
        )
        if child:
            if must_end:
                yield from children.end({child.family}, self.id)
                yield from loop.until(child.has_ended, 1)
                if self.result["start"] is not None and self.result["status"] != "ok":
                    self.result["exit"] = child.code
            children.reaped_cpu.pop(child.family, None)
            children.let_go(child)
        if self.caller:
            self.caller.send({"e": "leave", "code": 1})
        yield from loop.together(flushing)
        if self.has_begun:
            yield from self.tear_down()
        if self.spec["sweep"] and (self.caller or children.may_live_on(self._families)):
            yield from children.end(self._families, self.id)
        for stamper in self._stampers:
            stamper.drain()

    def tear_down(self) -> Steps[None]:
        """In a hurry the note is left, so that whoever attaches next does this."""
        if self.site.hurry:
            return
        try:
            if "teardown.sh" in self.spec["scripts"]:
                code = yield from self.run_step("teardown", _TEARDOWN_SECONDS, stoppable=False)
                if code is None and self.site.hurry:
                    return
                if code != 0:
                    how = "was cut short" if code is None else f"exited {code}"
                    self.result["note"] = f"teardown {how}; see teardown.log"
            if self.spec["fetch"]:
                from .fetch import gather

                about = self.spec["about"]
                may_change = about["round"] is not None or about["task"] is not None
                missed = gather(self.cwd, self.spec["fetch"], self.folder, may_change)
                self.result["unmatched"] = missed
            if "teardown.sh" in self.spec["scripts"] or self.spec["fetch"]:
                files.remove(self._note_path)
        except OSError as error:
            self.site.journal.add({"e": "problem", "text": f"{self.id}: {files.explain(error)}"})

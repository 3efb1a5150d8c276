"""The life of one app on one host: set up, hold at the gate, run, stop, tear down, fetch."""

import re
import signal

from fleetprof.agent import files, loop
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.children import Child
from fleetprof.agent.processes.procfs import Process
from fleetprof.agent.supervise import callers, gate, readiness
from fleetprof.agent.supervise.context import HostContext
from fleetprof.agent.supervise.peers import Peer
from fleetprof.agent.supervise.sandbox import Sandbox
from fleetprof.agent.supervise.workload import Workload
from fleetprof.protocol import SHELL_OBITUARY
from fleetprof.protocol.causes import Due, Reason, Status
from fleetprof.protocol.events import Moment, OutputSizes
from fleetprof.protocol.workloads import LaunchedSpec, Readiness

TYPE_CHECKING = False
if TYPE_CHECKING:
    from fleetprof.agent.supervise.flagged import Flagged
    from fleetprof.agent.tools.process import ToolProcess

_GATE_SECONDS = 60
_WRAPPER_SECONDS = 120
_COLLECTOR_HEAD_START = 5


class Launched(Workload):
    spec: LaunchedSpec

    def __init__(self, host: HostContext, spec: LaunchedSpec) -> None:
        super().__init__(host, spec)
        self.is_measured_from_gate = not spec["deferred"]
        self.caller: Peer | None = None  # a launcher's stub, which is then the app's parent
        self._sandbox = Sandbox(host, spec)
        self._is_ready = False
        self._child: Child | None = None
        self._flagged: Flagged | None = None
        self._sizes: OutputSizes = {}
        if spec["has_patterns"]:
            self.result["output"] = self._sizes

    def run(self) -> loop.Steps[None]:
        self._sandbox.make()
        if "setup.sh" in self.spec["scripts"]:
            yield from self._set_up()
        yield from self._sandbox.note_contents()
        if self.stopping:
            self.fail(self.stopping[1], "killed")
        for one in self.recordings if self.result["status"] == "ok" else ():
            from fleetprof.agent.tools.process import ToolProcess

            if isinstance(one, ToolProcess) and one.spec["mode"] == "wrapping":
                yield from self._start_wrapper(one)
        if self.result["status"] != "ok":
            return
        if "launch.sh" in self.spec["scripts"]:
            yield from self._launch()
        else:  # it only prepares this host for an MPI job
            yield from super().run()
            self._note_stop()

    def _set_up(self) -> loop.Steps[None]:
        self.result["setup"] = loop.now()
        seconds = self.spec["timeout"] or loop.FOREVER
        self.due = self._due(loop.now() + seconds, "failed", {"cause": "setup-timeout"})
        code = yield from self._sandbox.run("setup", seconds, lambda: self.stopping)
        self.due = None
        if code != 0 and not self.stopping:
            words = files.tail(self.folder + "/setup.log").rpartition("\n")[2]
            self.result["exit"] = None if self.spec["about"]["task"] is None else code
            if code is None:
                self.fail({"cause": "setup-timeout", "words": words})
            else:
                self.fail({"cause": "setup-failed", "code": code, "words": words})

    def _start_wrapper(self, tool: "ToolProcess") -> loop.Steps[None]:
        """Start a collector that launches the app itself, and wait for its stub to call."""
        callers.install_stub(self.host.scratch)
        yield from tool.arm()
        yield from loop.until(
            lambda: self.caller or tool.has_ended() or self.stopping, _WRAPPER_SECONDS
        )
        if self.caller is None and tool.spec["required"]:
            self.fail({"cause": "not-wrapped", "name": tool.spec["name"]}, "killed")

    def _launch(self) -> loop.Steps[None]:
        for spec, one in zip(self.spec["collectors"], self.recordings):
            if spec.get("removes_maps"):
                from fleetprof.agent.supervise import flagged

                self._flagged = flagged.Flagged(self.host, self._sandbox, one)
        fds = {1: self._output("stdout"), 2: self._output("stderr")}
        held = gate.Gate(self.loop) if self.spec["gated"] else None
        if held:
            fds[gate.FD] = held.their_fd
        began = loop.now()
        if self.caller:
            child = yield from callers.start_through(self.host, self.caller, self._sandbox, fds)
        else:
            child = self._sandbox.start("launch", fds)
        self._child, self.pid = child, child.pid
        child.keep_zombie = bool(self.recordings)
        self.host.children.reaped_cpu[child.family] = 0.0
        start = (yield from self._pass_gate(held, child)) if held else began
        if start is not None:
            self.note_start(start)
            yield from self._watch(child, start)

    def _output(self, name: str) -> int:
        # Tasks are too many to have two more files each.
        is_timed = "output" in self.result and self.spec["about"]["task"] is None
        return self.host.output.open(f"{self.folder}/{name}", self.spec["clock_shift"], is_timed)

    def _note_sizes(self, moment: Moment) -> loop.Steps[None]:
        if "output" in self.result:
            yield from self.host.output.flush()
            self._sizes[moment] = self.output_sizes()

    def measure(self) -> loop.Steps[None]:
        if self.spec["deferred"] and "measuring" not in self._sizes:
            yield from self._note_sizes("measuring")
        yield from super().measure()

    def _due(self, at: float, status: Status, reason: Reason) -> Due | None:
        is_ever = at < loop.FOREVER
        return {"at": at, "unit": self.id, "status": status, "reason": reason} if is_ever else None

    def is_called_off(self) -> bool:
        return bool(self.stopping or (self._child and self._child.has_ended()))

    def _pass_gate(self, held: gate.Gate, child: Child) -> loop.Steps[float | None]:
        """When it went through, if it did."""
        yield from loop.until(lambda: held.pid or self.is_called_off(), _GATE_SECONDS)
        self.pid = held.pid
        if (held.pid or self.stopping) and (yield from self.arm()):
            if self._flagged and held.pid:
                self._flagged.at_gate(held.pid)
            held.open()
            self.loop.quiet_until = self.quiet_until
            yield from self.begin_measuring()
            yield from loop.sleep(self.quiet_until - loop.now())
            held.listen()
            yield from loop.until(lambda: held.is_closed, _GATE_SECONDS)
        held.close()
        if held.passed is None:
            yield from loop.until(child.has_ended, 1)
            yield from self.host.output.flush()
            words = files.tail(self.folder + "/stderr") or "its script never reached the gate"
            self.fail({"cause": "launch-failed", "words": words.replace("\n", " ")})
        return held.passed

    def _watch(self, child: Child, start: float) -> loop.Steps[None]:
        timeout = self.spec["timeout"] or loop.FOREVER
        lifetime = self.spec["lifetime"] or loop.FOREVER
        deadline = start + min(timeout, lifetime)
        late: Reason = {"cause": "timeout", "seconds": timeout}
        if self.spec["ready"] and self.spec["ready"]["by"] == "starting":
            self._note_ready()
        elif self.spec["ready"]:
            yield from self._await_ready(self.spec["ready"], start + timeout)
        self.due = self._due(start + timeout, "timeout", late)
        yield from loop.until(self.is_called_off, deadline - loop.now())
        # A service that has put itself in the background lives as long as its children do.
        while self._is_running() and not self.stopping and loop.now() < deadline:
            yield from loop.until(lambda: self.stopping, min(0.25, deadline - loop.now()))
        self.due = None
        if self._is_running():
            if lifetime < timeout:
                self.stop("ok", {"cause": "over"})
            self.stop("timeout", late)
            self.result["end"] = loop.now()
            self._note_stop()
            yield from self._note_sizes("measured")
        else:
            was_daemon = child.code == 0 and self._is_ready
            self.result["end"] = loop.now() if was_daemon else child.ended
            self.result["exit"], self.has_exited = child.code, True
            if self.spec["ready"] or child.code:
                yield from self.host.output.flush()
                self.fail(self._why_it_ended(child.code or 0))
        if self.spec["about"]["task"] is None:
            self.journal.add({**self.result, "e": "exited"})

    def _await_ready(self, rule: Readiness, last_moment: float) -> loop.Steps[None]:
        began, pause, log = loop.now(), 0.005, None
        deadline = began + rule["timeout"]
        late: Reason = {"cause": "not-ready", "seconds": rule["timeout"]}
        self.due = self._due(deadline, "failed", late)
        if rule["by"] == "log":
            log = readiness.Log(self.host.children, self.folder, rule["text"], rule["timeout"])

        def has_news() -> object:
            return self.stopping or (log and log.searcher.has_ended())

        while self._is_running() and not self.stopping and loop.now() < last_moment:
            if rule["by"] == "port":
                missing = readiness.port_missing(int(rule["text"]), self.tree())
            elif log:
                missing = log.missing()
            else:
                left = min(deadline, last_moment) - loop.now()
                code = yield from self._sandbox.run("ready", left, lambda: self.stopping)
                missing = None if code == 0 else "its ready command still fails"
            if missing is None:
                self._note_ready()
                break
            if loop.now() >= deadline or (log and log.searcher.has_ended()):
                waited = min(rule["timeout"], round(loop.now() - began, 1))
                seconds = rule["timeout"] if loop.now() >= deadline else waited
                self.stop("failed", {**late, "seconds": seconds, "words": missing})
                self.result["output"] = self._sizes  # its goodbye must not hide why it was late
            yield from loop.until(has_news, pause)
            pause = min(1.3 * pause, 0.25)
        if log:
            log.searcher.signal(signal.SIGKILL)
            yield from loop.until(log.searcher.has_ended, 5)

    def _note_ready(self) -> None:
        self._is_ready = True
        self.journal.add({"e": "ready", "unit": self.id})

    def _note_stop(self) -> None:
        if self.stopping and self.stopping[0] != "ok":
            self.fail(self.stopping[1], self.stopping[0])

    def _why_it_ended(self, code: int) -> Reason:
        said = re.sub(SHELL_OBITUARY, "", files.tail(self.folder + "/stderr", 4096))
        # Open MPI ends its messages with a line of dashes.
        last = said.rstrip("-\n").rpartition("\n")[2][-300:]
        words = last.replace(self.folder + "/", "")
        reason: Reason = {"cause": "exited", "code": code, "words": words}
        if self.spec["ready"]:
            reason["cause"] = "exited-needed" if self._is_ready else "exited-unready"
        return reason

    def _is_running(self) -> bool:
        if self._child is None or not self._child.has_ended():
            return self._child is not None
        is_daemon = self.spec["ready"] is not None and self._child.code == 0
        return is_daemon and any(not process.zombie for process in self.tree())

    def tree(self) -> list[Process]:
        return self.host.census.members(self._child.family) if self._child else []

    def families(self) -> set[int]:
        return super().families() | self._sandbox.families

    def reaped_cpu(self) -> float:
        return self.host.children.reaped_cpu.get(self._child.family, 0.0) if self._child else 0.0

    def wrap_up(self) -> loop.Steps[None]:
        children, child, sandbox = self.host.children, self._child, self._sandbox
        must_end = self._is_running() or self.result["end"] is None
        if self._flagged and child:
            self._flagged.before_recording_ends(child.family)
        flushing = self.stop_recordings()
        yield from loop.until(
            lambda: self.host.patience.hurry or all(one.has_let_go() for one in self.recordings),
            _COLLECTOR_HEAD_START,
        )
        if child:
            if must_end:
                if "measured" in self._sizes:
                    yield from self._note_sizes("signalled")
                yield from children.end({child.family}, self.id)
                yield from loop.until(child.has_ended, 1)
                if self.has_started and self.result["status"] != "ok":
                    self.result["exit"] = child.code
            children.let_go(child)
        if self.caller:
            # The stub reaps it, but not before it is told to leave.
            ended = procfs.look_up(child.pid) if child else None
            if child and ended and self.caller.is_open:
                child.cpu = ended.cpu
                children.reaped_cpu[child.family] += ended.cpu
            self.caller.send({"e": "leave", "code": 1})
        yield from loop.together(flushing)
        yield from self.host.output.flush()
        yield from self.host.room.settle(self.folder)
        if sandbox.is_made:
            yield from sandbox.tear_down(self.result)
        if self.spec["sweep"] and (self.caller or children.may_live_on(sandbox.families)):
            yield from children.end(sandbox.families, self.id)
            yield from self.host.output.flush()
            children.notice_ends()
        if self._flagged:
            self._flagged.after_recording()
        if child:
            # What it has left running has used time too.
            left = [] if self.spec["sweep"] else self.tree()
            used = children.reaped_cpu.pop(child.family)
            if child.cpu is not None and child.family not in children.undercounted:
                self.result["cpu"] = round(used + sum(p.cpu for p in left if p.pid != child.pid), 6)
        yield from sandbox.keep_results()

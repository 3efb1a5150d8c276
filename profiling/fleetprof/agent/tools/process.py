"""A collector that is a program: perf, VTune, pmrep, py-spy, or the user's own."""

import os
import re
import signal
from contextlib import suppress

from fleetprof.agent import files, loop
from fleetprof.agent.errors import explain
from fleetprof.agent.processes import procfs
from fleetprof.agent.processes.children import Child
from fleetprof.agent.tools import intervals
from fleetprof.agent.tools.aiming import Aim, missed_newcomers
from fleetprof.agent.tools.control import Control
from fleetprof.agent.tools.pipeline import Pipeline
from fleetprof.agent.tools.recording import LiveFeed, Recording, Subject
from fleetprof.agent.tools.runner import Runner
from fleetprof.agent.tools.slicing import Compactor, writer
from fleetprof.agent.tools.stopping import signal_tool
from fleetprof.protocol import HOST_UNIT, SLICES
from fleetprof.protocol.workloads import Step, ToolSpec

_ARM_SECONDS = 60
_ACK_SECONDS = 10
_APP_END_SECONDS = 20  # longer than ending an app can take
_WRAPPER_END_SECONDS = 3  # after that, it is following something that the app left behind
_DYING_SECONDS = 2  # for the kernel to free its memory and close its events
_MOST_MISSES = 3  # edges in a row at which it ends no interval, before it is asked no more
_NUDGE_SECONDS = 0.5
_RETIRE_SECONDS = 0.25  # so that ending a process does not hold up a window's opening
_MOST_RACES = 3


class ToolProcess(Recording):
    def __init__(
        self,
        subject: Subject,
        spec: ToolSpec,
        runner: Runner,
        window: str | None = None,
        compactor: Compactor | None = None,
    ) -> None:
        super().__init__(subject, spec, window)
        self.spec, self._runner, self._patience = spec, runner, runner.patience
        self._folder, self._log = runner.folder(self.key), runner.log(self.key)
        self._log_start = 0  # of the last try
        self._spawned = self._origin = 0.0
        self._child: Child | None = None
        self._control = Control(self.loop, self._on_ack)
        self._is_armed = self._is_enabled = self._has_stopped = False
        self._is_starting = self._is_watching = self._said_stopped = False
        self._env: dict[str, str] = {}
        self._aim: Aim | None = None
        self._targets: list[procfs.Process] = []  # of the last try
        self._joined_before: set[int] = set()
        self.ends_intervals = False  # on demand
        self._misses = 0
        self._compactor = compactor
        self._pipeline: Pipeline | None = None

    def has_ended(self) -> bool:
        return self._child is None or self._child.has_ended()

    def can_pause(self) -> bool:
        return self._is_armed and self._control.is_open()

    def has_let_go(self) -> bool:
        return self._has_stopped or super().has_let_go()

    def families(self) -> set[int]:
        own = {self._child.family} if self._child else set()
        return own | self._pipeline.families() if self._pipeline else own

    def can_give_way(self) -> bool:
        is_feeding = self.subject.live and self.spec["tail"]
        return self.spec["gives_way"] and self._is_armed and not (is_feeding or self.stopper)

    def give_way(self, switches: float) -> None:
        if self.can_give_way() and not self.has_ended():
            self._result["switches"] = round(switches)
            self.stop()

    def cut_short(self, why: str) -> None:
        if self.spec["mode"] != "wrapping":
            if self._child and self._is_enabled:
                super().cut_short(why)
            self.stop()
        elif self._is_armed and self._result["status"] == "ok" and not self.stopper:
            self._result.update({"status": "died", "words": why})
            self.loop.start(self._run_step("pause"))  # stopped, it would take the app along

    def arm(self) -> loop.Steps[None]:
        if self._child is None and not self.spec["late"]:
            yield from self._start()

    def enable(self) -> loop.Steps[None]:
        if self._is_enabled or self.stopper:
            return
        if self.spec["late"]:
            waiting = self.loop.start(self._start_late(self.spec["late"]))
            if self.key["window"] or self.subject.has_started:
                yield from loop.until(lambda: waiting.done or self._is_watching, _ARM_SECONDS)
        elif self._is_armed and "FLEETPROF_PAUSED" in self._env:
            if not (yield from self._run_step("resume")):
                self._result.update({"status": "died", "words": "it could not be resumed."})
        elif self._is_armed and (yield from self._command("enable")):
            self._result["enabled"] = loop.now()
        self._is_enabled = True

    def cut(self, window: str, begins: bool) -> loop.Steps[None]:
        """Stop counting for good, at an edge of a window."""
        self._result["cut"] = {"window": window, "begins": begins}
        # Woken by a command after its target has gone, perf would leave without its last counts.
        if self.has_target() and (yield from self._command("disable")):
            self._result["end"] = loop.now()
        self.loop.start(self._retire(_RETIRE_SECONDS if begins else 0))

    def end_interval(self) -> loop.Steps[float | None]:
        """The time of its row; None if none came."""
        if not (self._child and self._is_enabled) or self._misses >= _MOST_MISSES:
            return None
        path = f"{self._folder}/{self.spec['tail']}"
        time = yield from intervals.end(
            self._child.pid, path, lambda: self.has_ended() or self.stopper
        )
        self._misses = self._misses + 1 if time is None else 0
        return None if time is None else time + self._origin

    def has_target(self) -> bool:
        return self.subject.pid is None or os.path.exists(f"/proc/{self.subject.pid}")

    def _retire(self, seconds: float) -> loop.Steps[None]:
        yield from loop.until(lambda: self.stopper, seconds)
        self.stop()

    def _start_late(self, late: str) -> loop.Steps[None]:
        """For a tool that can attach only to the interpreter, which a launch script is not."""
        pattern = re.compile(late.encode())
        found: list[int] = []

        def has_appeared() -> bool:
            maps = ((p.pid, files.peek(f"/proc/{p.pid}/maps")) for p in self.subject.tree())
            found[:] = [pid for pid, text in maps if pattern.search(text)]
            self._is_watching = not found
            return bool(found or self.stopper)

        yield from loop.poll(has_appeared, loop.FOREVER, slowest=0.25)
        if found and not self.stopper:
            # Attach to the launch script if we can, so that later interpreters are seen too.
            below = {process.pid for process in procfs.with_descendants(self.subject.pid or 0)}
            yield from self._start(self.subject.pid if found[0] in below else found[0])

    def _start(self, pid: int | None = None) -> loop.Steps[None]:
        if self.spec["exclusive"] and not self._take_turn():
            return
        self._is_starting = True
        subject, fallbacks = self.subject, list(self.spec["fallbacks"])
        is_under_way = subject.is_attached or subject.has_started
        if self.spec["one_process"] and is_under_way:
            living = [one for one in subject.tree() if not one.zombie]
            if living:
                self._aim = Aim(living, subject.start_up)
                pid = self._aim.target.pid
        elif "resume" in self.spec["steps"] and subject.is_deferred and not self.key["window"]:
            self._env["FLEETPROF_PAUSED"] = "1"
        races = 0
        try:
            while True:
                self._spawn(pid or self.subject.pid, is_again=races > 0)
                yield from self._await_armed()
                yield from self._runner.output.flush()
                words = self._words()
                if self._pipeline and not self._is_armed and self.has_ended():
                    yield from self._pipeline.finish()
                if self._has_lost_a_race() and races < _MOST_RACES:
                    races += 1
                    continue
                fallback = next((f for f in fallbacks if re.search(f["when"], words)), None)
                if self._is_armed or not fallback or not self.has_ended() or self.stopper:
                    break
                fallbacks.remove(fallback)
                self._env.update(fallback["env"])
                self._result["notes"] = list({*self._result["notes"], *fallback["notes"]})
                self.spec = {**self.spec, "armed": fallback["armed"] or self.spec["armed"]}
                if fallback["script"]:
                    script = self._runner.script(self.key, ".sh")
                    files.write(script, os.fsencode(fallback["script"]))
        except OSError as error:
            words = explain(error)
        self._is_starting = False
        if self._is_armed:
            slices = writer(self._pipeline.folder) if self._pipeline else None
            self._note_armed(self._origin, slices)
            if slices and self._compactor:
                self._compactor.watch(self)
                self.loop.start(self._keep_flowing())
            if self.spec["mode"] == "in-parts" and self._child and self.can_pause():
                self.ends_intervals = intervals.can_end(self._child.pid)
            if self.spec["tail"] and self.subject.live:
                self.loop.start(self._follow(self.subject.live))
        elif not self.subject.is_called_off():
            if not words.strip() and self._child and self._child.code:
                words = f"it exited {self._child.code} without a word."
            self._note_unarmed(words)

    def _has_lost_a_race(self) -> bool:
        """perf gives up if one of its pids has ended by the time that it attaches."""
        has_failed = self.has_ended() and not (self._is_armed or self.stopper)
        return has_failed and len({one.is_alive() for one in self._targets}) > 1

    def _keep_flowing(self) -> loop.Steps[None]:
        while not (yield from loop.until(lambda: self.stopper or self.has_ended(), _NUDGE_SECONDS)):
            self._control.nudge()

    def _take_turn(self) -> bool:
        rival = self._runner.sole
        if (
            rival is None
            or rival.has_let_go()
            or (isinstance(rival, ToolProcess) and rival._is_over())
        ):
            self._runner.sole = self
            return True
        # One of an app's ranks or tasks stands for the others.
        self._required &= rival.subject.id.split("/")[0] != self.subject.id.split("/")[0]
        why = f"a host allows one such recording at a time, and {rival.subject.id} has it."
        self._note_unarmed(why + (" Record them in separate runs." if self._required else ""))
        return False

    def _is_over(self) -> bool:
        """Whether it has ended, or has said that it records no more."""
        if self.spec["stopped"] and not self._said_stopped:
            self._said_stopped = bool(re.search(self.spec["stopped"], self._words()))
        return self._said_stopped or self.has_ended()

    def _spawn(self, pid: int | None, is_again: bool) -> None:
        self._control.close()
        self._runner.scratch.make(self._folder)
        self._said_stopped = False
        self._log_start, self._spawned = files.size(self._log), loop.now()
        output = self.spec["stdout"]
        fds = {1: self._runner.output.open(f"{self._folder}/{output}")} if output else {}
        if "stream" in self.spec["steps"]:
            pid = None if self.subject.id == HOST_UNIT else self.subject.pid or 0
            self._pipeline = Pipeline(
                self._runner, self.key, pid, self.spec["removes_maps"], self.subject.is_attached
            )
            fds[1] = self._pipeline.inlet
        if self.spec["armed"]["by"] == "control":
            fds.update(self._control.open())
        # Those that a server has forked since the last try are likely to be as brief.
        known = self._targets if is_again else self.subject.tree()
        self._targets = [one for one in known if (one.is_alive() if is_again else not one.zombie)]
        living = [process.pid for process in self._targets]
        self._joined_before = set(self.subject.joined)
        # An app at its gate has yet to start its children, which the tool then inherits.
        is_under_way = self.subject.is_attached or self.subject.has_started
        self._env.update(
            FLEETPROF_PID=str(pid or ""),
            FLEETPROF_PIDS=",".join(map(str, living)) if is_under_way else str(pid or ""),
            FLEETPROF_UNIT=self.subject.id,
        )
        self._child = child = self._runner.start(self.key, ".sh", self._env, fds)
        process = procfs.look_up(child.pid)
        spec = self.spec
        self.journal.add(
            {
                **self.key,
                "e": "collector",
                "pid": child.pid,
                "start": process.start if process else None,
                "env": self._env,
                "spec": {"stop": spec["stop"], "steps": spec["steps"], "discard": spec["discard"]},
            }
        )

    def _await_armed(self) -> loop.Steps[None]:
        if self.spec["armed"]["by"] == "control":
            # An app at its gate adds nothing to the counts, so they may as well begin now.
            at_once = self.subject.is_measured_from_gate and not self.key["window"]
            verb = "enable" if at_once else self.spec["armed"]["text"] or "disable"
            self._is_armed = yield from self._command(verb, _ARM_SECONDS)
            self._is_enabled = self._is_armed and at_once
        else:

            def has_shown() -> bool:
                self._is_armed = self._shows_armed()
                return bool(self._is_armed or self.has_ended() or self.subject.stopping)

            yield from loop.poll(has_shown, _ARM_SECONDS, slowest=0.02)
            self._origin = loop.now()
            if not self._is_armed and self.has_ended():
                yield from self._runner.output.flush()  # its sign may be on its way to the file
                has_shown()
        if not self._is_armed:
            yield from loop.until(self.has_ended, 1)

    def _shows_armed(self) -> bool:
        sign = self.spec["armed"]
        assert self._child
        if sign["by"] == "log":
            return bool(re.search(sign["text"], self._words()))
        if sign["by"] == "file":
            return files.size(f"{self._folder}/{sign['text']}") > 0
        is_waiting = procfs.state(self._child.pid) == b"S"
        if sign["by"] == "descriptor":
            # An old perf opens its events long before it enables them, and only then rests.
            with suppress(PermissionError):
                return is_waiting and sign["text"] in " ".join(procfs.descriptors(self._child.pid))
            return False
        # With no sign to go by, it is under way once it first waits for something.
        if self._child.has_ended():
            return self._child.code == 0
        return is_waiting or loop.now() - self._spawned > 1

    def _words(self) -> str:
        start = max(self._log_start, files.size(self._log) - 65536)
        return os.fsdecode(files.read_from(self._log, start, 65536))

    def _command(self, verb: str, seconds: float = _ACK_SECONDS) -> loop.Steps[bool]:
        return self._control.send(verb, self.has_ended, seconds)

    def _on_ack(self) -> None:
        if not self._is_armed:
            self._origin = loop.now()

    def _follow(self, live: LiveFeed) -> loop.Steps[None]:
        path, offset = f"{self._folder}/{self.spec['tail']}", 0
        while True:
            is_last = self.has_ended()
            if is_last:
                yield from self._runner.output.flush()
            data = files.read_from(path, offset, 1 << 18)
            data = data[: data.rfind(b"\n") + 1]
            offset += len(data)
            # A paused perf has nothing to say, but pmrep's header comes before it is enabled.
            if data and (self._is_enabled or self.spec["armed"]["by"] != "control"):
                live.send(self.key, os.fsdecode(data), self._origin, self._result["enabled"])
            if is_last:
                return
            yield from loop.until(
                self.has_ended, live.to_beat(self.spec["interval"] if data else 0)
            )

    def _stop(self) -> loop.Steps[None]:
        yield from loop.until(lambda: not self._is_starting or self._patience.hurry)
        if self._is_dying():  # by itself, which must not pass for obeying us
            yield from loop.until(lambda: self.has_ended() or self._patience.hurry, _DYING_SECONDS)
        if self.has_ended():
            yield from self._runner.output.flush()  # its last words
        child = self._child
        if child is None:
            if self._result["status"] != "ok":
                self.journal.add(self._result)
            return
        process = procfs.look_up(child.pid)
        self._result["end"] = self._result["end"] or loop.now()
        if self._aim and self._is_armed:
            self._result["notes"] += self._aim.missed(self.subject.tree())
        elif self._is_armed and self.subject.joined:
            self.subject.tree()  # for their latest CPU times
            self._result["missed"] = missed_newcomers(self.subject.joined, self._joined_before)
        # One that waits for a command of ours has no reason to end by itself.
        has_died = child.code or (self.ends_intervals and child.has_ended())
        if self._is_armed and has_died and self.spec["mode"] != "wrapping":
            self._result.update(
                {"status": "died", "exit": child.code or None, "words": self._words()[-1500:]}
            )
        elif not child.has_ended():
            yield from self._ask_to_stop(child)
        if not (yield from self._await_end(child)) and self._is_armed:
            self._result.update({"status": "hung", "waited": self._patience.seconds})
        elif child.code == 128 + signal.SIGKILL and self._result["status"] == "ok":
            self._result.update({"status": "died", "exit": child.code})
        self._has_stopped = True
        yield from self._runner.children.end({child.family}, self.subject.id)
        self._control.close()
        is_folded = not self._pipeline or (yield from self._pipeline.finish())
        if self._pipeline and not self._is_armed:
            files.remove(self._runner.stem(self.key) + SLICES)
        elif self._pipeline and not is_folded and self._result["status"] == "ok":
            yield from self._runner.output.flush()
            self._result.update({"status": "died", "words": files.tail(self._pipeline.log)})
        if not (self._is_armed and self._is_enabled) and self._result["status"] == "ok":
            self._result["status"] = "unused"
        is_exact = child.cpu is not None and self._result["status"] == "ok"
        self._result["cpu"] = child.cpu if is_exact else process.cpu if process else None
        if self._pipeline and self._result["cpu"] is not None:
            self._result["cpu"] += self._pipeline.cpu()
        self.journal.add(self._result)

    def _is_dying(self) -> bool:
        process = None if self._child is None else procfs.look_up(self._child.pid)
        # A zombie with other threads has only lost its main one.
        return bool(process and (process.zombie or (process.is_exiting and process.state != b"Z")))

    def _await_end(self, child: Child) -> loop.Steps[bool]:
        # In a tool that has not shown that it obeys, progress may be no more than recording.
        if self.spec["armed"]["by"] != "control":
            if not self.spec["stopped"]:
                return (yield from self._patience.until(child.has_ended))
            began = loop.now()
            yield from loop.poll(
                lambda: (
                    self._is_over()
                    or self._patience.hurry
                    or loop.now() - began >= self._patience.seconds
                ),
                loop.FOREVER,
                slowest=0.02,
            )
            if not self._is_over():
                return False
        return (yield from self._runner.await_work(self.key, [child], 0))

    def _ask_to_stop(self, child: Child) -> loop.Steps[None]:
        def has_obeyed() -> bool:
            return self._is_over() or self._patience.hurry

        if self.spec["mode"] == "wrapping" and self.subject.has_started:
            # Stopping it would kill the app, which is to end in good order. It then ends too.
            if not self.subject.has_exited:
                yield from self._run_step("pause")
            self._has_stopped = True
            yield from loop.poll(
                lambda: has_obeyed() or self.subject.has_exited or self._is_app_gone(),
                _APP_END_SECONDS,
            )
            if (yield from loop.poll(has_obeyed, _WRAPPER_END_SECONDS)):
                return
        if self._is_armed and "stop" in self.spec["steps"]:
            stopping = self.loop.start(self._run_step("stop"))
            seconds = min(self._patience.seconds, _ACK_SECONDS)
            if not (yield from loop.poll(has_obeyed, seconds)) and stopping.done:
                child.signal(signal.SIGINT)
            self._has_stopped = True
        else:
            yield from signal_tool(child.pid, self.spec["stop"], child.signal, self.loop)

    def _is_app_gone(self) -> bool:
        return all(process.zombie for process in self.subject.tree())

    def _run_step(self, step: Step) -> loop.Steps[bool]:
        try:
            is_known = step in self.spec["steps"]
            return (
                is_known and (yield from self._runner.run(self.key, f".{step}.sh", self._env)) == 0
            )
        except OSError as error:
            self._result["notes"].append(explain(error))
            return False

"""A collector that is a program: perf, VTune, pmrep, py-spy, or the user's own."""

from __future__ import annotations

import os
import re
import signal

from . import files, loop, processes
from .collecting import Collector, blank_recording

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol.commands import WindowName
    from ..protocol.workloads import ToolSpec
    from .children import Child
    from .loop import Steps
    from .unit import Unit

_ARM_SECONDS = 60
_ACK_SECONDS = 10
_RETIRE_SECONDS = 0.25  # so that ending a process does not hold up a window's opening
_CONTROL_FD, _ACK_FD = 3, 4


class Recorder(Collector):
    def __init__(self, unit: Unit, spec: ToolSpec, window: str | None = None) -> None:
        super().__init__(unit, spec, window)
        self._log = f"{self.folder}/{self.name}.log"
        self._log_start = 0
        self._spawned = 0.0
        self._child: Child | None = None
        self._control = self._replies = -1
        self._asked = self._acked = 0
        self._is_armed = self._is_enabled = self._has_stopped = False
        self._is_starting = self._is_watching = False
        self.spec = spec
        self._result = blank_recording("ok")
        self._origin = 0.0
        self._env: dict[str, str] = {}

    def has_ended(self) -> bool:
        return self._child is None or self._child.has_ended()

    def can_pause(self) -> bool:
        return self._is_armed and self._control >= 0

    def has_let_go(self) -> bool:
        return self._has_stopped or super().has_let_go()

    def families(self) -> set[int]:
        return {self._child.family} if self._child else set()

    def arm(self) -> Steps[None]:
        if self._child is None and not self.spec["late"]:
            yield from self._start()

    def enable(self) -> Steps[None]:
        if self._is_enabled:
            return
        if self.spec["late"]:
            waiting = self.site.loop.start(self._start_late(self.spec["late"]))
            if self.window or self.unit.result["start"] is not None:
                yield from loop.until(lambda: waiting.done or self._is_watching, _ARM_SECONDS)
        elif self._is_armed and (yield from self._command("enable")):
            self._result["enabled"] = loop.now()
        self._is_enabled = True

    def cut(self, window: WindowName, begins: bool) -> Steps[None]:
        """Stop counting for good, at an edge of a window."""
        self._result["cut"] = {"window": window["id"], "begins": begins}
        # Woken by a command after its target has gone, perf would leave without its last counts.
        if self.has_target() and (yield from self._command("disable")):
            self._result["end"] = loop.now()
        self.site.loop.start(self._retire(_RETIRE_SECONDS if begins else 0))

    def has_target(self) -> bool:
        return self.unit.pid is None or os.path.exists(f"/proc/{self.unit.pid}")

    def _retire(self, seconds: float) -> Steps[None]:
        yield from loop.until(lambda: self._stopper, seconds)
        self.stopper()

    def _start_late(self, late: str) -> Steps[None]:
        """For a tool that can attach only to the interpreter, which a launch script is not."""
        pattern = re.compile(late.encode())
        found: list[int] = []

        def has_appeared() -> bool:
            maps = ((p.pid, files.read_bytes(f"/proc/{p.pid}/maps")) for p in self.unit.tree())
            found[:] = [pid for pid, text in maps if pattern.search(text)]
            self._is_watching = not found
            return bool(found or self._stopper)

        yield from loop.poll(has_appeared, loop.FOREVER, slowest=0.25)
        if found and not self._stopper:
            # From the script, so that interpreters that it starts later are seen too.
            below = {process.pid for process in processes.with_descendants(self.unit.pid or 0)}
            yield from self._start(self.unit.pid if found[0] in below else found[0])

    def _start(self, pid: int | None = None) -> Steps[None]:
        self._is_starting = True
        fallbacks = [one for one in self.spec["fallbacks"] for _ in range(one["tries"])]
        try:
            while True:
                self._spawn(pid or self.unit.pid)
                yield from self._await_armed()
                words = self._words()
                fallback = next((f for f in fallbacks if re.search(f["when"], words)), None)
                if self._is_armed or not fallback or not self.has_ended() or self._stopper:
                    break
                fallbacks.remove(fallback)
                self._env.update(fallback["env"])
                self._result["notes"] = list({*self._result["notes"], *fallback["notes"]})
                self.spec = {**self.spec, "armed": fallback["armed"] or self.spec["armed"]}
                if fallback["script"]:
                    script = f"{self.unit.folder}/{self.name}.sh"
                    files.write(script, os.fsencode(fallback["script"]))
        except OSError as error:
            words = files.explain(error)
        self._is_starting = False
        if self._is_armed:
            self.tell_recording(self._origin)
            if self.spec["tail"] and self.site.plan["live"]:
                self.site.loop.start(self._follow(self.site.plan["live"]))
        elif not self.unit.is_called_off():
            if not words.strip() and self._child and self._child.code:
                words = f"it exited {self._child.code} without a word."
            self._result.update({"status": "unarmed", "words": words})
            self.tell_unarmed(words)

    def _spawn(self, pid: int | None) -> None:
        self._close_control()
        self.site.scratch.make(self.folder)
        self._log_start, self._spawned = files.size(self._log), loop.now()
        fds = {2: files.appender(self._log)}
        output = self.spec["stdout"]
        fds[1] = files.appender(f"{self.folder}/{output}") if output else fds[2]
        if self.spec["armed"]["by"] == "control":
            fds[_CONTROL_FD], self._control = os.pipe()
            self._replies, fds[_ACK_FD] = os.pipe()
            self.site.loop.watch(self._replies, self._read_acks)
        living = [process.pid for process in self.unit.tree() if not process.zombie]
        is_under_way = self.unit.spec["kind"] == "attached" or self.unit.result["start"] is not None
        self._env.update(
            FLEETPROF_PID=str(pid or ""),
            # At its gate an app is one process, whatever wraps it.
            FLEETPROF_PIDS=",".join(map(str, living if is_under_way else [pid])),
            FLEETPROF_UNIT=self.unit.id,
        )
        script = f"{self.unit.folder}/{self.name}.sh"
        self._child = child = self.site.start_tool(script, self._env, fds, self.folder)
        process = processes.look_up(child.pid)
        spec = self.spec
        self.site.journal.add(
            {
                "e": "collector",
                "unit": self.unit.id,
                "collector": self.name,
                "window": self.window,
                "pid": child.pid,
                "start": process.start if process else None,
                "env": self._env,
                "spec": {"stop": spec["stop"], "steps": spec["steps"], "discard": spec["discard"]},
            }
        )

    def _await_armed(self) -> Steps[None]:
        if self.spec["armed"]["by"] == "control":
            # A launched app waits at its gate and costs nothing, so it need not be asked twice.
            spec = self.unit.spec
            at_once = spec["kind"] == "launched" and not (spec["deferred"] or self.window)
            self._is_armed = yield from self._command(
                "enable" if at_once else "disable", _ARM_SECONDS
            )
            self._is_enabled = self._is_armed and at_once
        else:

            def has_shown() -> bool:
                self._is_armed = self._shows_armed()
                return bool(self._is_armed or self.has_ended() or self.unit.stopping)

            yield from loop.poll(has_shown, _ARM_SECONDS, slowest=0.02)
            self._origin = loop.now()
        if not self._is_armed:
            yield from loop.until(self.has_ended, 1)

    def _shows_armed(self) -> bool:
        sign = self.spec["armed"]
        assert self._child
        if sign["by"] == "log":
            return bool(re.search(sign["text"], self._words()))
        if sign["by"] == "file":
            return files.size(f"{self.folder}/{sign['text']}") > 0
        folder = f"/proc/{self._child.pid}"
        is_waiting = files.read(folder + "/stat").rpartition(") ")[2][:1] == "S"
        if sign["by"] == "descriptor":
            # An old perf opens its events long before it enables them, and only then rests.
            links = (os.path.realpath(f"{folder}/fd/{n}") for n in files.names_in(folder + "/fd"))
            return is_waiting and any(sign["text"] in link for link in links)
        # With no sign to go by, it is under way once it first waits for something.
        return self._child.code == 0 or (is_waiting and not self._child.code) or self._is_overdue()

    def _is_overdue(self) -> bool:
        return not self.has_ended() and loop.now() - self._spawned > 1

    def _words(self) -> str:
        start = max(self._log_start, files.size(self._log) - 65536)
        return os.fsdecode(files.read_from(self._log, start, 65536))

    def _command(self, verb: str, seconds: float = _ACK_SECONDS) -> Steps[bool]:
        if self._control < 0 or self.has_ended():
            return False
        # perf takes one command from each read, so one at a time.
        yield from loop.until(lambda: self._acked >= self._asked or self.has_ended(), seconds)
        try:
            os.write(self._control, verb.encode() + b"\n")
        except OSError:
            return False
        asked = self._asked = self._asked + 1
        yield from loop.until(lambda: self._acked >= asked or self.has_ended(), seconds)
        return self._acked >= asked

    def _read_acks(self) -> None:
        data = os.read(self._replies, 4096)
        self._acked += data.count(b"\n")
        if not data:
            self._close_control()
        elif not self._is_armed:
            self._origin = loop.now()

    def _close_control(self) -> None:
        if self._control >= 0:
            self.site.loop.forget(self._replies)
            os.close(self._replies)
            os.close(self._control)
            self._control = self._replies = -1
            self._asked = self._acked

    def _follow(self, pace: float) -> Steps[None]:
        path, offset = f"{self.folder}/{self.spec['tail']}", 0
        while True:
            is_last = self.has_ended()
            data = files.read_from(path, offset, 1 << 18)
            data = data[: data.rfind(b"\n") + 1]
            offset += len(data)
            # A paused perf has nothing to say, but pmrep's header comes before it is enabled.
            if data and (self._is_enabled or self.spec["armed"]["by"] != "control"):
                self.site.live(
                    {
                        "e": "live",
                        "unit": self.unit.id,
                        "collector": self.name,
                        "text": os.fsdecode(data),
                        "origin": self._origin,
                        "since": self._result["enabled"],
                    }
                )
            if is_last:
                return
            # All of a host's files are read on one beat, so that they share a wake-up and a packet.
            beats = max(1, int(self.spec["interval"] / pace + 0.01)) if data else 1
            since_beat = (loop.now() - self.site.born) % pace
            yield from loop.until(self.has_ended, beats * pace - since_beat)

    def stop(self) -> Steps[None]:
        yield from loop.until(lambda: not self._is_starting or self.site.hurry)
        child = self._child
        if child is None:
            if self._result["status"] != "ok":
                self.tell_recorded(self._result)
            return
        process = processes.look_up(child.pid)
        self._result["end"] = self._result["end"] or loop.now()
        if self._is_armed and child.code and self.spec["mode"] != "wrapping":
            self._result.update(
                {"status": "died", "exit": child.code, "words": self._words()[-1500:]}
            )
        elif not child.has_ended():
            yield from self._ask_to_stop(child)
        if not (yield from self.site.patiently(child.has_ended)) and self._is_armed:
            self._result.update({"status": "hung", "waited": self.site.wait})
        elif child.code == 128 + signal.SIGKILL and self._result["status"] == "ok":
            self._result.update({"status": "died", "exit": child.code})
        self._has_stopped = True
        yield from self.site.children.end({child.family}, self.unit.id)
        self._close_control()
        if not (self._is_armed and self._is_enabled) and self._result["status"] == "ok":
            self._result["status"] = "unused"
        is_exact = child.cpu is not None and self._result["status"] == "ok"
        self._result["cpu"] = child.cpu if is_exact else process.cpu if process else None
        self.tell_recorded(self._result)

    def _ask_to_stop(self, child: Child) -> Steps[None]:
        if self.spec["mode"] == "wrapping" and self.unit.result["exit"] is not None:
            self._has_stopped = True  # it finishes by itself once the stub has left
            return
        if self._is_armed and "stop" in self.spec["steps"]:
            stopping = self.site.loop.start(self._run_stop_script())
            pattern = self.spec["stopped"] or "$^"
            yield from loop.poll(
                lambda: child.has_ended() or self.site.hurry or re.search(pattern, self._words()),
                min(self.site.wait, _ACK_SECONDS),
            )
            if stopping.done and not child.has_ended() and not re.search(pattern, self._words()):
                child.signal(signal.SIGINT)
            self._has_stopped = True
        else:
            child.signal(getattr(signal, "SIG" + self.spec["stop"]))

    def _run_stop_script(self) -> Steps[None]:
        script = f"{self.unit.folder}/{self.name}.stop.sh"
        try:
            yield from self.site.run_tool(script, self._env, self.folder, self._log)
        except OSError as error:
            self._result["notes"].append(files.explain(error))

"""What is measured: the whole host. attached.py adds daemons, and launched.py apps."""

import os

from fleetprof.agent import files, loop
from fleetprof.agent.errors import Refusal, explain
from fleetprof.agent.supervise.context import HostContext
from fleetprof.agent.supervise.switches import await_storm
from fleetprof.agent.tools.recording import Recording, Subject
from fleetprof.agent.tools.sampled import Sampled
from fleetprof.agent.tools.waiting import Waiting
from fleetprof.protocol import blanks
from fleetprof.protocol.causes import Due, Reason, Status
from fleetprof.protocol.commands import WindowName
from fleetprof.protocol.workloads import CollectorSpec, WorkloadSpec


class Workload(Subject):
    def __init__(self, host: HostContext, spec: WorkloadSpec) -> None:
        super().__init__(spec["id"], host.loop, host.journal, host.live)
        self.host, self.spec = host, spec
        self.folder = host.scratch.data + "/" + self.id
        self.release_at: float | None = 0.0 if spec["auto"] else None
        self.quiet_until = 0.0  # once it is released, the agent does no work before then
        self.result = blanks.done(self.id)
        self.recordings = [self._recording(one) for one in spec["collectors"]]
        self.due: Due | None = None
        self._measure_wanted = not spec["deferred"]

    def _recording(self, spec: CollectorSpec, part: str | None = None) -> Recording:
        """`part` is its folder, if it takes over from an earlier one."""
        host = self.host
        if spec["kind"] == "sampler":
            from fleetprof.agent import samplers

            sampler = samplers.named(spec["sampler"])
            return sampler(self, spec, host.scratch, host.census, host.orders["sysfs"], part)
        if spec["kind"] == "stacks":
            return Sampled(self, spec, host.sampler, host.compactor, part)
        if spec["kind"] == "waits":
            return Waiting(self, spec, host.recorder, host.orders["max_bytes"], part)
        if spec["kind"] == "interpreters":
            from fleetprof.agent.tools.interpreters import Interpreters

            return Interpreters(self, spec, host.compactor, lambda: host.open_windows, part)
        if spec["mode"] in ("continuous", "wrapping"):
            from fleetprof.agent.tools.process import ToolProcess

            return ToolProcess(self, spec, host.tools, part, host.compactor)
        from fleetprof.agent.tools.windows import InParts, PerWindow

        return (InParts if spec["mode"] == "in-parts" else PerWindow)(self, spec, host.tools, part)

    def life(self) -> loop.Steps[None]:
        about, background = self.spec["about"], self.spec["background"]
        self.journal.add({"e": "unit", "unit": self.id, "background": background, "about": about})
        self.host.room.admit(self.folder, self.spec["collectors"], self._cut_recordings)
        try:
            self.host.scratch.make(self.folder)
            for name, text in self.spec["scripts"].items():
                files.write(self.folder + "/" + name, os.fsencode(text))
            yield from self.run()
        except (OSError, Refusal) as error:
            self.fail({"cause": "other", "words": explain(error)})
        yield from self.wrap_up()
        self.journal.add(self.result)

    def run(self) -> loop.Steps[None]:
        if (yield from self.arm()):
            yield from self.begin_measuring()
            self.note_start(loop.now())
            yield from self.observe()
            self.result["end"] = loop.now()

    def note_start(self, at: float) -> None:
        self.result["start"], self.has_started = at, True
        self.journal.add({"e": "started", "unit": self.id, "at": at, "pid": self.pid})

    def observe(self) -> loop.Steps[None]:
        duration = self.spec["duration"] if self.spec["kind"] == "host" else None
        yield from loop.until(lambda: self.stopping, duration or loop.FOREVER)

    def wrap_up(self) -> loop.Steps[None]:
        yield from loop.together(self.stop_recordings())
        yield from self.host.room.settle(self.folder)

    def output_sizes(self) -> list[int]:
        return [files.size(f"{self.folder}/{name}") for name in ("stdout", "stderr")]

    def families(self) -> set[int]:
        return {family for recording in self.recordings for family in recording.families()}

    def stop(self, status: Status, reason: Reason) -> None:
        self.stopping = self.stopping or (status, reason)

    def fail(self, reason: Reason, status: Status = "failed") -> None:
        if self.result["status"] == "ok":
            self.result.update({"status": status, "reason": reason})

    def measure(self) -> loop.Steps[None]:
        """Begin to measure a service, whose start-up is left out."""
        if not self._measure_wanted:
            self._measure_wanted = True
            yield from self.begin_measuring()
            self.journal.add({"e": "measuring", "unit": self.id})

    def arm(self) -> loop.Steps[bool]:
        """Start the collectors, and wait for the instant of release. False: stopped first."""
        yield from self.loop.run_all(one.arm() for one in self.recordings)
        if not self.spec["auto"]:
            self.journal.add({"e": "armed", "unit": self.id})
        yield from loop.until(lambda: self.release_at is not None or self.is_called_off())
        if self.release_at is not None:
            yield from loop.until(self.is_called_off, self.release_at - loop.now())
        if self.stopping:
            self.fail(self.stopping[1], "killed")
        return not self.is_called_off()

    def begin_measuring(self) -> loop.Steps[None]:
        if self._measure_wanted and not self.is_measuring and self.result["end"] is None:
            self.is_measuring = True
            yield from self.loop.run_all(one.enable() for one in self.recordings)
            self.watch_switches()
            for window in self.host.open_windows:
                yield from self.mark(window, True)

    def watch_switches(self) -> None:
        def watch(recordings: list[Recording]) -> loop.Steps[None]:
            switches = yield from await_storm(self, lambda: all(one.stopper for one in recordings))
            for one in recordings if switches else ():
                one.give_way(switches or 0)

        if self.pid and any(one.can_give_way() for one in self.recordings):
            self.loop.start(watch(self.recordings))

    def mark(self, window: WindowName, begins: bool) -> loop.Steps[None]:
        if self.is_measuring:
            yield from self.loop.run_all(one.mark(window, begins) for one in self.recordings)

    def stamp(self, at: float) -> None:
        for recording in self.recordings if self.is_measuring else ():
            recording.stamp(at)

    def take_edge_rows(self) -> dict[str, float]:
        rows = ((one.key["collector"], one.take_edge_row()) for one in self.recordings)
        return {collector: time for collector, time in rows if time is not None}

    def _cut_recordings(self, why: str) -> None:
        for recording in self.recordings if self.is_measuring else ():
            recording.cut_short(why)

    def stop_recordings(self) -> list[loop.Job]:
        self.is_measuring = False
        return [recording.stop() for recording in self.recordings]

"""A recording by the agent itself: one line of JSON, with raw counters, for each sample."""

import os
import time

from fleetprof.agent import files, loop
from fleetprof.agent.errors import Refusal, explain
from fleetprof.agent.processes.census import Census
from fleetprof.agent.scratch import Scratch
from fleetprof.agent.tools.recording import Recording, Subject
from fleetprof.protocol import wire
from fleetprof.protocol.workloads import SamplerSpec


class Sampler(Recording):
    """Each sampler overrides `read`, and whichever of `check`, `open` and `close` it needs."""

    def __init__(
        self,
        subject: Subject,
        spec: SamplerSpec,
        scratch: Scratch,
        census: Census,
        sysfs: str,
        part: str | None = None,
    ) -> None:
        super().__init__(subject, spec, part)
        self._origin = loop.now() if part else 0.0  # a new one begins a new live stream
        self.scratch, self.census, self.sysfs = scratch, census, sysfs
        self._interval = spec["interval"]
        self._fd: int | None = None
        self._is_open = False
        self.is_on_beat = False  # if not, something is waiting for this sample
        self._cost = 0.0
        self._result["status"] = "unused"

    @staticmethod
    def check(sysfs: str) -> None:
        """Raises Refusal, with the remedy, if it cannot work on this host."""

    def open(self) -> None:
        pass

    def read(self) -> dict[str, object]:
        raise NotImplementedError

    def close(self) -> dict[str, object]:
        """Clean up, and give what belongs to the whole recording."""
        return {}

    def arm(self) -> loop.Steps[None]:
        try:
            folder = f"{self.scratch.data}/{self.subject.id}"
            if self.key["window"]:
                folder += "/" + self.key["window"]
                self.scratch.make(folder)
            self._stem = f"{folder}/{self.key['collector']}"
            self._fd = files.appender(self._stem + ".jsonl")
            self.check(self.sysfs)
            self.open()
            self._is_open = True
            self._note_armed(None)
        except (OSError, Refusal) as error:
            self._note_unarmed(explain(error))
        yield from ()

    def enable(self) -> loop.Steps[None]:
        if self._is_open:
            self._result["status"] = "ok"
            self.stamp(round(loop.now(), 6))
            self.loop.start(self._tick())
        yield from ()

    def stamp(self, at: float) -> None:
        if self._is_open and self._result["status"] != "unused":
            began = time.process_time()
            self._write(dict(self.read(), t=at))
            self._cost += time.process_time() - began

    def _tick(self) -> loop.Steps[None]:
        due = loop.now()
        while True:
            due += self._interval * (1 + max(0, (loop.now() - due) // self._interval))
            if (yield from loop.until(lambda: self.stopper, due - loop.now())):
                return
            self.is_on_beat = True
            self.stamp(round(loop.now(), 6))
            self.is_on_beat = False

    def append(self, suffix: str, record: dict[str, object]) -> None:
        """To a file beside that of the samples."""
        try:
            with open(files.appender(self._stem + suffix), "wb") as file:
                file.write(wire.encode(record))
        except OSError as error:
            self._result.update({"status": "died", "words": explain(error)})

    def _write(self, sample: dict[str, object]) -> None:
        assert self._fd is not None
        line = wire.encode(sample)
        try:
            files.write_all(self._fd, line)
        except OSError as error:
            self._result.update({"status": "died", "words": explain(error)})
        if self.subject.live:
            self.subject.live.send(self.key, os.fsdecode(line), self._origin, None)

    def _stop(self) -> loop.Steps[None]:
        self.stamp(round(loop.now(), 6))
        if self._is_open:
            self._is_open = False
            whole = self.close()
            if whole and self._result["status"] == "ok":
                self._write(whole)
        if self._fd is not None:
            os.close(self._fd)
        elif self._result["status"] == "unused":
            return  # its workload never got as far as arming it
        self.journal.add({**self._result, "cpu": round(self._cost, 6)})
        yield from ()

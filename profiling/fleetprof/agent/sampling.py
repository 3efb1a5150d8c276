"""A collector that reads /proc or /sys: one line of JSON, with raw counters, for each sample."""

from __future__ import annotations

import os
import time

from ..protocol import wire
from . import files, loop
from .collecting import Collector, blank_recording
from .files import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..protocol.workloads import SamplerSpec
    from .loop import Steps
    from .unit import Unit

    Sample = dict[str, Any]


class Source:
    def __init__(self, unit: Unit) -> None:
        pass

    @staticmethod
    def check(sysfs: str) -> None:
        """Raises Refusal, with the remedy, if it cannot work on this host."""

    def read(self) -> Sample:
        raise NotImplementedError

    def close(self) -> Sample:
        """Clean up, and give what belongs to the whole stretch."""
        return {}


class Sampling(Collector):
    def __init__(self, unit: Unit, spec: SamplerSpec) -> None:
        super().__init__(unit, spec)
        self._source: Source | None = None
        self._fd = -1
        self._cpu = 0.0
        self.spec = spec
        self._result = blank_recording("unused")

    def arm(self) -> Steps[None]:
        from . import samplers

        try:
            self._fd = files.appender(f"{self.folder}/{self.name}.jsonl")
            self._source = samplers.named(self.spec["sampler"])(self.unit)
            self.tell_recording(None)
        except (OSError, Refusal) as error:
            self._result.update({"status": "unarmed", "words": files.explain(error)})
            self.tell_unarmed(self._result["words"])
        yield from ()

    def enable(self) -> Steps[None]:
        if self._source:
            self._result["status"] = "ok"
            self._sample()
            self.site.loop.start(self._tick())
        yield from ()

    def stamp(self, at: float) -> None:
        self._sample(at)

    def _tick(self) -> Steps[None]:
        interval, due = self.spec["interval"], loop.now()
        while True:
            due += interval * (1 + max(0, (loop.now() - due) // interval))
            if (yield from loop.until(lambda: self._stopper, due - loop.now())):
                return
            self._sample()

    def _sample(self, at: float | None = None) -> None:
        if self._source and self._result["status"] != "unused":
            began, at = time.process_time(), at or round(loop.now(), 6)
            self._write(dict(self._source.read(), t=at))
            self._cpu += time.process_time() - began

    def _write(self, sample: Sample) -> None:
        line = wire.encode(sample)
        try:
            files.write_all(self._fd, line)
        except OSError as error:
            self._result.update({"status": "died", "words": files.explain(error)})
        if self.site.plan["live"]:
            self.site.live(
                {
                    "e": "live",
                    "unit": self.unit.id,
                    "collector": self.name,
                    "text": os.fsdecode(line),
                    "origin": 0.0,
                    "since": None,
                }
            )

    def stop(self) -> Steps[None]:
        self._sample()
        if self._source:
            source, self._source = self._source, None
            whole = source.close()
            if whole and self._result["status"] == "ok":
                self._write(whole)
        if self._fd >= 0:
            os.close(self._fd)
        self._result["cpu"] = round(self._cpu, 6)
        self.tell_recorded(self._result)
        yield from ()

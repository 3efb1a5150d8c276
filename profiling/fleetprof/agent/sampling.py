"""A collector that reads /proc or /sys: one line of JSON, with raw counters, for each sample."""

from __future__ import annotations

import os
import time

from ..protocol import wire
from . import files, loop
from .collecting import Collector
from .files import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..protocol.wire import Message
    from .loop import Steps
    from .unit import Unit


class Source:
    """What a `sample_*` module's function `source(unit, spec)` returns."""

    def read(self) -> Message:
        raise NotImplementedError

    def close(self) -> Message:
        """Clean up, and give what belongs to the whole stretch."""
        return {}


class Sampling(Collector):
    def __init__(self, unit: Unit, spec: Message) -> None:
        super().__init__(unit, spec)
        self._source: Source | None = None
        self._fd = -1
        self._cpu = 0.0
        self._result: Message = {"status": "unused"}

    def arm(self) -> Steps[None]:
        module = __import__(f"{__package__}.sample_{self.spec['sampler']}", fromlist=["source"])
        try:
            self._fd = files.appender(f"{self.folder}/{self.name}.jsonl")
            self._source = module.source(self.unit, self.spec)
            self.tell("recording")
        except (OSError, Refusal) as error:
            self._result = {"status": "unarmed", "words": files.explain(error)}
            self.tell("unarmed", words=self._result["words"], required=self.spec["required"])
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

    def _write(self, sample: Message) -> None:
        line = wire.encode(sample)
        try:
            files.write_all(self._fd, line)
        except OSError as error:
            self._result.update(status="died", words=files.explain(error))
        if self.site.plan.get("live"):
            self.site.live({"live": self.name, "unit": self.unit.id, "text": os.fsdecode(line)})

    def stop(self) -> Steps[None]:
        self._sample()
        if self._source:
            source, self._source = self._source, None
            whole = source.close()
            if whole and self._result["status"] == "ok":
                self._write(whole)
        if self._fd >= 0:
            os.close(self._fd)
        self.tell("recorded", cpu=round(self._cpu, 6), **self._result)
        yield from ()

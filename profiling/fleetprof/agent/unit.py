"""Something that is measured: the whole host, a daemon that we observe, or (launched.py) an app."""

from __future__ import annotations

import os

from . import files, loop, processes
from .files import Refusal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from ..protocol.causes import Reason, Status
    from ..protocol.commands import WindowName
    from ..protocol.events import Result
    from ..protocol.workloads import AttachedSpec, WorkloadSpec
    from .collecting import Collector
    from .loop import Job, Steps
    from .processes import Process
    from .site import Site


def blank_result() -> Result:
    return {
        "status": "ok",
        "reason": None,
        "exit": None,
        "setup": None,
        "start": None,
        "end": None,
        "command": None,
        "note": None,
        "unmatched": [],
    }


class Unit:
    def __init__(self, site: Site, spec: WorkloadSpec) -> None:
        self.site, self.spec = site, spec
        self.id: str = spec["id"]
        self.folder = site.scratch.data + "/" + self.id
        self.pid: int | None = None
        self.release_at: float | None = 0.0 if spec["auto"] else None
        self.hush = 0.0  # until when the agent keeps still, once the app has been released
        self.stopping: tuple[Status, Reason] | None = None  # the status to end with, and why
        self.result = blank_result()
        self.collectors: list[Collector] = []
        self.open_windows: list[WindowName] = []
        self.is_measuring = False
        self._measure_wanted = not spec["deferred"]

    def life(self) -> Steps[None]:
        about, background = self.spec["about"], self.spec["background"]
        self.site.journal.add(
            {"e": "unit", "unit": self.id, "background": background, "about": about}
        )
        try:
            self.site.scratch.make(self.folder)
            for name, text in self.spec["scripts"].items():
                files.write(self.folder + "/" + name, os.fsencode(text))
            yield from self.run()
        except (OSError, Refusal) as error:
            self.fail({"cause": "other", "words": files.explain(error)})
        yield from self.wrap_up()
        self.site.journal.add({"e": "done", "unit": self.id, **self.result})  # type: ignore[typeddict-item]

    def run(self) -> Steps[None]:
        if not (yield from self.arm()):
            return
        yield from self.begin_measuring()
        self.result["start"] = start = loop.now()
        self.site.journal.add({"e": "started", "unit": self.id, "at": start, "pid": self.pid})
        duration = self.spec["duration"] if self.spec["kind"] == "host" else None
        yield from self.observe(duration or loop.FOREVER)
        self.result["end"] = loop.now()

    def observe(self, seconds: float) -> Steps[None]:
        yield from loop.until(lambda: self.stopping, seconds)

    def wrap_up(self) -> Steps[None]:
        yield from loop.together(self.stop_collectors())

    def tree(self) -> list[Process]:
        return []

    def families(self) -> set[int]:
        return {family for collector in self.collectors for family in collector.families()}

    def cpu_seconds(self, tree: list[Process]) -> float:
        return sum(process.cpu for process in tree)

    def stop(self, status: Status, reason: Reason) -> None:
        self.stopping = self.stopping or (status, reason)

    def fail(self, reason: Reason, status: Status = "failed") -> None:
        if self.result["status"] == "ok":
            self.result.update({"status": status, "reason": reason})

    def measure(self) -> None:
        """Begin to measure a service, whose start-up is left out."""
        if not self._measure_wanted:
            self._measure_wanted = True
            self.site.loop.start(self._measure_late())

    def _measure_late(self) -> Steps[None]:
        yield from self.begin_measuring()
        self.site.journal.add({"e": "measuring", "unit": self.id})

    def arm(self) -> Steps[bool]:
        """Start the collectors, and wait for the instant of release. False: stopped first."""
        if self.spec["collectors"] and not self.collectors:
            from .collecting import create

            self.collectors = [create(self, spec) for spec in self.spec["collectors"]]
        yield from self._all(lambda collector: collector.arm())
        if not self.spec["auto"]:
            self.site.journal.add({"e": "armed", "unit": self.id})
        yield from loop.until(lambda: self.release_at is not None or self.is_called_off())
        if self.release_at is not None:
            yield from loop.until(self.is_called_off, self.release_at - loop.now())
        if self.stopping:
            self.fail(self.stopping[1], "killed")
        return not self.is_called_off()

    def is_called_off(self) -> bool:
        return bool(self.stopping)

    def begin_measuring(self) -> Steps[None]:
        if self._measure_wanted and not self.is_measuring and self.result["end"] is None:
            self.is_measuring = True
            yield from self._all(lambda collector: collector.enable())
            for window in self.open_windows[:]:
                yield from self.mark(window, True)

    def mark(self, window: WindowName, begins: bool) -> Steps[None]:
        if self.is_measuring:
            yield from self._all(lambda collector: collector.mark(window, begins))

    def stamp(self, at: float) -> None:
        for collector in self.collectors if self.is_measuring else ():
            collector.stamp(at)

    def stop_collectors(self) -> list[Job]:
        self.is_measuring = False
        return [collector.stopper() for collector in self.collectors]

    def _all(self, step: Callable[[Collector], Steps[None]]) -> Steps[None]:
        yield from loop.together([self.site.loop.start(step(one)) for one in self.collectors])


class Attached(Unit):
    """It is never signalled, and never counts among the run's processes."""

    spec: AttachedSpec
    _process: Process

    def run(self) -> Steps[None]:
        from . import target

        self._process = target.find(self.spec["attach"])
        self.pid = self._process.pid
        self.result["command"] = self._process.command()
        yield from super().run()

    def observe(self, seconds: float) -> Steps[None]:
        deadline = loop.now() + seconds
        while not self.stopping and loop.now() < deadline:
            if not self._process.is_alive():
                self.result["note"] = "the attached process ended during the run"
                return
            yield from super().observe(min(0.5, deadline - loop.now()))

    def tree(self) -> list[Process]:
        tree = processes.with_descendants(self._process.pid) if self._process.is_alive() else []
        self.site.observed.update(process.pid for process in tree)
        return tree

"""Tools that have something to do at the edges of windows."""

from fleetprof.agent import loop
from fleetprof.agent.tools.process import ToolProcess
from fleetprof.agent.tools.recording import Recording, Subject
from fleetprof.agent.tools.runner import Runner
from fleetprof.protocol.commands import WindowName
from fleetprof.protocol.workloads import ToolSpec

_SPARES = 3  # enough to open two windows and close one without waiting


class _Succession(Recording):
    def __init__(self, subject: Subject, spec: ToolSpec, runner: Runner, part: str | None) -> None:
        super().__init__(subject, spec, part)
        self._spec, self._runner = spec, runner
        self._processes: list[ToolProcess] = []

    def _add(self, spec: ToolSpec, window: str | None) -> ToolProcess:
        self._processes = [one for one in self._processes if not (one.stopper and one.stopper.done)]
        self._processes.append(ToolProcess(self.subject, spec, self._runner, window))
        return self._processes[-1]

    def _stop(self) -> loop.Steps[None]:
        yield from loop.together([one.stop() for one in self._processes])

    def cut_short(self, why: str) -> None:
        for one in self._processes:
            one.cut_short(why)
        self.stop()

    def has_let_go(self) -> bool:
        return all(one.has_let_go() for one in self._processes)

    def families(self) -> set[int]:
        return {family for one in self._processes for family in one.families()}


class PerWindow(_Succession):
    """A tool whose results have no times, so that it is run once for each window."""

    _current: ToolProcess | None = None

    def arm(self) -> loop.Steps[None]:
        if not self._spec["windows_only"]:
            self._current = self._add(self._spec, self.key["window"])
            yield from self._current.arm()

    def enable(self) -> loop.Steps[None]:
        if self._spec["one_process"] and self.subject.is_deferred:
            self.subject.start_up = {one.pid: one.cpu for one in self.subject.tree()}
        if self._current:
            yield from self._current.enable()

    def mark(self, window: WindowName, begins: bool) -> loop.Steps[None]:
        current = self._current
        is_of_a_window = current and current.key["window"] != self.key["window"]
        recorded = current.key["window"] if current and is_of_a_window else None
        if begins and (recorded or self._spec["windows"] not in (None, window["name"])):
            return
        if not begins and recorded != window["id"]:
            return
        if current:
            self._current = None
            current.stop()
            yield from self._runner.patience.until(current.has_let_go)
        if begins and self.subject.is_measuring and not self.stopper:
            self._current = current = self._add(self._spec, window["id"])
            yield from current.arm()
            yield from current.enable()


class InParts(_Succession):
    """perf stat, whose counts are parted at each edge: it ends an interval there.

    Under a script of the user's own it may be unable to. A paused spare then takes over.
    """

    def __init__(self, subject: Subject, spec: ToolSpec, runner: Runner, part: str | None) -> None:
        super().__init__(subject, spec, runner, part)
        self._current = self._add(spec, part)
        self._spares: list[ToolProcess] = []
        self._edge_row: float | None = None

    def arm(self) -> loop.Steps[None]:
        yield from self._current.arm()
        yield from self._top_up(0 if self._current.ends_intervals else _SPARES)

    def take_edge_row(self) -> float | None:
        row, self._edge_row = self._edge_row, None
        return row

    def enable(self) -> loop.Steps[None]:
        return self._current.enable()

    def can_give_way(self) -> bool:
        return self._current.can_give_way()

    def give_way(self, switches: float) -> None:
        if self.can_give_way():
            self._current.give_way(switches)
            self.stop()

    def mark(self, window: WindowName, begins: bool) -> loop.Steps[None]:
        if self.stopper:
            return
        if self._current.ends_intervals:
            self._edge_row = yield from self._current.end_interval()
            return
        # Arming takes time, which must fall outside the window: its end needs a spare too.
        yield from self._top_up(2 if begins else 1)
        if self._spares and not self.stopper:
            old, self._current = self._current, self._spares.pop(0)
            yield from self.loop.run_all([old.cut(window["id"], begins), self._current.enable()])
        yield from self._top_up(0 if begins else _SPARES)

    def _top_up(self, wanted: int) -> loop.Steps[None]:
        had = len(self._spares)
        is_useful = self._current.can_pause() and self._current.has_target() and not self.stopper
        while is_useful and len(self._spares) < wanted:
            spec: ToolSpec = {**self._current.spec, "required": False}
            self._spares.append(self._add(spec, self.subject.new_part()))
        yield from self.loop.run_all(spare.arm() for spare in self._spares[had:])
        self._spares = [spare for spare in self._spares if spare.can_pause()]

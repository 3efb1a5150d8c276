"""The kinds of collector. The controller describes each; the agent knows no tool by name."""

from __future__ import annotations

import time

from ..protocol.layout import PARTS
from . import loop

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from ..protocol.commands import WindowName
    from ..protocol.events import RecordingResult
    from ..protocol.workloads import CollectorSpec, ToolSpec
    from .launched import Launched
    from .loop import Job, Steps
    from .recorder import Recorder
    from .unit import Unit

_SPARES = 3  # enough to open two windows and close one without waiting


def blank_recording(status: Literal["ok", "unused", "orphaned"]) -> RecordingResult:
    return {
        "status": status,
        "cpu": None,
        "enabled": None,
        "end": None,
        "cut": None,
        "exit": None,
        "waited": None,
        "words": "",
        "notes": [],
    }


class Collector:
    """Armed before the app starts, enabled as it does, marked at a window's edges, then stopped."""

    def __init__(self, unit: Unit, spec: CollectorSpec, window: str | None = None) -> None:
        self.unit, self.site, self._required = unit, unit.site, spec["required"]
        self.name: str = spec["name"]
        self.window = window
        self.folder = unit.folder + ("/" + window if window else "")
        self._stopper: Job | None = None

    def arm(self) -> Steps[None]:
        yield from ()

    def enable(self) -> Steps[None]:
        yield from ()

    def mark(self, window: WindowName, begins: bool) -> Steps[None]:
        yield from ()

    def stamp(self, at: float) -> None:
        """This is the very instant of a window's edge. `mark` comes outside the window."""

    def stop(self) -> Steps[None]:
        yield from ()

    def stopper(self) -> Job:
        self._stopper = self._stopper or self.site.loop.start(self.stop())
        return self._stopper

    def has_let_go(self) -> bool:
        """Whether it has stopped looking at the app, though it may still be writing."""
        return bool(self._stopper and self._stopper.done)

    def families(self) -> set[int]:
        return set()

    def tell_recording(self, origin: float | None) -> None:
        wall = time.time() - loop.now()
        self.site.journal.add(
            {
                "e": "recording",
                "unit": self.unit.id,
                "collector": self.name,
                "window": self.window,
                "origin": origin,
                "wall": wall,
            }
        )

    def tell_unarmed(self, words: str) -> None:
        self.site.journal.add(
            {
                "e": "unarmed",
                "unit": self.unit.id,
                "collector": self.name,
                "window": self.window,
                "words": words,
                "required": self._required,
            }
        )

    def tell_recorded(self, result: RecordingResult) -> None:
        self.site.journal.add(
            {
                "e": "recorded",
                "unit": self.unit.id,
                "collector": self.name,
                "window": self.window,
                **result,  # type: ignore[typeddict-item]
            }
        )


class PerWindow(Collector):
    """A tool whose results have no times, so that it is run once for each window."""

    def __init__(self, unit: Unit, spec: ToolSpec) -> None:
        super().__init__(unit, spec)
        self.spec = spec
        self._current: Collector | None = None
        self._all: list[Collector] = []

    def arm(self) -> Steps[None]:
        if not self.spec["windows_only"] and not self.spec["late"]:
            yield from self._begin(None).arm()

    def enable(self) -> Steps[None]:
        if self._current is None and not self.spec["windows_only"]:
            yield from self._begin(None).arm()
        if self._current:
            yield from self._current.enable()

    def mark(self, window: WindowName, begins: bool) -> Steps[None]:
        current, wanted = self._current, self.spec["windows"]
        in_window = current is not None and current.window is not None
        if begins and (in_window or wanted not in (None, window["name"])):
            return
        if not begins and not (current and current.window == window["id"]):
            return
        if current:
            self._current = None
            current.stopper()
            yield from self.site.patiently(current.has_let_go)
        if begins and self.unit.is_measuring:
            recorder = self._begin(window["id"])
            yield from recorder.arm()
            yield from recorder.enable()

    def _begin(self, window: str | None) -> Collector:
        from .recorder import Recorder

        self._current = Recorder(self.unit, self.spec, window)
        self._all.append(self._current)
        return self._current

    def stop(self) -> Steps[None]:
        yield from loop.together([one.stopper() for one in self._all])

    def has_let_go(self) -> bool:
        return all(one.has_let_go() for one in self._all)

    def families(self) -> set[int]:
        return {family for one in self._all for family in one.families()}


class InParts(Collector):
    """perf stat cannot be made to end an interval, so at a window's edge a fresh one takes over."""

    def __init__(self, unit: Unit, spec: ToolSpec) -> None:
        from .recorder import Recorder

        super().__init__(unit, spec)
        self._current = Recorder(unit, spec)
        self._spares: list[Recorder] = []
        self._retired: list[Recorder] = []
        self._count = 0

    def arm(self) -> Steps[None]:
        yield from self._current.arm()
        yield from self._top_up(_SPARES)

    def enable(self) -> Steps[None]:
        yield from self._current.enable()

    def mark(self, window: WindowName, begins: bool) -> Steps[None]:
        # Arming takes time, which must fall outside the window: its end needs a spare too.
        yield from self._top_up(2 if begins else 1)
        if self._spares and not self._stopper:
            old, self._current = self._current, self._spares.pop(0)
            self._retired = [one for one in self._retired if not one.has_let_go()] + [old]
            both = (old.cut(window, begins), self._current.enable())
            yield from loop.together([self.site.loop.start(steps) for steps in both])
        yield from self._top_up(0 if begins else _SPARES)

    def _top_up(self, wanted: int) -> Steps[None]:
        from .recorder import Recorder

        arming = []
        is_useful = self._current.can_pause() and self._current.has_target() and not self._stopper
        while is_useful and len(self._spares) < wanted:
            self._count += 1
            spec: ToolSpec = {**self._current.spec, "required": False}
            self._spares.append(Recorder(self.unit, spec, f"{PARTS}/{self._count}"))
            arming.append(self.site.loop.start(self._spares[-1].arm()))
        yield from loop.together(arming)
        for spare in [one for one in self._spares if not one.can_pause()]:
            self._spares.remove(spare)
            self._retired.append(spare)

    def _everyone(self) -> list[Recorder]:
        return [self._current, *self._spares, *self._retired]

    def stop(self) -> Steps[None]:
        yield from loop.together([one.stopper() for one in self._everyone()])

    def families(self) -> set[int]:
        return {family for one in self._everyone() for family in one.families()}


def create(unit: Unit, spec: CollectorSpec) -> Collector:
    if spec["kind"] == "sampler":
        from .sampling import Sampling

        return Sampling(unit, spec)
    if spec["mode"] == "per-window":
        return PerWindow(unit, spec)
    if spec["mode"] == "in-parts":
        return InParts(unit, spec)
    from .recorder import Recorder

    return Recorder(unit, spec)


def start_wrapper(unit: Launched, spec: ToolSpec) -> Steps[None]:
    """Start the collector that launches the app itself, and wait for its stub to call."""
    from .callers import install_stub
    from .recorder import Recorder

    install_stub(unit.site)
    wrapper = Recorder(unit, spec)
    unit.collectors = [
        wrapper if one is spec else create(unit, one) for one in unit.spec["collectors"]
    ]
    yield from wrapper.arm()
    yield from loop.until(lambda: unit.caller or wrapper.has_ended() or unit.stopping, 120)
    if unit.caller is None and spec["required"]:
        unit.fail({"cause": "not-wrapped", "name": wrapper.name}, "killed")

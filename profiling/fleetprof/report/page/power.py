"""Power capping: the cluster's draw against its thresholds, and what was done about it."""

import math
from typing import NamedTuple

from fleetprof.model.readings import Reading
from fleetprof.model.run import StoredRun
from fleetprof.report.page.charts import Panel, panel
from fleetprof.report.page.numbers import amount
from fleetprof.text import printable

FIGURES = {
    "energy": "Energy",
    "power.peak": "Peak",
    "power.p95": "95th percentile",
    "high": "High threshold",
    "low": "Low threshold",
}


class Action(NamedTuple):
    time: float
    host: str | None
    kind: str  # "cap", "release" or "failed"
    text: str


class Capping(NamedTuple):
    tiles: list[tuple[str, str]]
    actions: list[Action]
    panels: list[Panel]


def capping(run: StoredRun, origin: float) -> Capping | None:
    reading, actions = run.power_cap or Reading(), _actions(run, origin)
    if not (reading.has_data or actions):
        return None
    shown = {
        one.name: amount(one.value, one.unit) + f" ({one.quality})" * (one.quality != "exact")
        for one in reading.scalars
    }
    tiles = [(label, shown[name]) for name, label in FIGURES.items() if name in shown]
    return Capping(tiles, actions, _panels(reading, actions, origin))


def _panels(reading: Reading, actions: list[Action], origin: float) -> list[Panel]:
    lines = {series.name: [series] for series in reading.series if series.times}
    if not lines:
        return []
    levels = {
        scalar.name: scalar.value
        for scalar in reading.scalars
        if scalar.name in ("high", "low") and scalar.value and math.isfinite(scalar.value)
    }
    marks = [
        {"time": time, "kind": kind, "text": printable(f"{host}: {text}")}
        for time, host, kind, text in actions
    ]
    return [panel("cluster", lines, origin) | {"levels": levels, "marks": marks}]


def _actions(run: StoredRun, origin: float) -> list[Action]:
    actions, caps = [], dict[str | None, float]()
    for event in (e for e in run.events if e.name == "power.cap"):
        percent = event.detail["percent"]
        if percent >= 100:
            kind, text = "release", "released"
        elif percent > caps.get(event.host, 100):
            kind, text = "release", f"eased to {percent:g}%"
        else:
            kind, text = "cap", f"capped to {percent:g}%"
        if event.detail["ok"]:
            caps[event.host] = percent
        else:
            kind, text = "failed", f"not {text}: {event.detail['error']}"
        actions.append(Action(event.time - origin, event.host, kind, text))
    return actions

"""Reading the context file of a `waits` recording."""

from dataclasses import dataclass, field
from pathlib import Path

from fleetprof.model.context import Context
from fleetprof.model.readings import Metric, Series

METRICS: tuple[Metric, ...] = ()


@dataclass(slots=True)
class Surveyed:
    context: Context = field(default_factory=Context)
    series: list[Series] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_context(path: Path) -> Surveyed:
    return Surveyed()

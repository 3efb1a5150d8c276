"""Numbers over time, and single ones. What was not measured is None, never 0."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

# What a series or scalar is of: {"device": "sda"}, {"process": "rsync"}.
Labels = Mapping[str, str]
# A delta is an amount, and adds up over intervals; a gauge is a level or a rate, and averages.
Kind = Literal["delta", "gauge"]
Values = list[float | None]
_DOTTED = ("zone", "domain", "process")


def spelt(metric: str, labels: Labels) -> str:
    """The name that users see: `energy.package-0`, `tps[sda]`."""
    return metric + "".join(f".{v}" if k in _DOTTED else f"[{v}]" for k, v in labels.items())


@dataclass(slots=True)
class Series:
    """One metric over time. Each value covers the interval that ends at its time."""

    metric: str
    unit: str
    kind: Kind
    times: list[float] = field(default_factory=list)
    values: Values = field(default_factory=list)
    start: float | None = None  # where the first interval begins
    labels: Labels = field(default_factory=dict)

    @property
    def name(self) -> str:
        return spelt(self.metric, self.labels)


@dataclass(frozen=True, slots=True)
class Scalar:
    metric: str
    value: float | None
    unit: str
    labels: Labels = field(default_factory=dict)

    @property
    def name(self) -> str:
        return spelt(self.metric, self.labels)


class Metric(NamedTuple):
    """Something that a collector measures. Without `of`, one that has labels is their total."""

    name: str
    unit: str = ""
    kind: Kind = "gauge"
    labels: tuple[str, ...] = ()  # their names: ("device",)
    things: tuple[str, ...] = ()  # their values: ("sda",)

    def of(self, *things: str) -> "Metric":
        return Metric(self.name, self.unit, self.kind, self.labels, things)

    def labelled(self) -> Labels:
        return dict(zip(self.labels, self.things, strict=False))

    def series(self, times: list[float], values: Values, start: float | None = None) -> Series:
        return Series(self.name, self.unit, self.kind, times, values, start, self.labelled())

    def scalar(self, value: float | None) -> Scalar:
        return Scalar(self.name, value, self.unit, self.labelled())


Measured = dict[Metric, float | None]


class Row(NamedTuple):
    """All that was measured in the interval that ends at `time`; with None, in the whole run."""

    time: float | None
    values: Measured
    start: float | None = None  # needed only in the first row


ENERGY = Metric("energy", "J", "delta", ("zone",))
POWER = Metric("power", "W", "gauge", ("zone",))

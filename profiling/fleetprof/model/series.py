"""Numbers over time, and single ones. What was not measured is None, never 0."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

# What a series or scalar is of: {"device": "sda"}, {"process": "rsync"}.
Labels = Mapping[str, str]
_DOTTED = ("zone", "domain", "process")


def spelt(metric: str, labels: Labels) -> str:
    """The name that users see: `energy.package-0`, `tps[sda]`."""
    return metric + "".join(f".{v}" if k in _DOTTED else f"[{v}]" for k, v in labels.items())


@dataclass(slots=True)
class Series:
    """One metric over time. Each value covers the interval that ends at its time."""

    metric: str
    unit: str
    # A delta is an amount, and adds up over intervals; a gauge is a level or a rate, and averages.
    kind: Literal["delta", "gauge"]
    times: list[float] = field(default_factory=list)
    values: list[float | None] = field(default_factory=list)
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

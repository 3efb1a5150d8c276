"""One thing that a run shows, with its evidence and what to do next."""

import math
from dataclasses import asdict, dataclass
from typing import Any, Literal

from fleetprof.model.wall_time import TimeCause

# critical: a failure, or the answer that was looked for. warning: a limit or a doubt.
# info: worth knowing.
Severity = Literal["critical", "warning", "info"]
SEVERITIES: tuple[Severity, ...] = ("critical", "warning", "info")


@dataclass(frozen=True, slots=True)
class Finding:
    kind: str  # "slow-host", "cpu-saturated", "data", ...
    severity: Severity
    text: str  # one sentence, whole by itself
    next_step: str
    evidence: tuple[str, ...] = ()  # further lines
    host: str | None = None  # set when it is about exactly one host
    hosts: tuple[str, ...] = ()  # every host that it is about
    app: str | None = None
    function: str | None = None
    rank: int | None = None
    window: str | None = None  # a window's id
    metric: str | None = None  # the series or user's metric that shows it
    ratio: float | None = None
    # What a comparison with peers was made of, so that a page can show the same figures.
    variant: str | None = None
    rounds: tuple[str, ...] = ()  # windows' ids: the rounds, or the repeats of `window`
    peers: tuple[str, ...] = ()  # the hosts that it was compared with
    value: float | None = None  # its own figure in `text`: the median of its rounds
    peers_value: float | None = None  # the median of the peers' figures
    unit: str | None = None  # of both
    task: str | None = None  # a pool's
    cause: TimeCause | None = None  # what the time goes to
    culprit: str | None = None  # the process, file, peer or setting behind the cause
    start: float | None = None  # in seconds since measuring began
    end: float | None = None
    process: str | None = None  # on whole hosts, the name of those that it is about
    weight: float = 0.0  # orders findings of one severity, the greatest first

    def __post_init__(self) -> None:
        if self.host is not None and not self.hosts:
            object.__setattr__(self, "hosts", (self.host,))
        elif self.host is None and len(self.hosts) == 1:
            object.__setattr__(self, "host", self.hosts[0])

    def as_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = for_json(asdict(self) | {"ratio": rounded(self.ratio, 4)})
        del fields["weight"]
        return fields


def first_lines(lines: list[str], most: int = 6) -> tuple[str, ...]:
    """As a finding's evidence."""
    more = len(lines) - most
    return (*lines[:most], f"And {more:,} more.") if more > 0 else tuple(lines)


def for_json(value: Any) -> Any:
    """Records as objects, other tuples as lists, and every number rounded."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {name: for_json(field) for name, field in value.items()}
    if isinstance(value, tuple):
        return [for_json(item) for item in value]
    return rounded(value) if isinstance(value, float) else value


def rounded(value: float | None, figures: int = 6) -> float | None:
    """A number fit for JSON, which has no infinity."""
    return float(f"{value:.{figures}g}") if value is not None and math.isfinite(value) else None

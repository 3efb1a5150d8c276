"""What comparing two sets of rounds gives."""

import math
from dataclasses import dataclass
from typing import Any, Literal

from fleetprof.analysis.finding import rounded
from fleetprof.model.run import Execution, StoredRun

Verdict = Literal["slower", "faster", "same", "inconclusive"]
Interval = tuple[float, float]


@dataclass(frozen=True, slots=True)
class Side:
    """The rounds that stand for one side. A run without rounds is the one round None."""

    label: str  # a run's tag or id, a variant, or "with collectors"
    run: str  # the run's id
    rounds: tuple[str | None, ...]  # windows' ids
    without: frozenset[str] = frozenset()  # hosts that are left out, since a side lost them

    def units(self, run: StoredRun) -> list[Execution]:
        """The executions in these rounds. Divide their stacks by len(rounds) for one round's."""
        rounds = set(self.rounds)
        return [
            unit
            for unit in run.executions
            if unit.app is not None and unit.round in rounds and unit.host not in self.without
        ]

    def as_json(self) -> dict[str, Any]:
        return {"label": self.label, "run": self.run, "rounds": len(self.rounds)}


@dataclass(frozen=True, slots=True)
class Change:
    """One quantity on both sides. The ratio is run / base, whichever way is better."""

    name: str
    kind: Literal["runtime", "metric", "counter", "energy"]
    app: str | None
    unit: str
    better: Literal["higher", "lower"] | None
    base: float  # the mean over rounds: geometric, unless a round had zero or less
    run: float
    ratio: float | None
    interval: Interval | None  # 95% confidence; None when the rounds are too few
    # "higher" and "lower" are for quantities of which nobody said which way is better.
    verdict: Verdict | Literal["higher", "lower"]

    @property
    def decides(self) -> bool:
        """Counters and energy explain a verdict; they do not give one."""
        return self.kind in ("runtime", "metric") and self.better is not None

    @property
    def slowdown(self) -> float | None:
        """The ratio, turned so that above 1 is worse."""
        if self.ratio is None or self.better != "higher":
            return self.ratio
        return 1 / self.ratio if self.ratio else math.inf

    def regressed(self, limit: float) -> bool:
        """Surely slower, and by more than `limit` (0.05 is 5%) as far as can be told."""
        return self.verdict == "slower" and (self.slowdown or math.inf) > 1 + limit

    @property
    def title(self) -> str:
        return self.name if self.app is None else f"{self.app}: {self.name}"

    def as_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "kind": self.kind,
            "app": self.app,
            "unit": self.unit,
            "better": self.better,
            "base": rounded(self.base),
            "run": rounded(self.run),
            "ratio": rounded(self.ratio),
            "interval": _interval(self.interval),
            "verdict": self.verdict,
        }


@dataclass(frozen=True, slots=True)
class FunctionChange:
    """A function's own CPU seconds in a mean round, summed over hosts."""

    function: str
    base_seconds: float
    run_seconds: float

    @property
    def seconds_delta(self) -> float:
        return self.run_seconds - self.base_seconds

    def as_json(self) -> dict[str, Any]:
        return {
            "function": self.function,
            "seconds_delta": rounded(self.seconds_delta),
            "base_seconds": rounded(self.base_seconds),
            "run_seconds": rounded(self.run_seconds),
        }


@dataclass(frozen=True, slots=True)
class Comparison:
    base: Side
    run: Side
    verdict: Verdict
    text: str  # the verdict as one sentence
    # Of the quantity that decided the verdict, turned so that above 1 is always slower.
    ratio: float | None = None
    interval: Interval | None = None
    decided_by: str | None = None  # that quantity's title
    changes: tuple[Change, ...] = ()
    functions: tuple[FunctionChange, ...] = ()  # the largest change first
    notes: tuple[str, ...] = ()  # what was left out, and what differs between the sides

    def as_json(self) -> dict[str, Any]:
        return {
            "verdict": self.verdict,
            "ratio": rounded(self.ratio),
            "interval": _interval(self.interval),
            "decided_by": self.decided_by,
            "text": self.text,
            "base": self.base.as_json(),
            "run": self.run.as_json(),
            "changes": [change.as_json() for change in self.changes],
            "functions": [function.as_json() for function in self.functions],
            "notes": list(self.notes),
        }


def _interval(interval: Interval | None) -> list[float | None] | None:
    return None if interval is None else [rounded(end) for end in interval]

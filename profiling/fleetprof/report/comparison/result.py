"""What a command found, which all its outputs tell."""

from collections.abc import Sequence
from typing import NamedTuple

from fleetprof.analysis.compare import NO_VERDICT, Comparison
from fleetprof.analysis.compare.gate import Check, Gate, gate
from fleetprof.model.run import GateSettings

_GRAVITY = ("failed", "error", "slower", "inconclusive", "faster", "same", NO_VERDICT, "passed")


def gravity(outcome: str) -> int:
    """To sort by, so that the worst news comes first."""
    return _GRAVITY.index(outcome)


class Result(NamedTuple):
    comparisons: Sequence[Comparison] = ()
    gate: Gate | None = None
    errors: Sequence[str] = ()  # why the command fails, whatever the gate says

    @classmethod
    def of(cls, comparisons: Sequence[Comparison], settings: GateSettings | None) -> "Result":
        return cls(comparisons, gate(comparisons, *settings) if settings else None)

    @property
    def outcome(self) -> str:
        """The gate's, or without one the worst verdict. It is never "passed" beside an error."""
        own = [self.gate.outcome] if self.gate else [one.outcome for one in self.comparisons]
        return min([*own, *["error"] * bool(self.errors)], key=gravity, default="error")

    @property
    def headline(self) -> str:
        """The gate's sentence, which must not say "passed" where the command fails."""
        if self.gate and self.gate.outcome != self.outcome:
            return "The gate found no regression, but the run did not end well"
        return self.gate.text if self.gate else ""

    @property
    def offered(self) -> list[str]:
        """What is true of a sweep of the offered load, in place of a verdict on it."""
        offered = self.comparisons[0].offered_load if self.comparisons else None
        return [line.text for line in offered.lines] if offered else []

    @property
    def reasons(self) -> list[str]:
        """Why the gate did not pass, or what it left open, beyond what the headline says."""
        checks = sorted(self.gate.checks, key=lambda c: gravity(c.outcome)) if self.gate else []
        texts = [check.text for check in checks if check.outcome in ("failed", "error")]
        texts = texts or [check.text for check in checks if check.outcome == "inconclusive"]
        return [text for text in dict.fromkeys([*texts, *self.errors]) if text not in self.headline]

    @property
    def worst_first(self) -> list[Comparison]:
        def order(one: Comparison) -> tuple[int, int, float]:
            checked = min((gravity(check.outcome) for check in self.checks_of(one)), default=0)
            return checked, gravity(one.outcome), -(one.ratio or 0)

        return sorted(self.comparisons, key=order)

    def outcome_of(self, comparison: Comparison) -> str:
        """Of one candidate: in a gate, one that is slower within its limits has passed."""
        if not self.gate:
            return comparison.outcome
        outcomes = {check.outcome for check in self.checks_of(comparison)}
        return next((one for one in ("failed", "error") if one in outcomes), "passed")

    def checks_of(self, comparison: Comparison) -> list[Check]:
        checks = self.gate.checks if self.gate else ()
        return [check for check in checks if check.candidate == comparison.run.label]

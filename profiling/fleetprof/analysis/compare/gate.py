"""Whether a candidate may go in. The gate passes only what it has measured."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.compare.changes import Change
from fleetprof.analysis.findings import for_json
from fleetprof.errors import ExitCode


class Check(NamedTuple):
    """One deciding quantity of one candidate, or one reason why it could not be measured."""

    candidate: str  # its side's label
    name: str
    app: str | None
    outcome: Literal["passed", "inconclusive", "failed", "error"]
    text: str  # one sentence, whole by itself
    limit: float | None = None  # 0.05 is 5%
    change: Change | None = None


class Gate(NamedTuple):
    outcome: Literal["passed", "failed", "error"]  # "error": it could not judge
    text: str
    limit: float | None  # the flag's; a check may have its own
    fail_inconclusive: bool
    checks: tuple[Check, ...]

    @property
    def exit_code(self) -> ExitCode:
        codes = {"passed": ExitCode.OK, "failed": ExitCode.REGRESSION, "error": ExitCode.USAGE}
        return codes[self.outcome]

    def as_json(self) -> Any:
        checks = tuple(
            {key: value for key, value in check._asdict().items() if key != "change"}
            for check in self.checks
        )
        return for_json(self._asdict() | {"checks": checks})


def gate(
    comparisons: Sequence[Comparison], limit: float | None, fail_inconclusive: bool = False
) -> Gate:
    """Without a `limit`, a quantity that has none of its own fails if it is slower at all."""
    checks = tuple(c for one in comparisons for c in _checks(one, limit, fail_inconclusive))
    if failed := [check for check in checks if check.outcome == "failed"]:
        return Gate(
            "failed", f"The gate failed: {failed[0].text}", limit, fail_inconclusive, checks
        )
    if not checks:
        return Gate("error", "The gate has nothing to judge", limit, fail_inconclusive, checks)
    return Gate("passed", "The gate passed", limit, fail_inconclusive, checks)


def _checks(one: Comparison, limit: float | None, strict: bool) -> Iterator[Check]:
    for change in (change for change in one.changes if change.decides):
        unsure = change.verdict == "inconclusive"
        failed = change.regressed(limit or 0) or (strict and unsure)
        text = f"{change.title} is {change.verdict}"
        check = Check(one.run.label, change.name, change.app, "passed", text, limit, change)
        yield check._replace(outcome="failed" if failed else "inconclusive" if unsure else "passed")

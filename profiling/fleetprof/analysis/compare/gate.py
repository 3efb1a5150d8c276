"""Whether a candidate may go in. The gate passes only what it has measured."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, NamedTuple

from fleetprof.analysis.compare import Comparison, sentences
from fleetprof.analysis.compare.changes import FEWEST_ROUNDS, Change
from fleetprof.analysis.compare.problems import RUN
from fleetprof.analysis.compare.repeats import advice, splitting_labels
from fleetprof.analysis.findings import for_json
from fleetprof.analysis.wording import listed, percent_change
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
    outcome: Literal["passed", "failed", "error"]
    if failed := [check for check in checks if check.outcome == "failed"]:
        failed.sort(key=lambda check: -check.change.loss if check.change else -math.inf)
        more = f" ({len(failed) - 1:,} more failed)" if failed[1:] else ""
        outcome, text = "failed", f"The gate failed: {failed[0].text}{more}"
    elif errors := [check.text for check in checks if check.outcome == "error"]:
        outcome, text = "error", f"The gate cannot judge. {errors[0]}"
    elif not checks:
        outcome, text = "error", "The gate has nothing to judge: it needs two runs or variants"
    elif unsure := [c.change for c in checks if c.change and c.outcome == "inconclusive"]:
        names = listed(list(dict.fromkeys(map(sentences.named, unsure))))
        outcome, text = "passed", f"The gate passed, but a regression is not ruled out in {names}"
    else:
        outcome, text = "passed", "The gate passed"
    return Gate(outcome, text, limit, fail_inconclusive, checks)


def _checks(one: Comparison, limit: float | None, fail_inconclusive: bool) -> Iterator[Check]:
    label, deciding = one.run.label, [change for change in one.changes if change.decides]
    for problem in one.problems:
        yield Check(label, problem.name, problem.app, problem.outcome, problem.text)
    can_fail = any(change.has_rounds_enough for change in deciding)
    if not can_fail and not one.problems:
        yield Check(label, RUN, None, "error", _why_not(one, deciding))
    lacking = {(problem.app, problem.name) for problem in one.problems}
    # Where nothing could be judged, being inconclusive is no fault of the candidate's.
    is_strict = fail_inconclusive and can_fail and not one.problems
    for change in deciding:
        own = (limit or 0.0) if change.fail_above is None else change.fail_above
        text = sentences.sentence(change, label, one.base.label)
        check = Check(label, change.name, change.app, "passed", text, own, change)
        if change.regressed(own):
            slower = sentences.sentence(change._replace(verdict="slower"), label, one.base.label)
            yield check._replace(outcome="failed", text=f"{slower}, {_over(change, own)}")
        elif (change.app, change.name) in lacking:
            continue  # the part that was measured is no pass
        elif change.verdict == "inconclusive":
            yield check._replace(outcome="failed" if is_strict else "inconclusive")
        elif change.verdict == "slower":
            yield check._replace(text=f"{text}, within the limit of {own * 100:g}%")
        else:
            yield check


def _over(change: Change, limit: float) -> str:
    """A rate that is 4.9% lower makes the work take 5.2% longer, which would look like a slip."""
    is_close = change.better == "higher" and change.ratio is not None and 1 - change.ratio <= limit
    turned = f"which is {percent_change(1 + change.loss)[1:]} slower and " if is_close else ""
    return f"{turned}over the limit of {limit * 100:g}%"


def _why_not(one: Comparison, deciding: list[Change]) -> str:
    sides = f"{one.run.label} and {one.base.label}"
    if one.offered_load and not one.is_judged:
        return (
            f"There is nothing to judge: {one.offered_load.why}, and more of it is neither slower "
            "nor faster. Sweep the builds beside it, or compare two such runs with --base"
        )
    if not deciding:
        return (
            f"There is nothing to judge: {sides} share no finished app, metric with `better` or "
            "window. Compare two good runs of one job"
        )
    most = max(min(change.base_rounds, change.run_rounds) for change in deciding)
    fix = (
        "Use --repeat 7"
        if any(c.app for c in deciding) and not one.run.timed
        else "Repeat each window"
    )
    if label := next(iter((splitting_labels(one.base) | splitting_labels(one.run)).values()), None):
        fix += f": {advice(label)}"
    return f"It takes {FEWEST_ROUNDS} rounds a side to fail, and one of {sides} has {most}. {fix}"

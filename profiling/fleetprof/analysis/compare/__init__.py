"""Is it slower, by how much, how sure, and where: between runs, variants, or with collectors."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Any, Literal, NamedTuple

from fleetprof.analysis.compare.changes import (
    FEWEST_ROUNDS,
    Change,
    FunctionChange,
    Interval,
    Pair,
    Verdict,
    changes_of,
    function_changes,
    pairs_of,
)
from fleetprof.analysis.compare.samples import CPU_TIME, Samples, Side, samples_of
from fleetprof.analysis.differences import build_ids, fact_differences
from fleetprof.analysis.findings import for_json
from fleetprof.analysis.wording import amount, listed, percent_change
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import Selection, captures_of, grouped, measured_rounds, unmended
from fleetprof.store.gaps import caveats
from fleetprof.text import by_outcome, count, fold_hosts

SAME_RUN = "A run is compared with itself. Check --base and --run."
_MOST_FUNCTIONS = 50
_MOST_CAVEATS = 8


class Problem(NamedTuple):
    outcome: Literal["failed", "error"]
    name: str
    app: str | None
    text: str


class Load(NamedTuple):
    differs: bool
    text: str


class Comparison(NamedTuple):
    verdict: Verdict
    # Of the quantity that decided the verdict, turned so that above 1 is always slower.
    ratio: float | None
    interval: Interval | None
    decided_by: str | None  # that quantity's title
    text: str  # the verdict as one sentence
    base: Side
    run: Side
    changes: tuple[Change, ...]
    functions: tuple[FunctionChange, ...]  # the largest change first
    notes: tuple[str, ...]  # what was left out, and what differs between the sides
    problems: tuple[Problem, ...] = ()  # what keeps it from passing a gate, the gravest first
    load: Load | None = None  # None if it was not recorded

    @property
    def outcome(self) -> str:
        """For a heading: the verdict, or "failed" if the candidate did."""
        return "failed" if any(one.outcome == "failed" for one in self.problems) else self.verdict

    def as_json(self) -> Any:
        return for_json(self._asdict() | {"base": self.base.as_json(), "run": self.run.as_json()})


def compare_runs(base: StoredRun, run: StoredRun) -> Comparison:
    labels = [one.tag or one.id for one in (base, run)]
    if labels[0] == labels[1]:
        labels = [base.id, run.id]
    comparison = _compare(
        Side.of(base, labels[0], measured_rounds(base)),
        Side.of(run, labels[1], measured_rounds(run)),
    )
    notes = [*comparison.notes, *_differences(base, run)]
    for label, one in zip(labels, (base, run), strict=True):
        notes += [f"{label}: {text}" for text in caveats(Selection(one))[:_MOST_CAVEATS]]
    notes += [SAME_RUN] if base.id == run.id else []
    return comparison._replace(notes=tuple(dict.fromkeys(notes)))


def compare_variants(run: StoredRun) -> list[Comparison]:
    """Each variant of a sweep against the first."""
    variants = grouped(measured_rounds(run), lambda window: window.variant)
    by_round, sides = grouped(run.executions, lambda one: one.round), []
    for name, rounds in variants.items():
        if name is not None:
            # Only its own part of the run, or each variant would go through all the others.
            own = [one for id in (None, *(w.id for w in rounds)) for one in by_round[id]]
            sides.append(Side.of(replace(run, executions=own, windows=rounds), name, rounds))
    return [_compare(sides[0], side) for side in sides[1:]]


def overhead(run: StoredRun) -> Comparison | None:
    """The rounds with collectors against those without; None if the run has not both."""
    bare, profiled = measured_rounds(run, profiled=False), measured_rounds(run)
    if not bare or not profiled:
        return None
    return _compare(
        Side.of(run, "without collectors", bare),
        Side.of(run, "with collectors", profiled),
        names=("The workload with collectors", "the one without"),
    )


def _compare(base: Side, run: Side, names: tuple[str, str] | None = None) -> Comparison:
    notes: list[str] = []
    without = _lost_hosts(base.run, run.run)
    if without:
        notes.append(f"Left out on both sides, as lost or not reached: {fold_hosts(without)}.")
    matched = list(product(base.variants, run.variants))
    if len(matched) > 1:
        matched = [(ours, theirs) for ours, theirs in matched if ours == theirs]
        if alone := sorted(name for name in {*base.variants} ^ {*run.variants} if name):
            notes.append(f"Left out, as only one side ran them: {listed(alone)}.")
    base = _completed(base._replace(without=without).only({ours for ours, _ in matched}), notes)
    run = _completed(run._replace(without=without).only({theirs for _, theirs in matched}), notes)
    samples, pairs = [], []
    for ours, theirs in matched:
        both = samples_of(base.only([ours])), samples_of(run.only([theirs]))
        samples.append(both)
        pairs += pairs_of(*both, suffix=f" with {ours}" if len(matched) > 1 else "")
    changes = changes_of(pairs)
    if (deciding := sum(change.decides and bool(change.interval) for change in changes)) > 1:
        notes.append(f"The {deciding} intervals that decide are widened to hold together at 95%.")
    notes += _unsound(base) + _unsound(run)
    notes += _inexact([one for both in samples for one in both])
    verdict, decider = _verdict(changes)
    fewest = min((min(len(p.base), len(p.run)) for p in pairs if _is(p, decider)), default=0)
    return Comparison(
        base=base,
        run=run,
        verdict=verdict,
        text=_sentence(verdict, decider, *(names or (run.label, base.label)), fewest),
        ratio=decider.slowdown if decider else None,
        interval=_turned(decider) if decider else None,
        decided_by=decider.title if decider else None,
        changes=tuple(changes),
        functions=tuple(function_changes(samples)[:_MOST_FUNCTIONS]),
        notes=tuple(dict.fromkeys(notes)),
    )


def _is(pair: Pair, change: Change | None) -> bool:
    return bool(change and (pair.quantity.app, pair.quantity.name) == (change.app, change.name))


def _lost_hosts(*runs: StoredRun) -> frozenset[str]:
    """Unless that leaves nothing; then the rounds before the loss still count."""
    lost = {name for run in runs for name in run.lost_hosts}
    lost |= {one.host for run in runs for one in run.executions if one.app and run.overran(one)}
    left = [
        {one.host for one in r.executions if one.app is not None or not r.apps} - lost for r in runs
    ]
    return frozenset(lost if all(left) else ())


def _completed(side: Side, notes: list[str]) -> Side:
    """Without the rounds in which an app did not finish: a crash would pass for a speed-up."""
    # In a run that went well, apps are killed by `until: first-exit`, and tasks are tried again.
    lost = any(host.status == "lost" or host.lost_at for host in side.run.hosts.values())
    went_well = side.run.status == "ok" or (side.run.status == "partial" and not lost)
    unwell = [] if went_well else unmended(side.executions)
    spoiled = {one.round: f"{one.app} on {one.host}: {one.status}" for one in unwell}
    if spoiled:
        why = listed(list(dict.fromkeys(spoiled.values())), 2)
        notes.append(f"Left out {count(len(spoiled), 'round')} of {side.label} ({why}).")
    return side._replace(rounds=tuple(name for name in side.rounds if name not in spoiled))


def _unsound(side: Side) -> list[str]:
    return by_outcome(
        (one.host, f"left out {capture.collector} of {side.label} where it is {status}.")
        for one, capture in captures_of(side.executions)
        if (status := capture.reading.status) == "damaged"
        or (status == "empty" and one.task is None)
    )


def _inexact(samples: list[Samples]) -> Iterator[str]:
    if names := sorted({name for one in samples for name in one.inexact["partial"]}):
        yield f"Left out where a part of it was not measured: {listed(names)}."
    if names := sorted({name for one in samples for name in one.inexact["estimated"]}):
        yield f"Estimated, not counted: {listed(names)}."


def _verdict(changes: list[Change]) -> tuple[Verdict, Change | None]:
    """The worst news wins: a gain in one quantity does not pay for a loss in another."""
    deciding = [change for change in changes if change.decides]
    verdict: Verdict
    for verdict in ("slower", "faster", "inconclusive", "same"):
        if found := [change for change in deciding if change.verdict == verdict]:
            return verdict, max(found, key=_size)
    profiled = [change for change in changes if change.name.startswith(CPU_TIME)]
    return "inconclusive", max(profiled, key=lambda change: change.run, default=None)


def _size(change: Change) -> float:
    if change.slowdown:
        return abs(math.log(change.slowdown))
    return math.inf if change.verdict in ("slower", "faster") else 0.0


def _turned(change: Change) -> Interval | None:
    if change.interval is None or change.better != "higher":
        return change.interval
    return 1 / change.interval[1], 1 / change.interval[0]


def _sentence(verdict: Verdict, change: Change | None, subject: str, base: str, rounds: int) -> str:
    if change is None:
        return f"Inconclusive: {subject} and {base} have no time, metric or profile in common"
    name = change.name if change.app is None else f"{change.name} of {change.app}"
    figures = f"{name} {amount(change.run, change.unit)} against {amount(change.base, change.unit)}"
    if change.ratio is not None:
        within = " to ".join(map(percent_change, change.interval or ()))
        figures += f" ({percent_change(change.ratio)}{within and f'; 95% interval {within}'})"
    if verdict != "inconclusive":
        how = "the same as" if verdict == "same" else f"{verdict} than"
        return f"{subject} is {how} {base}: {figures}"
    if not change.decides:
        why = "no runtime or metric says which is faster"
    elif rounds < FEWEST_ROUNDS:
        why = f"{count(rounds, 'round')} on a side cannot tell a change from noise"
        why += ", so use --repeat 5 or more"
    else:
        why = "the rounds vary too much, so use more of them"
    return f"Inconclusive: {figures} for {base}; {why}"


def _differences(base: StoredRun, run: StoredRun) -> Iterator[str]:
    """What else changed between two runs, and could be the cause."""
    if base.hosts.keys() != run.hosts.keys():
        yield f"The hosts differ: {fold_hosts(run.hosts)}, against {fold_hosts(base.hosts)}."
    if alone := sorted(base.apps.keys() ^ run.apps.keys()):
        yield f"Only one side ran {listed(alone)}."
    yield from by_outcome(
        (name, f"{difference} in the base.")
        for name, host in run.hosts.items()
        if name in base.hosts
        for difference in fact_differences(host.facts, [base.hosts[name].facts])
    )[:8]
    collectors = [
        {c.collector for _, c in captures_of(one.executions) if c.reading.status != "skipped"}
        for one in (base, run)
    ]
    if alone := sorted(collectors[0] ^ collectors[1]):
        yield f"Only one side paid for collecting {listed(alone)}."
    before, after = build_ids(base.executions), build_ids(run.executions)
    if rebuilt := sorted(name for name in after if before.get(name, after[name]) != after[name]):
        yield f"Built anew since the base: {listed(rebuilt)}."

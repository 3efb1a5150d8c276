"""Is it slower, by how much, how sure, and where: between runs, variants, or with collectors."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from fleetprof.analysis.changes import (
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
from fleetprof.analysis.differences import build_ids, fact_differences
from fleetprof.analysis.findings import rounded
from fleetprof.analysis.samples import CPU_TIME, Side, samples_of
from fleetprof.analysis.wording import amount, listed, percent_change
from fleetprof.model.run import StoredRun, Window
from fleetprof.model.selection import measured_rounds
from fleetprof.text import by_outcome, count, fold_hosts

_MOST_FUNCTIONS = 50


class Comparison(NamedTuple):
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
            "interval": self.interval and list(map(rounded, self.interval)),
            "decided_by": self.decided_by,
            "text": self.text,
            "base": self.base.as_json(),
            "run": self.run.as_json(),
            "changes": [change.as_json() for change in self.changes],
            "functions": [function.as_json() for function in self.functions],
            "notes": list(self.notes),
        }


class _Choice(NamedTuple):
    """Some rounds of a run. A run that has none is the one round None."""

    run: StoredRun
    label: str
    rounds: dict[str | None, str | None]  # id -> variant

    @classmethod
    def of(cls, run: StoredRun, label: str, windows: list[Window]) -> "_Choice":
        if not any(window.is_round for window in run.windows):
            return cls(run, label, {None: None})
        return cls(run, label, {window.id: window.variant for window in windows})


def compare_runs(base: StoredRun, run: StoredRun) -> Comparison:
    labels = [one.tag or one.id for one in (base, run)]
    if labels[0] == labels[1]:
        labels = [base.id, run.id]
    comparison = _compare(
        _Choice.of(base, labels[0], measured_rounds(base)),
        _Choice.of(run, labels[1], measured_rounds(run)),
    )
    return comparison._replace(notes=(*comparison.notes, *_differences(base, run)))


def compare_variants(run: StoredRun) -> list[Comparison]:
    """Each variant of a sweep against the first."""
    variants: dict[str, dict[str | None, str | None]] = {}
    for window in measured_rounds(run):
        if window.variant is not None:
            variants.setdefault(window.variant, {})[window.id] = None
    sides = [_Choice(run, variant, rounds) for variant, rounds in variants.items()]
    return [_compare(sides[0], side) for side in sides[1:]]


def overhead(run: StoredRun) -> Comparison | None:
    """The rounds with collectors against those without; None if the run has not both."""
    bare, profiled = measured_rounds(run, profiled=False), measured_rounds(run)
    if not bare or not profiled:
        return None
    return _compare(
        _Choice.of(run, "without collectors", bare),
        _Choice.of(run, "with collectors", profiled),
        names=("The workload with collectors", "the one without"),
    )


def _compare(base: _Choice, run: _Choice, names: tuple[str, str] | None = None) -> Comparison:
    notes: list[str] = []
    without = _lost_hosts(base.run, run.run)
    if without:
        notes.append(f"Left out on both sides, as lost or not reached: {fold_hosts(without)}.")
    variants = [list(dict.fromkeys(choice.rounds.values())) for choice in (base, run)]
    matched = [(ours, theirs) for ours in variants[0] for theirs in variants[1]]
    if len(matched) > 1:
        matched = [(ours, theirs) for ours, theirs in matched if ours == theirs]
        if alone := sorted(name for name in {*variants[0]} ^ {*variants[1]} if name):
            notes.append(f"Left out, as only one side ran them: {listed(alone)}.")
    sides = []
    for column, choice in enumerate((base, run)):
        wanted = {pair[column] for pair in matched}
        rounds = [name for name, variant in choice.rounds.items() if variant in wanted]
        side = Side(choice.label, choice.run.id, tuple(rounds), without)
        sides.append(_completed(choice.run, side, notes))
    samples, pairs = [], []
    for ours, theirs in matched:
        both = (
            samples_of(base.run, _variant(sides[0], base, ours)),
            samples_of(run.run, _variant(sides[1], run, theirs)),
        )
        samples.append(both)
        pairs += pairs_of(*both, suffix=f" with {ours}" if len(matched) > 1 else "")
    changes = changes_of(pairs)
    if (deciding := sum(change.decides and bool(change.interval) for change in changes)) > 1:
        notes.append(f"The {deciding} intervals that decide are widened to hold together at 95%.")
    notes += _unsound(base.run, sides[0]) + _unsound(run.run, sides[1])
    verdict, decider = _verdict(changes)
    fewest = min((min(len(p.base), len(p.run)) for p in pairs if _is(p, decider)), default=0)
    return Comparison(
        base=sides[0],
        run=sides[1],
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


def _variant(side: Side, choice: _Choice, variant: str | None) -> Side:
    return side._replace(rounds=tuple(r for r in side.rounds if choice.rounds[r] == variant))


def _lost_hosts(*runs: StoredRun) -> frozenset[str]:
    """Unless that leaves nothing; then the rounds before the loss still count."""
    lost = {name for run in runs for name in run.lost_hosts}
    left = [
        {one.host for one in r.executions if one.app is not None or not r.apps} - lost for r in runs
    ]
    return frozenset(lost if all(left) else ())


def _completed(run: StoredRun, side: Side, notes: list[str]) -> Side:
    """Without the rounds in which an app did not finish: a crash would pass for a speed-up."""
    # In a run that went well, apps are killed by `until: first-exit`, and tasks are tried again.
    lost = any(host.status == "lost" for host in run.hosts.values())
    went_well = run.status == "ok" or (run.status == "partial" and not lost)
    executions = [] if went_well else side.executions(run)
    mended = {
        (one.app, one.round, one.task) for one in executions if one.task and one.status == "ok"
    }
    spoiled = {
        one.round: f"{one.app} on {one.host}: {one.status}"
        for one in executions
        if one.status != "ok" and (one.app, one.round, one.task) not in mended
    }
    if spoiled:
        why = listed(list(dict.fromkeys(spoiled.values())), 2)
        notes.append(f"Left out {count(len(spoiled), 'round')} of {side.label} ({why}).")
    return side._replace(rounds=tuple(name for name in side.rounds if name not in spoiled))


def _unsound(run: StoredRun, side: Side) -> list[str]:
    outcomes = (
        (one.host, f"left out {capture.collector} of {side.label} where it is {status}.")
        for one in side.executions(run)
        for capture in one.captures
        if (status := capture.reading.status) == "damaged"
        or (status == "empty" and one.task is None)
    )
    return by_outcome(outcomes)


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
        {
            c.collector
            for execution in one.executions
            for c in execution.captures
            if c.reading.status != "skipped"
        }
        for one in (base, run)
    ]
    if alone := sorted(collectors[0] ^ collectors[1]):
        yield f"Only one side paid for collecting {listed(alone)}."
    before, after = build_ids(base.executions), build_ids(run.executions)
    if rebuilt := sorted(name for name in after if before.get(name, after[name]) != after[name]):
        yield f"Built anew since the base: {listed(rebuilt)}."

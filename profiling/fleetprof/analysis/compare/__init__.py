"""Is it slower, by how much, how sure, and where: between runs, variants, or with collectors."""

import math
from itertools import product
from typing import Any, NamedTuple

from fleetprof.analysis.compare import remarks, sentences
from fleetprof.analysis.compare.accounts import WaitChange, accounts_behind, wait_changes
from fleetprof.analysis.compare.causes import Why, why
from fleetprof.analysis.compare.changes import (
    Change,
    FunctionChange,
    Interval,
    Verdict,
    function_changes,
)
from fleetprof.analysis.compare.explained import Scope, doubts, explain
from fleetprof.analysis.compare.lengths import unlike_lengths
from fleetprof.analysis.compare.load import Load, Loads
from fleetprof.analysis.compare.pairs import Pair, pairs_of
from fleetprof.analysis.compare.problems import (
    RUN,
    Problem,
    breakage,
    lacking,
    lost_hosts,
    unmeasured,
)
from fleetprof.analysis.compare.repeats import advice, splitting_labels
from fleetprof.analysis.compare.restarts import unsampled
from fleetprof.analysis.compare.samples import CPU_TIME, samples_of
from fleetprof.analysis.compare.sides import Side, label_sides, variant_sides, whole_run
from fleetprof.analysis.compare.sights import narrowed, sights_of
from fleetprof.analysis.compare.verdicts import changes_of
from fleetprof.analysis.findings import for_json
from fleetprof.analysis.offered import OfferedLoad, demands, offered_load
from fleetprof.analysis.wording import listed
from fleetprof.model.accounts import settle_accounts
from fleetprof.model.profile_choice import profiles_in
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import (
    Selection,
    grouped,
    hosts_left_out,
    measured_rounds,
    spoiled_rounds,
)
from fleetprof.model.window_names import variant_labels, windows_matching
from fleetprof.store.gaps import caveats, restart_caveats
from fleetprof.symbols.namesakes import qualify
from fleetprof.text import count, fold_hosts

SAME_RUN = "A run is compared with itself. Check --base and --run."
NO_VERDICT = "no verdict"
_ONLY_OFFERED = "the sides were offered different loads, and the lower rate only follows its own"
_MOST_FUNCTIONS = 50
_NATIVE = "native functions are compared"
_MOST_CAVEATS = 8


class Comparison(NamedTuple):
    verdict: Verdict  # never "same" or "faster" beside a problem, but for a lost host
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
    functions_of: Scope | None = None  # the window that decided; None if they are a whole round's
    offered_load: OfferedLoad | None = None  # of the sweep that both sides are part of
    is_judged: bool = True  # False between two offered loads: then nothing decides
    # These two are given only for a verdict of a change, and where both sides recorded waits.
    why: Why | None = None
    waits: tuple[WaitChange, ...] = ()  # the largest change first

    @property
    def outcome(self) -> str:
        """For a heading: the verdict, or "failed" if the candidate did."""
        if any(one.outcome == "failed" for one in self.problems):
            return "failed"
        return self.verdict if self.is_judged else NO_VERDICT

    def as_json(self) -> Any:
        return for_json(self._asdict() | {"base": self.base.as_json(), "run": self.run.as_json()})


def compare_runs(base: StoredRun, run: StoredRun, window: str | None = None) -> Comparison:
    """`window` narrows both to the windows or variants that match it.

    The functions of both runs are named anew, so that a name means the same on each side.
    """
    qualify(base, run)
    native = settle_accounts(base, run)
    labels = [one.tag or one.id for one in (base, run)]
    if labels[0] == labels[1]:
        labels = [base.id, run.id]
    ours, theirs = whole_run(base, labels[0], window), whole_run(run, labels[1], window, False)
    ours, theirs = (side._replace(demands=demands(side.run)) for side in (ours, theirs))
    comparison = compare_sides(ours, theirs)
    notes = [*comparison.notes, *remarks.differences(base, run)]
    notes += [f"{app}: the runs did not see Python alike, so {_NATIVE}." for app in native]
    for label, one in zip(labels, (base, run), strict=True):
        notes += [f"{label}: {text}" for text in caveats(Selection(one))[:_MOST_CAVEATS]]
    if base.id == run.id:
        notes.append(SAME_RUN)
        itself = Problem("error", RUN, None, SAME_RUN.removesuffix("."))
        comparison = comparison._replace(verdict="inconclusive", text=SAME_RUN, problems=(itself,))
    return comparison._replace(notes=tuple(dict.fromkeys(notes)))


def compare_variants(run: StoredRun, window: str | None = None) -> list[Comparison]:
    """Each variant of a sweep against the first; where the load is swept, the first at its load."""
    sides, offered = variant_sides(run, window), offered_load(run)
    if offered is None:
        return _against_first(sides)
    labels = variant_labels(run)

    def load_of(side: Side) -> str | None:
        return labels[side.label].get(offered.variable)

    every = grouped(_with_demands(run, variant_sides(run, None)), load_of)
    if all(len(own) == 1 for own in every.values()):
        return _against_first(sides, offered, is_judged=False)
    asked = {side.label for side in sides}
    if window is not None:  # which may have been given the very first variant as its base
        matched = {one.variant for one in windows_matching(measured_rounds(run), window)}
        asked = {label for label in asked if label in matched}
    pairs = []
    for own in every.values():
        chosen = [side for side in own if side.label in asked]
        first, *rest = chosen if chosen[1:] else own
        pairs += [(first, side) for side in rest if side.label in asked]
    return [compare_sides(*pair, candidates=len(pairs), offered=offered) for pair in pairs]


def compare_by(run: StoredRun, label: str, window: str | None = None) -> list[Comparison]:
    """The windows or rounds with each value of a label, against those with the first."""
    sides, offered = _with_demands(run, label_sides(run, label.strip(), window)), offered_load(run)
    return _against_first(sides, offered, offered is None or offered.variable != label.strip())


def _with_demands(run: StoredRun, sides: list[Side]) -> list[Side]:
    found = demands(run)
    return [side._replace(demands=found) for side in sides]


def _against_first(
    sides: list[Side], offered: OfferedLoad | None = None, is_judged: bool = True
) -> list[Comparison]:
    return [compare_sides(sides[0], s, None, len(sides) - 1, offered, is_judged) for s in sides[1:]]


def overhead(run: StoredRun) -> Comparison | None:
    """The rounds with collectors against those without; None if the run has not both."""
    bare, profiled = measured_rounds(run, profiled=False), measured_rounds(run)
    if not bare or not profiled:
        return None
    comparison = compare_sides(
        Side.of(run, "without collectors", bare),
        Side.of(run, "with collectors", profiled),
        names=("the workload with collectors", "the one without"),
    )
    return comparison._replace(text=comparison.text[0].upper() + comparison.text[1:])


def compare_sides(
    base: Side,
    run: Side,
    names: tuple[str, str] | None = None,
    candidates: int = 1,
    offered: OfferedLoad | None = None,
    is_judged: bool = True,
) -> Comparison:
    """`candidates`: how many are compared with this base, and share the risk of a false alarm."""
    notes: list[str] = []
    subject, against = names or (run.label, base.label)
    without = hosts_left_out(base.run, run.run)
    if without:
        notes.append(f"Left out on both sides, as lost or not reached: {fold_hosts(without)}.")
    base, run = base._replace(without=without), run._replace(without=without)
    problems = breakage(base._replace(label=against), run._replace(label=subject))
    matched, gaps = _matched(base, run, notes)
    base = _completed(base.only({ours for ours, _ in matched}), notes)
    run = _completed(run.only({theirs for _, theirs in matched}), notes)
    samples, pairs, sights = [], [], sights_of(base, run)
    notes += narrowed(sights)
    for ours, theirs in matched:
        sides = base.only([ours]), run.only([theirs])
        both = samples_of(sides[0], sights=sights), samples_of(sides[1], sights=sights)
        samples.append(both)
        suffix = f" with {ours}" if len(matched) > 1 else ""
        pairs += [_unless_offered(some, *sides, suffix) for some in pairs_of(*both, suffix)]
        notes += remarks.novel(subject, *both)
        gaps += lacking(*sides, *both, suffix) if sides[1].rounds or not problems else ()
    unlike, mistimed = unlike_lengths(base, run)
    pairs = [
        p for p in pairs if p[0].quantity.kind != "runtime" or p[0].quantity.window not in unlike
    ]
    why_not = offered.why if offered and not is_judged else None
    quantities = [some[0].quantity for some in pairs]
    if is_judged and not any(one.decides for one in quantities):
        why_not = next((_ONLY_OFFERED for one in quantities if one.why_not == _ONLY_OFFERED), None)
        is_judged = why_not is None
    pairs = [[_undeciding(pair, why_not) for pair in some] for some in pairs] if why_not else pairs
    loads = Loads(base, run, interleaved=any(pair.paired for some in pairs for pair in some))
    judged = changes_of(pairs, loads.excuse, candidates)
    split = splitting_labels(base) | splitting_labels(run)
    changes = [
        sentences.with_reason(c, subject, against, split.get(c.window or "")) for c in judged
    ]
    # What a broken side lacks follows from its breaking.
    if not any(problem.outcome == "failed" for problem in problems):
        problems = [*gaps, *(problems or unmeasured(base, run, changes))]
    problems += mistimed
    lost = lost_hosts(base, run)
    notes += [f"{problem.text}." for problem in (problems + lost)[1:]]
    notes += remarks.methods(changes)
    notes += remarks.unsound(base) + remarks.unsound(run)
    notes += remarks.inexact([one for both in samples for one in both])
    notes += remarks.swept_hosts(base, run, changes)
    notes += remarks.circumstances(base, run)
    if is_judged and (idle := [sentences.named(c) for c in changes if c.why == _ONLY_OFFERED]):
        notes.append(f"No verdict on {listed(idle)}, as {_ONLY_OFFERED}.")
    verdict, decider = _verdict(changes) if is_judged else ("inconclusive", None)
    if decider and decider.window is not None:
        scope, functions = explain(base, run, decider.window)
    else:
        # Chosen windows have no whole round to speak of.
        scope, functions = None, function_changes(samples) if run.windows is None else []
    notes += doubts(scope, against, subject)
    cause, waits = None, []
    if decider and verdict in ("slower", "faster"):
        accounts = accounts_behind(base, run, decider)
        cause, waits = why(*accounts, decider, changes), wait_changes(*accounts)
        notes += [] if cause or names else remarks.without_waits(*accounts, decider)
    for side in (base, run):
        notes += list(unsampled(side, decider.window if decider else None))[:_MOST_CAVEATS]
        if base.run.id == run.run.id:  # two runs bring all their caveats
            notes += restart_caveats(side.run, side.executions)
    if why_not:
        text = sentences.unjudged(changes, subject, against, why_not)
    elif decider:
        text = sentences.sentence(decider, subject, against) + sentences.others(changes, decider)
    elif all(any(profiles_in(side.run.executions)) for side in (base, run)):
        text = f"Inconclusive: {subject} and {against} have profiles, but no times to compare"
        text += remarks.heaviest_changes(base.run, run.run)
    else:
        text = f"Inconclusive: {subject} and {against} have no time, metric or profile in common"
    if problems:
        text = problems[0].text + (f". {text}" if verdict == "slower" else "")
    elif lost:
        text = f"{lost[0].text}. Of what remains: {text}"
    for label, kinds in grouped(split, split.__getitem__).items():
        if advice(label) not in text:
            notes.append(f"Window {kinds[0]} came too seldom to be judged: {advice(label)}.")
    return Comparison(
        base=base,
        run=run,
        verdict="inconclusive" if problems and verdict != "slower" else verdict,
        text=text,
        ratio=decider.slowdown if decider else None,
        interval=decider.slowdown_interval if decider else None,
        decided_by=decider.title if decider else None,
        changes=tuple(changes),
        functions=tuple(functions[:_MOST_FUNCTIONS]),
        notes=tuple(dict.fromkeys(notes)),
        problems=tuple(problems + lost),
        load=loads.summary(),
        functions_of=scope,
        offered_load=offered,
        is_judged=is_judged,
        why=cause,
        waits=tuple(waits[:_MOST_FUNCTIONS]),
    )


def _unless_offered(pairs: list[Pair], base: Side, run: Side, suffix: str) -> list[Pair]:
    """At equal demands the rate still decides: it is the same, or one side fell short."""
    ours, theirs, quantity = base.demand, run.demand, pairs[0].quantity
    if ours and theirs and (quantity.app, quantity.name) == (ours.app, ours.metric + suffix):
        is_hidden = ours.hides(theirs) or theirs.hides(ours)
        return [_undeciding(pair, _ONLY_OFFERED) for pair in pairs] if is_hidden else pairs
    return pairs


def _undeciding(pair: Pair, why: str) -> Pair:
    if not pair.quantity.decides:
        return pair
    return pair._replace(quantity=pair.quantity._replace(why_not=why))


def _matched(
    base: Side, run: Side, notes: list[str]
) -> tuple[list[tuple[str | None, str | None]], list[Problem]]:
    """The variants to compare with each other, and those of the base that have no match."""
    ours, theirs = base.variants or {None: []}, run.variants or {None: []}
    if len(ours) == len(theirs) == 1:
        return list(product(ours, theirs)), []
    if new := [name for name in theirs if name and name not in ours]:
        notes.append(f"Left out, as the base did not run them: {listed(new)}.")
    gone = [name for name in ours if name and name not in theirs]
    text = f"{run.label} did not run {listed(gone)}, as the base did"
    problems = [Problem("failed", RUN, None, text)] if gone else []
    return [(name, name) for name in ours if name in theirs], problems


def _completed(side: Side, notes: list[str]) -> Side:
    """Without the rounds in which an app did not finish: a crash would pass for a speed-up."""
    spoiled = spoiled_rounds(side.run, side.without)
    if out := [spoiled[id] for id in side.rounds if id in spoiled]:
        why = listed(list(dict.fromkeys(f"{e.app} on {e.host}: {e.status}" for e in out)), 2)
        notes.append(f"Left out {count(len(out), 'round')} of {side.label} ({why}).")
    return side._replace(rounds=tuple(id for id in side.rounds if id not in spoiled))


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

"""The rounds or windows that stand for each side of a comparison."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from fleetprof.analysis.offered import Demand
from fleetprof.analysis.wording import listed
from fleetprof.errors import UsageError
from fleetprof.model.run import Execution, StoredRun, Window
from fleetprof.model.selection import Selection, grouped, measured_rounds
from fleetprof.model.window_names import axes_of, repeated_name, shared_variant, windows_matching


class Side(NamedTuple):
    """A run without rounds is the one round None."""

    run: StoredRun
    label: str  # a run's tag or id, a variant, or "with collectors"
    rounds: tuple[str | None, ...]  # windows' ids
    without: frozenset[str] = frozenset()  # hosts that are left out, since a side lost them
    windows: tuple[Window, ...] | None = None  # a harness's, where only these are compared
    by: str | None = None  # the label that tells the sides apart
    demands: Mapping[str | None, Demand] = {}  # by variant, in a sweep of the offered load

    @classmethod
    def of(cls, run: StoredRun, label: str, rounds: list[Window]) -> "Side":
        has_rounds = run.variants or run.unbegun
        return cls(run, label, tuple(window.id for window in rounds) if has_rounds else (None,))

    @property
    def executions(self) -> list[Execution]:
        """The apps' executions in these rounds."""
        selection = Selection(self.run, rounds=set(self.rounds), without=self.without)
        return [one for one in selection.executions if one.app is not None]

    @property
    def whole_hosts(self) -> list[Execution]:
        return [e for e in self.run.executions if e.app is None and e.host not in self.without]

    @property
    def variants(self) -> dict[str | None, list[str | None]]:
        """Its rounds, by what else than `by` they differ in."""
        named = {w.id: self.kind_of(w) for w in self.run.windows if w.is_round}
        return grouped(self.rounds, lambda id: named.get(id or ""))

    @property
    def demand(self) -> Demand | None:
        """Of a side that is one variant."""
        if not self.demands or not self.rounds:
            return None
        return self.demands.get(self.run.variants.get(self.rounds[0]))

    @property
    def timed(self) -> list[Window]:
        """The harness's windows that take part, whole or not."""
        if self.windows is not None:
            return list(self.windows)
        return [] if self.run.variants else self.run.windows

    def kind_of(self, window: Window) -> str | None:
        """What it has in common with its repeats, and with its like on the other side."""
        if window.is_round:
            return shared_variant(window, self.by) or None if self.by else window.variant
        return repeated_name(window, [self.by])

    def only(self, variants: Collection[str | None]) -> "Side":
        kept = {id for name, ids in self.variants.items() if name in variants for id in ids}
        return self._replace(rounds=tuple(id for id in self.rounds if id in kept))

    @property
    def repeats(self) -> int:
        """Its rounds; of a harness, how often its most repeated window came."""
        kinds = grouped(self.timed, self.kind_of).values()
        return max(map(len, kinds), default=len(self.rounds))

    def as_json(self) -> dict[str, Any]:
        return {"label": self.label, "run": self.run.id, "rounds": self.repeats}


def whole_run(run: StoredRun, label: str, pattern: str | None, needed: bool = True) -> Side:
    """A pattern that is not `needed` may match nothing: that a candidate lacks it is a result."""
    chosen = _chosen(run, pattern, needed)
    if pattern is not None and not run.variants:
        return Side(run, label, (None,), windows=tuple(chosen))
    return Side.of(run, label, chosen)


def variant_sides(run: StoredRun, pattern: str | None) -> list[Side]:
    """Also of the variants that never got as far as a measured round."""
    names = run.planned_variants
    chosen = _chosen(run, pattern)
    if pattern is not None:
        matched = [name for name in names if any(window.variant == name for window in chosen)]
        if len(matched) == 1 and matched != names[:1]:  # it is still compared with the first
            chosen += [w for w in measured_rounds(run) if w.variant == names[0]]
            matched.insert(0, names[0])
        names = matched
    return _parts(run, {name: [name] for name in names}, chosen)


def label_sides(run: StoredRun, label: str, pattern: str | None) -> list[Side]:
    chosen = _chosen(run, pattern, by=label)
    if run.variants:
        names = run.planned_variants
        taken = {window.variant for window in chosen}
        labels = [axes_of(name) for name in names]
        own = [n for n in names if label in axes_of(n) and (pattern is None or n in taken)]
        sides = _parts(run, grouped(own, lambda name: f"{label}={axes_of(name)[label]}"), chosen)
    else:
        labels = [window.all_labels for window in chosen]
        labelled = (window for window in chosen if label in window.all_labels)
        by_value = grouped(labelled, lambda window: window.all_labels[label])
        sides = [Side(run, f"{label}={v}", (None,), windows=tuple(w)) for v, w in by_value.items()]
    if not sides:
        known = sorted({key for one in labels for key in one})
        have = f"They have {listed(known, 8)}." if known else "They have no labels."
        raise UsageError(f'--by: no window or variant of {run.id} has the label "{label}". {have}')
    if len(sides) == 1:
        raise UsageError(f"--by: run {run.id} has only {sides[0].label}, and two are needed.")
    return [side._replace(by=label) for side in sides]


def _chosen(
    run: StoredRun, pattern: str | None, needed: bool = True, by: str | None = None
) -> list[Window]:
    windows = measured_rounds(run) if run.variants else run.windows
    chosen = windows if pattern is None else windows_matching(windows, pattern, by)
    if pattern is not None and needed and not chosen:
        names = (w.variant or w.id if w.is_round else repeated_name(w) for w in windows)
        known = listed(list(dict.fromkeys(names)), 8) or "none"
        raise UsageError(f'--window: nothing in run {run.id} matches "{pattern}". It has {known}.')
    return chosen


def _parts(run: StoredRun, variants: dict[str, list[str]], chosen: Iterable[Window]) -> list[Side]:
    """Each side gets only its own part of the run, or it would go through all the others."""
    label_of: dict[str | None, str] = {n: label for label, some in variants.items() for n in some}
    variant_of, ids = run.variants | run.unbegun, {window.id for window in chosen}
    executions = grouped(run.executions, lambda one: label_of.get(variant_of.get(one.round)))
    windows = grouped(run.windows, lambda window: label_of.get(window.variant))
    unbegun = grouped(run.unbegun.items(), lambda round: label_of.get(round[1]))
    hosts = [one for one in executions[None] if one.round is None]
    sides = []
    for label in variants:
        part = replace(run, executions=hosts + executions[label], windows=windows[label])
        part.unbegun = dict(unbegun[label])
        sides.append(Side.of(part, label, [w for w in windows[label] if w.id in ids]))
    return sides

"""The profiles that an export takes, in one common unit."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from fleetprof.errors import UsageError
from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.profile_choice import Found, preferred, profiles_in, without_repeats
from fleetprof.model.profiles import Profile, StackTable
from fleetprof.model.run import Execution, Window
from fleetprof.model.selection import Selection, captures_of, grouped, mark, unmended
from fleetprof.model.wall_profiles import time_profiles, wall_times
from fleetprof.model.wording import listed
from fleetprof.text import by_outcome

_Rows = tuple[IntArray, FloatArray, IntArray]  # stacks, weights and samples


class Part(NamedTuple):
    """One app on one host, or (app None) the whole host. Each stack is there once."""

    variant: str | None  # set only where several are exported
    host: str
    app: str | None
    stacks: IntArray
    weights: FloatArray
    samples: IntArray


class Exported(NamedTuple):
    table: StackTable
    kind: str
    unit: str  # "nanoseconds", or the event that was counted
    parts: list[Part]
    has_samples: bool
    notes: list[str]

    def on_variants(self, how: str) -> list[str]:
        """The notes; and where there are several variants, `how` the format keeps them apart."""
        names = list(dict.fromkeys(one.variant for one in self.parts if one.variant))
        if not names:
            return self.notes
        which = f"each of {listed(names)}" if len(names) > 1 else names[0]
        flag = f"--variant {shlex.quote(names[0])}"
        return [*self.notes, f"{which} {how}. For one alone, add {flag}."]

    def merged(self) -> list[Part]:
        """One for each variant."""
        return [
            _summed(variant, "", None, [(one.stacks, one.weights, one.samples) for one in parts])
            for variant, parts in grouped(self.parts, lambda one: one.variant).items()
        ]


def exported(selection: Selection, *, as_recorded: bool = False, lines: bool = False) -> Exported:
    """Weights are nanoseconds where they can be; `as_recorded`, only where they must be.

    Without `lines`, one stack stands for all that have the same functions.
    """
    chosen = {name: _choose(part) for name, part in _by_variant(selection).items()}
    found = [one for own, _ in chosen.values() for one in own]
    names = [name if len(chosen) > 1 else None for name, (own, _) in chosen.items() for _ in own]
    notes = [note for _, own in chosen.values() for note in own]
    if not found:
        raise _no_stacks(selection)
    first = preferred(found)[0].profile
    measures = {_measure(one.profile) for one in found if one.profile.kind in (first.kind, "other")}
    is_timed = first.seconds_per_weight is not None
    in_time = is_timed and not (as_recorded and len(measures) == 1 and selection.kind == "cpu")
    unit = "nanoseconds" if in_time else first.event or "samples"
    rows: dict[tuple[str | None, str, str | None], list[_Rows]] = {}
    has_samples = True
    for variant, (execution, _, profile) in zip(names, found, strict=True):
        scale = 1e9 * (profile.seconds_per_weight or 0) if in_time else 1
        if profile.kind != first.kind or not scale or not (in_time or profile.event == first.event):
            notes.append(
                f"{execution.host}: a profile of {profile.event or 'samples'} cannot be added to "
                f"{unit}, and is left out. Export it apart, with --host, --app or --collector."
            )
            continue
        has_samples &= bool(len(profile.samples)) or not len(profile.weight)
        samples = profile.samples if len(profile.samples) else np.zeros(len(profile.weight), int)
        own = rows.setdefault((variant, execution.host, execution.app), [])
        stack = profile.stack if lines else profile.table.by_function()[profile.stack]
        own.append((stack, profile.weight * scale, samples))
    parts = [part for key, own in rows.items() if len((part := _summed(*key, own)).stacks)]
    if not parts:
        raise _no_stacks(selection)
    return Exported(first.table, first.kind, unit, parts, has_samples, list(dict.fromkeys(notes)))


def _choose(selection: Selection) -> tuple[list[Found], list[str]]:
    """One profile of each execution, no second twice; and notes on the others."""
    wanted = selection.collector
    by_execution = grouped(_profiles(selection), lambda one: id(one.execution))
    chosen = {
        key: preferred([one for one in own if wanted in (None, *_names(one))])
        for key, own in by_execution.items()
    }
    found = [one for own in chosen.values() for one in own]
    if by_execution and not found:
        has = dict.fromkeys(_offered(one) for own in by_execution.values() for one in own)
        raise UsageError(f'--collector: no profile there is from "{wanted}". Use {", ".join(has)}.')
    # An app's profile stands in for its host's only if both measure the same.
    counted = {
        id(execution)
        for kind in {one.profile.kind for one in found}
        for execution in without_repeats(
            (one.execution for one in found if one.profile.kind == kind), bool
        )
    }
    left_out = []
    for key in [key for key in chosen if key in counted and wanted is None]:
        taken = chosen[key][0]
        name, names = _offered(taken), dict.fromkeys(map(_offered, by_execution[key]))
        if others := [other for other in names if other != name]:
            text = f"of {taken.execution.app or 'the whole host'}, {name} is exported and not "
            text += f"{', '.join(others)}. Choose with --collector {others[0]}."
            left_out.append((taken.execution.host, text))
    for one in _taken(selection) if selection.kind != "cpu" else ():
        if id(one) not in by_execution and not selection.windows and one.start is not None:
            left_out.append((one.host, f"{one.app} is left out where it has no record of waits."))
    notes = [*_failures(selection), *by_outcome(dict.fromkeys(left_out))]
    return [one for one in found if id(one.execution) in counted], notes


def _by_variant(selection: Selection) -> dict[str | None, Selection]:
    if not any(window.is_round for window in selection.windows):
        return {None: selection} if selection.windows else selection.by_variant()
    return {
        name: replace(selection, windows=own, rounds={None, *(window.id for window in own)})
        for name, own in grouped(selection.windows, lambda window: window.variant).items()
    }


def _taken(selection: Selection) -> list[Execution]:
    """Of the apps. What failed is taken only if it is all that was asked for."""
    whole = [one for one in selection.shown if one.app]
    is_of_a_sweep = selection.rounds is not None and not selection.windows
    return whole if whole or is_of_a_sweep else [one for one in selection.executions if one.app]


def _profiles(selection: Selection) -> Iterator[Found]:
    executions = _taken(selection)
    by_round = grouped(executions, lambda one: one.round)
    cuts: Sequence[Window | None] = selection.windows
    for cut in cuts or [None]:
        own = by_round[cut.id] + by_round[None] if cut and cut.is_round else executions
        yield from _of_kind(selection, own, cut)
    for cut in cuts or selection.stretches:
        yield from _of_kind(selection, selection.whole_hosts, cut)


def _of_kind(selection: Selection, some: list[Execution], cut: Window | None) -> Iterator[Found]:
    """For `cpu` all, of which CPU time is preferred. Else ours come before a plug-in's own."""
    if selection.kind == "cpu":
        yield from profiles_in(some, cut)
        return
    for execution, capture in captures_of(some):
        if capture.reading.wall_time:
            own = time_profiles(selection.kind, execution, cut)
            yield from (Found(execution, capture, profile) for profile in own)
    yield from (one for one in profiles_in(some, cut) if one.profile.kind == selection.kind)


def _failures(selection: Selection) -> list[str]:
    taken, said = set(map(id, _taken(selection))), []
    for one in unmended(selection.executions):
        if how := mark(selection.run, one):
            what = f"{one.app} in {one.round}" if one.round else one.app
            fate = "only a part of its work is here" if id(one) in taken else "it is left out"
            said.append((one.host, f"{what} did not finish ({how}), so {fate}."))
    return by_outcome(said)


def _names(one: Found) -> tuple[str, str]:
    return one.capture.collector, f"{one.capture.collector}:{one.profile.event}"


def _offered(one: Found) -> str:
    """What to call it: its collector, and its event too where the collector has several."""
    short, long = _names(one)
    return long if len(one.capture.reading.profiles) > 1 else short


def _measure(profile: Profile) -> tuple[str, float | None]:
    # A cycle is a cycle at any clock rate, but a sample's worth depends on the sampler's.
    return profile.event, None if profile.event.endswith("cycles") else profile.seconds_per_weight


def _summed(variant: str | None, host: str, app: str | None, rows: list[_Rows]) -> Part:
    stack, weight, samples = map(np.concatenate, zip(*rows, strict=True))
    stacks, places = np.unique(stack[weight > 0], return_inverse=True)
    weights, counts = (np.bincount(places, column[weight > 0]) for column in (weight, samples))
    return Part(variant, host, app, stacks, weights.astype(float), counts.astype(np.int64))


def _where(selection: Selection) -> str:
    return " there" if selection.host or selection.app or selection.windows else ""


def no_waits(selection: Selection) -> UsageError:
    return UsageError(
        f"--kind {selection.kind}: {selection.run.id} has no waits{_where(selection)}. To record "
        "them, run it again without `collect`, or with `waits` in it. For CPU time, drop --kind."
    )


def _no_stacks(selection: Selection) -> UsageError:
    if selection.kind != "cpu":
        return no_waits(selection)
    where = _where(selection)
    if any(wall_times(selection.executions)):
        return UsageError(
            f"{selection.run.id}: has no CPU profile{where}. Export its waits with --kind waits "
            "or --kind wall, or collect perf-record, py-spy or vtune."
        )
    return UsageError(
        f"{selection.run.id}: has no call stacks{where}. Collect perf-record, py-spy or vtune, "
        "or export the counters as csv or perfetto."
    )

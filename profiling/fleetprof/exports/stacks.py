"""The profiles that an export takes, in one common unit."""

from typing import NamedTuple

from fleetprof.errors import UsageError
from fleetprof.model.arrays import FloatArray, IntArray, np
from fleetprof.model.profiles import Profile, StackTable
from fleetprof.model.selection import (
    Found,
    Selection,
    grouped,
    preferred,
    profiles_in,
    without_repeats,
)
from fleetprof.text import by_outcome


class Part(NamedTuple):
    """One app on one host, or (app None) the whole host. Each stack is there once."""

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

    def merged(self) -> Part:
        return _summed("", None, [(one.stacks, one.weights, one.samples) for one in self.parts])


def exported(selection: Selection, *, as_recorded: bool = False) -> Exported:
    """Weights are nanoseconds where they can be; `as_recorded`, only where they must be."""
    found, notes = _choose(selection)
    if not found:
        raise _no_stacks(selection)
    first = preferred(found)[0].profile
    measures = {_measure(one.profile) for one in found if one.profile.kind in (first.kind, "other")}
    is_timed = first.seconds_per_weight is not None
    in_time = is_timed and not (as_recorded and len(measures) == 1)
    unit = "nanoseconds" if in_time else first.event or "samples"
    rows: dict[tuple[str, str | None], list[tuple[IntArray, FloatArray, IntArray]]] = {}
    has_samples = True
    for execution, _, profile in found:
        scale = 1e9 * (profile.seconds_per_weight or 0) if in_time else 1
        if profile.kind != first.kind or not scale or not (in_time or profile.event == first.event):
            notes.append(
                f"{execution.host}: a profile of {profile.event or 'samples'} cannot be added to "
                f"{unit}, and is left out. Export it apart, with --host, --app or --collector."
            )
            continue
        has_samples &= bool(len(profile.samples)) or not len(profile.weight)
        samples = profile.samples if len(profile.samples) else np.zeros(len(profile.weight), int)
        own = rows.setdefault((execution.host, execution.app), [])
        own.append((profile.stack, profile.weight * scale, samples))
    parts = [part for key, own in rows.items() if len((part := _summed(*key, own)).stacks)]
    if not parts:
        raise _no_stacks(selection)
    return Exported(first.table, first.kind, unit, parts, has_samples, list(dict.fromkeys(notes)))


def _choose(selection: Selection) -> tuple[list[Found], list[str]]:
    """One profile of each execution, no second twice; and notes on the others."""
    wanted = selection.collector
    everything = profiles_in(selection.executions, selection.window)
    by_execution = grouped(everything, lambda one: id(one.execution))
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
    return [one for one in found if id(one.execution) in counted], by_outcome(left_out)


def _names(one: Found) -> tuple[str, str]:
    return one.capture.collector, f"{one.capture.collector}:{one.profile.event}"


def _offered(one: Found) -> str:
    """What to call it: its collector, and its event too where the collector has several."""
    short, long = _names(one)
    return long if len(one.capture.reading.profiles) > 1 else short


def _measure(profile: Profile) -> tuple[str, float | None]:
    # A cycle is a cycle at any clock rate, but a sample's worth depends on the sampler's.
    return profile.event, None if profile.event.endswith("cycles") else profile.seconds_per_weight


def _summed(host: str, app: str | None, rows: list[tuple[IntArray, FloatArray, IntArray]]) -> Part:
    stack, weight, samples = map(np.concatenate, zip(*rows, strict=True))
    stacks, places = np.unique(stack[weight > 0], return_inverse=True)
    weights, counts = (np.bincount(places, column[weight > 0]) for column in (weight, samples))
    return Part(host, app, stacks, weights.astype(float), counts.astype(np.int64))


def _no_stacks(selection: Selection) -> UsageError:
    where = " there" if selection.host or selection.app or selection.window else ""
    return UsageError(
        f"{selection.run.id}: has no call stacks{where}. Collect perf-record, py-spy or vtune, "
        "or export the counters as csv or perfetto."
    )

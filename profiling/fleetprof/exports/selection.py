"""The part of a run to export, and its profiles in one common unit."""

from collections.abc import Collection
from dataclasses import dataclass, field

from fleetprof.analysis.profile import profiled_units, stacks_of
from fleetprof.errors import UsageError
from fleetprof.model.readings import Stacks
from fleetprof.model.run import Execution, StoredRun, Window


@dataclass(frozen=True, slots=True)
class Selection:
    run: StoredRun
    host: str | None = None
    app: str | None = None
    window: Window | None = None

    @property
    def units(self) -> list[Execution]:
        return [
            unit
            for unit in self.run.executions
            if self.host in (None, unit.host) and self.app in (None, unit.app)
        ]


def select(run: StoredRun, host: str = "", app: str = "", window: str = "") -> Selection:
    windows = {one.id: one for one in run.windows}
    _must_have("host", host, run.hosts)
    _must_have("app", app, run.apps)
    _must_have("window", window, windows)
    return Selection(run, host or None, app or None, windows.get(window))


def _must_have(noun: str, name: str, names: Collection[str]) -> None:
    if name and name not in names:
        listed = ", ".join(list(names)[:12]) + (", ..." if len(names) > 12 else "")
        raise UsageError(f'--{noun}: the run has no {noun} "{name}". It has {listed or "none"}.')


@dataclass(slots=True)
class Part:
    """One app on one host, or (app None) the whole host."""

    host: str
    app: str | None
    weights: dict[str, float] = field(default_factory=dict)  # by stack
    samples: dict[str, int] = field(default_factory=dict)


@dataclass(slots=True)
class Profiles:
    unit: str  # "nanoseconds", or the event that was counted
    parts: list[Part]
    has_samples: bool
    modules: dict[str, str]
    notes: list[str]

    def merged(self) -> dict[str, float]:
        weights: dict[str, float] = {}
        for part in self.parts:
            for stack, weight in part.weights.items():
                weights[stack] = weights.get(stack, 0) + weight
        return weights


def profiles(selection: Selection, *, as_recorded: bool = False) -> Profiles:
    """Weights are nanoseconds where they can be; `as_recorded`, only where they must be.

    Warm-ups are left out unless one is asked for, and no second is counted twice.
    """
    window = selection.window
    warmups = {one.id for one in selection.run.windows if one.warmup and window is None}
    found = [
        (unit, stacks, span)
        for unit in profiled_units(unit for unit in selection.units if unit.round not in warmups)
        for stacks, span in stacks_of(unit, window)
    ]
    if not found:
        raise _no_stacks(selection)
    recorded = [stacks for _, stacks, _ in found]
    timed = [stacks.seconds_per_weight is not None for stacks in recorded]
    alike = len(set(map(_measure, recorded))) == 1
    in_time = (all(timed) and not as_recorded) if alike else any(timed)
    result = Profiles(
        "nanoseconds" if in_time else recorded[0].event or "samples", [], True, {}, []
    )
    parts: dict[tuple[str, str | None], Part] = {}
    for unit, stacks, span in found:
        scale = 1e9 * (stacks.seconds_per_weight or 0) if in_time else 1
        if not scale or not (in_time or stacks.event == recorded[0].event):
            result.notes.append(
                f"{unit.host}: a profile of {stacks.event or 'samples'} cannot be added to "
                f"{result.unit}, and is left out. Export it apart, with --host or --app."
            )
            continue
        part = parts.setdefault((unit.host, unit.app), Part(unit.host, unit.app))
        _add(part, stacks, span, scale)
        result.has_samples &= bool(stacks.samples)
        result.modules |= stacks.modules
    result.parts = [part for part in parts.values() if part.weights]
    if not result.parts:
        raise _no_stacks(selection)
    return result


def _measure(stacks: Stacks) -> tuple[str, float | None]:
    # A cycle is a cycle at any clock rate, but a sample's worth depends on the sampler's.
    return stacks.event, None if stacks.event.endswith("cycles") else stacks.seconds_per_weight


def _add(part: Part, stacks: Stacks, span: tuple[float, float] | None, scale: float) -> None:
    weights, samples = [0.0] * len(stacks.names), [0] * len(stacks.names)
    counts = stacks.samples or [0] * len(stacks.weight)
    for row, index in enumerate(stacks.stack):
        if span is None or span[0] <= stacks.time[row] < span[1]:
            weights[index] += stacks.weight[row]
            samples[index] += counts[row]
    for name, weight, count in zip(stacks.names, weights, samples, strict=True):
        if weight:
            part.weights[name] = part.weights.get(name, 0) + weight * scale
            part.samples[name] = part.samples.get(name, 0) + count


def _no_stacks(selection: Selection) -> UsageError:
    where = " there" if selection.host or selection.app or selection.window else ""
    return UsageError(
        f"{selection.run.id}: has no call stacks{where}. Collect perf-record, py-spy or vtune, "
        "or export the counters as csv or perfetto."
    )

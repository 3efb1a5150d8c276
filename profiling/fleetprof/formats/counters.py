"""Hardware counters: which to ask for, and the ratios that follow from their counts."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from fleetprof.model.series import Scalar, Series

SOFTWARE_EVENTS = ("task-clock", "context-switches", "cpu-migrations", "page-faults")
_ALIASES = {"cpu-cycles": "cycles", "branch-instructions": "branches"}
_RATIOS = (
    ("ipc", "instructions", "cycles", 1, "insn/cycle"),
    ("cache.miss_rate", "cache-misses", "cache-references", 100, "%"),
    ("branch.miss_rate", "branch-misses", "branches", 100, "%"),
)
_SHARES = ("topdown-retiring", "topdown-bad-spec", "topdown-fe-bound", "topdown-be-bound")
_SLOTS = (
    "topdown-total-slots",
    "topdown-slots-issued",
    "topdown-slots-retired",
    "topdown-fetch-bubbles",
    "topdown-recovery-bubbles",
)
_ZEN = (
    "ls_not_halted_cyc",
    "ex_ret_ops",
    "de_src_op_disp.all",
    "de_no_dispatch_per_slot.no_ops_from_frontend",
    "de_no_dispatch_per_slot.backend_stalls",
    "de_no_dispatch_per_slot.smt_contention",
)
_INPUTS = {*_SHARES, *_SLOTS, *_ZEN, *(event for ratio in _RATIOS for event in ratio[1:3])}
_EVENT = re.compile(r"(?:(cpu|cpu_core|cpu_atom|armv\d\w*)/)?([\w.-]+)(?::(\w+))?(?:/(\w*))?")
_ZEN4_MODELS = (range(0x10, 0x20), range(0x60, 0xB0))
# Derived metric -> its unit. A hybrid CPU also has each with `.cpu_core` and `.cpu_atom` after it.
DERIVED = {name: unit for name, *_, unit in _RATIOS} | {
    f"topdown.{name}": "%"
    for name in ("retiring", "bad_speculation", "frontend", "backend", "smt_contention")
}


def zen_width(vendor: str, family: int | None, model: int | None) -> int | None:
    """Dispatch slots per cycle of an AMD CPU that has top-down events: Zen 4 and Zen 5."""
    if vendor != "AuthenticAMD":
        return None
    if family == 0x19 and any(model in models for models in _ZEN4_MODELS):
        return 6
    return 8 if family == 0x1A else None


def default_events(
    available: Collection[str],
    vendor: str = "",
    family: int | None = None,
    model: int | None = None,
) -> list[str]:
    """Arguments for `perf stat -e`, from the names under /sys/bus/event_source/devices/*/events.

    A name is `pmu/event` or just `event`. Both sides of a ratio share a group, so that
    multiplexing counts them over the same time.
    """
    by_pmu: dict[str, set[str]] = {}
    for entry in available:
        pmu, _, name = entry.strip("/").rpartition("/")
        by_pmu.setdefault(pmu, set()).add(_ALIASES.get(name, name))
    events: list[str] = list(SOFTWARE_EVENTS)
    hybrid = [pmu for pmu in ("cpu_core", "cpu_atom") if pmu in by_pmu]
    if hybrid:
        # A group cannot span both kinds of core.
        for pmu in hybrid:
            events += [_group(f"{pmu}/{e}/" for e in group) for group in _groups(by_pmu[pmu])]
        return events
    names = {name for pmu, own in by_pmu.items() if re.match("$|cpu|armv", pmu) for name in own}
    if {"cpu_cycles", "inst_retired"} <= names:
        # Arm lists its own names, and maps perf's generic ones to them.
        names |= {"cycles", "instructions"}
        if {"l1d_cache", "l1d_cache_refill"} <= names:
            names |= {"cache-references", "cache-misses"}
        if {"br_retired", "br_mis_pred"} <= names:
            names |= {"branches", "branch-misses"}
    events += map(_group, _groups(names))
    if "cycles" in names and zen_width(vendor, family, model):
        # No group: with the NMI watchdog on, six events never fit the counters together.
        events += _ZEN
    return events


def _groups(names: set[str]) -> Iterator[list[str]]:
    for _, part, whole, _, _ in _RATIOS:
        if group := [event for event in (whole, part) if event in names]:
            yield group
    if names.issuperset(_SHARES):
        yield [*(["slots"] if "slots" in names else []), *_SHARES]
    elif names.issuperset(_SLOTS):
        # These five do not fit the four counters of an SMT thread together.
        yield from ([event] for event in _SLOTS)


def _group(events: Iterable[str]) -> str:
    names = list(events)
    return names[0] if len(names) == 1 else "{" + ",".join(names) + "}"


def _input(metric: str) -> tuple[str, str, str] | None:
    """`cpu_core/cpu-cycles/u` as (PMU, event, privilege levels), if some ratio needs it."""
    match = _EVENT.fullmatch(metric)
    event = match and _ALIASES.get(match[2].lower(), match[2].lower())
    if not match or not event or event not in _INPUTS:
        return None
    levels = "".join(sorted(set(match[3] or match[4] or "") & set("ukh")))
    return match[1] or "", event, levels


def derive(counts: Mapping[str, float | None], width: int | None = None) -> list[Scalar]:
    """The ratios that these counts allow. `width` is the CPU's `zen_width`."""
    levels: dict[str, dict[str, dict[str, float]]] = {}
    for metric, value in counts.items():
        if value is not None and (parts := _input(metric)):
            pmu, event, level = parts
            levels.setdefault(level, {}).setdefault(pmu, {})[event] = value
    results: dict[str, Scalar] = {}
    # User-only instructions over all cycles is no IPC; the widest count that has both sides wins.
    for level in sorted(levels, key=lambda level: (bool(level), -len(level), level != "u")):
        hybrid = {"cpu_core", "cpu_atom"} & levels[level].keys()
        pmus: dict[str, dict[str, float]] = {}
        for pmu, own in levels[level].items():
            pmus.setdefault(pmu if pmu in hybrid or "arm" in pmu else "", {}).update(own)
        sums: dict[str, tuple[float, float]] = {}
        for pmu, own in pmus.items():
            for name, part, whole in _fractions(own, width):
                for key in (name, f"{name}.{pmu}") if pmu in hybrid else (name,):
                    before = sums.get(key, (0.0, 0.0))
                    sums[key] = (before[0] + part, before[1] + whole)
        for key, (part, whole) in sums.items():
            if whole > 0:
                unit = DERIVED.get(key) or DERIVED[key.rpartition(".")[0]]
                results.setdefault(key, Scalar(key, part / whole, unit))
    return list(results.values())


def _fractions(counts: dict[str, float], width: int | None) -> Iterator[tuple[str, float, float]]:
    for name, part, whole, scale, _ in _RATIOS:
        if part in counts and whole in counts:
            yield name, scale * counts[part], counts[whole]
    if all(event in counts for event in _SHARES):
        slots = [counts[event] for event in _SHARES]
        total = sum(slots)
    elif all(event in counts for event in _SLOTS):
        total, issued, retired, bubbles, recovery = (counts[event] for event in _SLOTS)
        slots = [retired, issued - retired + recovery, bubbles]
        slots.append(total - sum(slots))
    elif all(event in counts for event in _ZEN):
        cycles, retired, dispatched, *stalls = (counts[event] for event in _ZEN)
        slots = [retired, dispatched - retired, *stalls]
        # Every slot is in one of the five, so their sum stands in where the CPU is unknown.
        total = width * cycles if width else sum(slots)
    else:
        return
    names = ("retiring", "bad_speculation", "frontend", "backend", "smt_contention")
    for name, amount in zip(names, slots, strict=False):
        # A difference of multiplexed estimates can fall just below zero.
        yield f"topdown.{name}", 100 * max(amount, 0), total


def derived_series(series: Iterable[Series], width: int | None = None) -> list[Series]:
    """The ratios interval by interval, from series that share their times."""
    inputs = [one for one in series if one.kind == "delta" and _input(one.metric)]
    if not inputs:
        return []
    times = inputs[0].times
    derived: dict[str, Series] = {}
    for row in range(len(times)):
        for ratio in derive({one.metric: one.values[row] for one in inputs}, width):
            if ratio.metric not in derived:
                derived[ratio.metric] = Series(
                    ratio.metric,
                    ratio.unit,
                    "gauge",
                    list(times),
                    [None] * len(times),
                    inputs[0].start,
                )
            derived[ratio.metric].values[row] = ratio.value
    return list(derived.values())

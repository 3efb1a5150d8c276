"""Hardware counters: which to ask for, and the ratios that follow from their counts."""

import functools
import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

from fleetprof.model.readings import Measured, Metric, Scalar

SOFTWARE_EVENTS = ("task-clock", "context-switches", "cpu-migrations", "page-faults")
_ALIASES = {"cpu-cycles": "cycles", "branch-instructions": "branches"}
_RATIOS = (
    (Metric("ipc", "insn/cycle"), "instructions", "cycles", 1),
    (Metric("cache.miss_rate", "%"), "cache-misses", "cache-references", 100),
    (Metric("branch.miss_rate", "%"), "branch-misses", "branches", 100),
)
_TOP_DOWN = [
    Metric(f"topdown.{name}", "%")
    for name in ("retiring", "bad_speculation", "frontend", "backend", "smt_contention")
]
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
_HYBRID = ("cpu_core", "cpu_atom")
_ZEN4_MODELS = (range(0x10, 0x20), range(0x60, 0xB0))
# A hybrid CPU also has each with `.cpu_core` and `.cpu_atom` after its name.
DERIVED = {metric.name: metric for metric in [ratio[0] for ratio in _RATIOS] + _TOP_DOWN}


def zen_width(vendor: str, family: str, model: str) -> int | None:
    """Dispatch slots per cycle of an AMD CPU that has top-down events: Zen 4 and Zen 5."""
    is_zen4 = family == "25" and model.isdigit() and any(int(model) in m for m in _ZEN4_MODELS)
    return None if vendor != "AuthenticAMD" else 6 if is_zen4 else 8 if family == "26" else None


def default_events(
    available: Collection[str], has_zen_top_down: bool = False, has_core_slots: bool = True
) -> list[str]:
    """Arguments for `perf stat -e`, from the names under /sys/bus/event_source/devices/*/events.

    A name is `pmu/event` or just `event`. Both sides of a ratio share a group, so that
    multiplexing counts them over the same time. Without `has_core_slots`, the top-down events
    that count for a whole core are left out.
    """
    by_pmu: dict[str, set[str]] = {}
    for entry in available:
        pmu, _, name = entry.strip("/").rpartition("/")
        if has_core_slots or name not in _SLOTS:
            by_pmu.setdefault(pmu, set()).add(_ALIASES.get(name, name))
    events: list[str] = list(SOFTWARE_EVENTS)
    if hybrid := [pmu for pmu in _HYBRID if pmu in by_pmu]:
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
    if "cycles" in names and has_zen_top_down:
        # No group: with the NMI watchdog on, six events never fit the counters together.
        events += _ZEN
    return events


def _groups(names: set[str]) -> Iterator[list[str]]:
    for _, part, whole, _ in _RATIOS:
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


@functools.lru_cache(256)
def _inputs(names: tuple[str, ...]) -> list[dict[str, dict[str, str]]]:
    """The names that some ratio needs: for each privilege level, by PMU and by plain event."""
    levels: dict[str, dict[str, dict[str, str]]] = {}
    for match in filter(None, map(_EVENT.fullmatch, names)):
        if (event := _ALIASES.get(match[2].lower(), match[2].lower())) in _INPUTS:
            level = "".join(sorted(set(match[3] or match[4] or "") & set("ukh")))
            pmu = match[1] if match[1] not in (None, "cpu") else ""
            levels.setdefault(level, {}).setdefault(pmu, {})[event] = match[0]
    # User-only instructions over all cycles is no IPC; the widest count that has both sides wins.
    return [
        levels[one] for one in sorted(levels, key=lambda one: (one != "", -len(one), one != "u"))
    ]


def partners(names: Collection[str]) -> Iterator[tuple[str, str]]:
    """Those of these events that are the two sides of a ratio."""
    for pmus in _inputs(tuple(names)):
        for own in pmus.values():
            for _, part, whole, _ in _RATIOS:
                if part in own and whole in own:
                    yield own[part], own[whole]


def ratios(
    counts: Mapping[str, float], width: int | None = None, has_core_slots: bool = True
) -> Measured:
    """The ratios that these counts allow. `width` is the CPU's `zen_width`."""
    found: Measured = {}
    for pmus in _inputs(tuple(counts)):
        sums: dict[Metric, tuple[float, float]] = {}
        for pmu, names in pmus.items():
            own = {event: counts[name] for event, name in names.items()}
            if not has_core_slots:
                own.pop(_SLOTS[0], None)
            for metric, part, whole in _fractions(own, width):
                before = sums.get(metric, (0.0, 0.0))
                sums[metric] = (before[0] + part, before[1] + whole)
                if pmu in _HYBRID:
                    sums[Metric(f"{metric.name}.{pmu}", metric.unit)] = (part, whole)
        for metric, (part, whole) in sums.items():
            if whole > 0:
                found.setdefault(metric, part / whole)
    return found


def follow_from(events: Iterable[str], some: Collection[str]) -> set[str]:
    """The names of those ratios of these events that need one of `some`."""
    counts = dict.fromkeys(events, 1.0)
    # NaN spreads to all that is computed from it.
    spoilt = ratios(counts | {name: math.nan for name in some if name in counts})
    sound = {metric for metric, value in spoilt.items() if not math.isnan(value or 0)}
    return {metric.name for metric in ratios(counts).keys() - sound}


def derive(
    counts: Mapping[str, float | None], width: int | None = None, has_core_slots: bool = True
) -> list[Scalar]:
    known = {name: count for name, count in counts.items() if count is not None}
    return [metric.scalar(value) for metric, value in ratios(known, width, has_core_slots).items()]


def _fractions(
    counts: dict[str, float], width: int | None
) -> Iterator[tuple[Metric, float, float]]:
    for metric, part, whole, scale in _RATIOS:
        if part in counts and whole in counts:
            yield metric, scale * counts[part], counts[whole]
    if _SHARES[0] in counts and counts.keys() >= set(_SHARES):
        slots = [counts[event] for event in _SHARES]
        total = sum(slots)
    elif _SLOTS[0] in counts and counts.keys() >= set(_SLOTS):
        total, issued, retired, bubbles, recovery = (counts[event] for event in _SLOTS)
        slots = [retired, issued - retired + recovery, bubbles]
        slots.append(total - sum(slots))
    elif _ZEN[0] in counts and counts.keys() >= set(_ZEN):
        cycles, retired, dispatched, *stalls = (counts[event] for event in _ZEN)
        slots = [retired, dispatched - retired, *stalls]
        # Every slot is in one of the five, so their sum stands in where the CPU is unknown.
        total = width * cycles if width else sum(slots)
    else:
        return
    for metric, amount in zip(_TOP_DOWN, slots, strict=False):
        # A difference of multiplexed estimates can fall just below zero.
        yield metric, 100 * max(amount, 0), total

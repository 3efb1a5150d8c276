"""PCP's RAPL metrics, each family in its own unit, as watts and joules."""

import functools
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise

from fleetprof.model.readings import ENERGY, POWER, Metric, Note, Series, Values

# (the metric, joules for one count), best first. PCP declares all these units as "count".
_FAMILIES = (
    (re.compile(r"perfevent\.hwcounters\.rapl_+RAPL_ENERGY_(\w+)\.value"), 2.0**-32),
    (re.compile(r"perfevent\.hwcounters\.RAPL_+(\w+)_ENERGY\.value"), 1e-3),
    (re.compile(r"denki\.rapl(?:\.sysfs|\.raw|\.rate)?()"), 1.0),
    (re.compile(r"denki\.rapl\.msr()"), 1.0),
)
PERFEVENT_POWER = [f"perfevent.hwcounters.rapl__RAPL_ENERGY_{z}.value" for z in ("PKG", "DRAM")]
_KINDS = {
    "package": "package",
    "pkg": "package",
    "dram": "dram",
    "uncore": "uncore",
    "gpu": "uncore",
    "pp1": "uncore",
    "core": "core",
    "pp0": "core",
    "psys": "psys",
}
_RUNNING_TOTAL = "denki.rapl.raw"  # not declared a counter, so no tool makes a rate of it
_NO_SOCKETS = Note(
    "RAPL is reported for several CPUs, which may share a socket, so there is no total power",
    "import with --sockets and one CPU of each socket: --sockets 0,8.",
    "sockets",
)
_MOST_WATTS = 5000


def rapl_series(
    series: Sequence[Series], packages: Mapping[int, int] | None, notes: list[str]
) -> list[Series]:
    """`power` and `energy`, for the host and for each zone."""
    found = [one for one in series if is_rapl(one.metric)]
    times = sorted({time for one in found for time in one.times})
    rates = {}
    for one in found:
        by_time = dict(zip(one.times, one.values, strict=True))
        rates[one.metric, one.labels.get("instance", "")] = list(map(by_time.get, times))
    start = next((one.start for one in found if one.times[:1] == times[:1]), None)
    result: list[Series] = []
    powers = power_of(rates, times, packages or {})
    for power, watts in powers.items():
        # The first row's interval may have begun before the file did; its joules are then unknown.
        joules: Values = [
            None if level is None or begins is None else level * (ends - begins)
            for begins, ends, level in zip([start, *times], times, watts, strict=False)
        ]
        energy = ENERGY.of(*power.things)
        result += power.series([*times], watts, start), energy.series([*times], joules, start)
    if any("-cpu" in zone for power in powers for zone in power.things) and POWER not in powers:
        notes.append(_NO_SOCKETS)
    elif found and POWER not in powers:
        notes.append("The RAPL metrics have no values of a package, so there is no total power.")
    return result


def is_rapl(metric: str) -> bool:
    return any(family.fullmatch(metric) for family, _ in _FAMILIES)


def power_of(
    rates: Mapping[tuple[str, str], Values], times: list[float], packages: Mapping[int, int]
) -> dict[Metric, Values]:
    """Watts from PCP's values, which are keyed by metric and instance.

    The total is packages and DRAM. A zone counts once, however many families report it, and
    however many CPUs of a socket do. Where several CPUs report, there is no total unless
    `packages` maps CPUs to sockets; those that it lacks are taken to repeat the others.
    """
    measured = tuple(key for key, values in rates.items() if any(values))
    zones = {
        zone: _watts(times, rates[key], scale, key[0] == _RUNNING_TOTAL)
        for zone, (key, scale) in _zones(measured, tuple(packages.items())).items()
    }
    # Cores and graphics lie inside a package, and psys covers the packages.
    parts = ("package", "dram") if any(zone.startswith("package") for zone in zones) else "psys"
    counted = {zone: watts for zone, watts in zones.items() if zone.startswith(parts)}
    is_known = counted and not any("-cpu" in zone for zone in counted)
    total = {POWER: list(map(_sum, zip(*counted.values(), strict=True)))} if is_known else {}
    return total | {POWER.of(zone): watts for zone, watts in zones.items()}


@functools.lru_cache(64)  # live data asks again with every row
def _zones(
    columns: tuple[tuple[str, str], ...], packages: tuple[tuple[int, int], ...]
) -> dict[str, tuple[tuple[str, str], float]]:
    """Each zone's column and scale, from the best family that measured its kind of zone."""
    kinds: dict[str, dict[int, dict[str, str]]] = {}
    for metric, instance in columns:
        for rank, (pattern, _) in enumerate(_FAMILIES):
            if (match := pattern.fullmatch(metric)) and "mmio" not in instance:
                label = (match[1] or instance).lower()
                if kind := next((kind for word, kind in _KINDS.items() if word in label), None):
                    kinds.setdefault(kind, {}).setdefault(rank, {}).setdefault(instance, metric)
    zones: dict[str, tuple[tuple[str, str], float]] = {}
    for kind, ranks in kinds.items():
        metrics, scale = ranks[min(ranks)], _FAMILIES[min(ranks)][1]
        in_order = sorted(metrics, key=lambda name: list(map(int, re.findall(r"\d+", name))))
        sockets = {f"cpu{cpu}": socket for cpu, socket in packages}
        for place, instance in enumerate(in_order):
            socket: int | str = place
            if re.fullmatch(r"cpu\d+", instance):
                if instance not in sockets and sockets.keys() & metrics:
                    continue
                socket = sockets.get(instance, instance if len(metrics) > 1 else 0)
            named = re.search(r"package-\d+(?:-die-\d+)?$", instance)
            zone = named[0] if named else f"{kind}-{socket}"
            zones.setdefault(zone, ((metrics[instance], instance), scale))
    return zones


def _watts(times: list[float], counts: Values, scale: float, is_total: bool) -> Values:
    values = [None if value is None or value < 0 else value * scale for value in counts]
    known = [value for value in values if value is not None]
    # With -r the tools print the running count under the same heading as a rate.
    falls = sum(after < before for before, after in pairwise(known))
    if not is_total and (max(known, default=0) < _MOST_WATTS or 4 * falls > len(known)):
        return values
    rates: Values = [None]
    for (begins, before), (ends, after) in pairwise(zip(times, values, strict=True)):
        if before is None or after is None or after < before or ends <= begins:
            rates.append(None)
        else:
            rates.append((after - before) / (ends - begins))
    return rates


def _sum(parts: Sequence[float | None]) -> float | None:
    return None if None in parts else sum(part or 0.0 for part in parts)

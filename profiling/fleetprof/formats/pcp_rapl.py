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
    (re.compile(r"denki\.rapl\.(?:sysfs|raw|rate)()"), 1.0),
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
_MOST_SOCKETS = 8
_MOST_WATTS = 5000


def rapl_series(
    series: Sequence[Series], packages: Mapping[int, int] | None, notes: list[str]
) -> list[Series]:
    """`power` and `energy`, for the host and for each zone."""
    found = [one for one in series if any(family.fullmatch(one.metric) for family, _ in _FAMILIES)]
    times = next((one.times for one in found if any(one.values)), [])
    rates = {(o.metric, o.labels.get("instance", "")): o.values for o in found if o.times == times}
    result: list[Series] = []
    for power, watts in power_of(rates, times, packages or {}).items():
        # The first row's interval began before the file did, so its joules are unknown.
        joules: Values = [None]
        for (begins, ends), level in zip(pairwise(times), watts[1:], strict=True):
            joules.append(None if level is None else level * (ends - begins))
        result += power.series([*times], watts), ENERGY.of(*power.things).series([*times], joules)
    if sum(one.labels.get("zone", "").startswith("package") for one in result[::2]) > _MOST_SOCKETS:
        problem = "RAPL is reported for more CPUs than a host has sockets, so power may be too high"
        notes.append(Note(problem, "record one CPU of each socket."))
    return result


def power_of(
    rates: Mapping[tuple[str, str], Values], times: list[float], packages: Mapping[int, int]
) -> dict[Metric, Values]:
    """Watts from PCP's values, which are keyed by metric and instance.

    The total is packages and DRAM. A zone counts once, however many families report it, and
    however many CPUs of a socket do if `packages` maps CPUs to sockets.
    """
    measured = tuple(key for key, values in rates.items() if any(values))
    zones = {
        zone: _watts(times, rates[key], scale)
        for zone, (key, scale) in _zones(measured, tuple(packages.items())).items()
    }
    # Cores and graphics lie inside a package, and psys covers the packages.
    parts = ("package", "dram") if any(zone.startswith("package") for zone in zones) else "psys"
    counted = [watts for zone, watts in zones.items() if zone.startswith(parts)]
    total = {POWER: list(map(_sum, zip(*counted, strict=True)))} if counted else {}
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
        for place, instance in enumerate(in_order):
            cpu = re.fullmatch(r"cpu(\d+)", instance)
            socket = dict(packages).get(int(cpu[1]), place) if cpu else place
            named = re.search(r"package-\d+(?:-die-\d+)?$", instance)
            zone = named[0] if named else f"{kind}-{socket}"
            zones.setdefault(zone, ((metrics[instance], instance), scale))
    return zones


def _watts(times: list[float], counts: Values, scale: float) -> Values:
    values = [None if value is None or value < 0 else value * scale for value in counts]
    known = [value for value in values if value is not None]
    # With -r the tools print the running count under the same heading as a rate.
    falls = sum(after < before for before, after in pairwise(known))
    if max(known, default=0) < _MOST_WATTS or 4 * falls > len(known):
        return values
    rates: Values = [None]
    for (begins, before), (ends, after) in pairwise(zip(times, values, strict=True)):
        if before is None or after is None or after < before:
            rates.append(None)
        else:
            rates.append((after - before) / (ends - begins))
    return rates


def _sum(parts: Sequence[float | None]) -> float | None:
    return None if None in parts else sum(part or 0.0 for part in parts)

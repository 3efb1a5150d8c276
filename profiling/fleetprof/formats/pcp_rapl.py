"""PCP's RAPL metrics, each family in its own unit, as watts and joules."""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise

from fleetprof.model.series import ENERGY, POWER, Series, Values

# (the metric, joules for one count), best first. PCP declares all these units as "count".
_FAMILIES = (
    (re.compile(r"perfevent\.hwcounters\.rapl_+RAPL_ENERGY_(\w+)\.value"), 2.0**-32),
    (re.compile(r"perfevent\.hwcounters\.RAPL_+(\w+)_ENERGY\.value"), 1e-3),
    (re.compile(r"denki\.rapl\.(?:sysfs|raw|rate)()"), 1.0),
    (re.compile(r"denki\.rapl\.msr()"), 1.0),
)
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
    series: Iterable[Series],
    packages: Mapping[int, int] | None = None,
    notes: list[str] | None = None,
) -> list[Series]:
    """`power`, `energy`, and the two for each zone, from PCP's rates.

    The total is packages and DRAM. A zone counts once, however many families report it, and
    however many CPUs of a socket do if `packages` maps CPUs to sockets.
    """
    zones: dict[str, Values] = {}
    times: list[float] = []
    for kind, (scale, instances) in _by_kind(series).items():
        for place, (instance, one) in enumerate(sorted(instances.items(), key=_by_number)):
            times = times or one.times
            cpu = re.fullmatch(r"cpu(\d+)", instance)
            socket = (packages or {}).get(int(cpu[1]), place) if cpu else place
            if named := re.search(r"package-(\d+(?:-die-\d+)?)$", instance):
                zone = f"package-{named[1]}"
            else:
                zone = f"{kind}-{socket}"
            if one.times == times:
                zones.setdefault(zone, _watts(one, scale))
    if notes is not None and sum(zone.startswith("package") for zone in zones) > _MOST_SOCKETS:
        notes.append(
            "RAPL is reported for more CPUs than a host has sockets, so power may count a socket "
            "several times; record one CPU of each socket."
        )
    # Cores and graphics lie inside a package, and psys covers the packages.
    counted = [watts for zone, watts in zones.items() if zone.startswith(("package", "dram"))]
    if not any(zone.startswith("package") for zone in zones):
        counted = [watts for zone, watts in zones.items() if zone.startswith("psys")]
    result = []
    if counted:
        result += _power_and_energy(times, list(map(_sum, zip(*counted, strict=True))))
    for zone, watts in zones.items():
        result += _power_and_energy(times, watts, zone)
    return result


def _by_kind(series: Iterable[Series]) -> dict[str, tuple[float, dict[str, Series]]]:
    """For each kind of zone, the scale and the instances of the best family that measured it."""
    found: dict[str, dict[int, dict[str, Series]]] = {}
    for one in series:
        metric, instance = one.metric, one.labels.get("instance", "")
        for rank, (pattern, _) in enumerate(_FAMILIES):
            if (match := pattern.fullmatch(metric)) and any(one.values) and "mmio" not in instance:
                label = (match[1] or instance).lower()
                if kind := next((kind for word, kind in _KINDS.items() if word in label), None):
                    found.setdefault(kind, {}).setdefault(rank, {}).setdefault(instance, one)
    return {kind: (_FAMILIES[min(ranks)][1], ranks[min(ranks)]) for kind, ranks in found.items()}


def _by_number(item: tuple[str, Series]) -> list[int]:
    return [int(digits) for digits in re.findall(r"\d+", item[0])]


def _watts(series: Series, scale: float) -> Values:
    values = [None if value is None or value < 0 else value * scale for value in series.values]
    known = [value for value in values if value is not None]
    # With -r the tools print the running count under the same heading as a rate.
    falls = sum(after < before for before, after in pairwise(known))
    if max(known, default=0) < _MOST_WATTS or 4 * falls > len(known):
        return values
    rates: Values = [None]
    for (begins, before), (ends, after) in pairwise(zip(series.times, values, strict=True)):
        if before is None or after is None or after < before:
            rates.append(None)
        else:
            rates.append((after - before) / (ends - begins))
    return rates


def _sum(parts: Sequence[float | None]) -> float | None:
    return None if None in parts else sum(part or 0.0 for part in parts)


def _power_and_energy(times: list[float], watts: Values, *zone: str) -> list[Series]:
    # The first row's interval began before the file did, so its joules are unknown.
    joules: Values = [None]
    for (begins, ends), level in zip(pairwise(times), watts[1:], strict=True):
        joules.append(None if level is None else level * (ends - begins))
    return [
        POWER.of(*zone).series(list(times), watts),
        ENERGY.of(*zone).series(list(times), joules),
    ]

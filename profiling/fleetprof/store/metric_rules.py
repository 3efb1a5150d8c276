"""A metric's settings: the user's over the preset's, with all figures in one unit."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from fleetprof.model import units
from fleetprof.model.run import AppMetric
from fleetprof.store.manifest import PlannedMetric

_AMOUNTS = ("default", "min", "max")


class Rule(NamedTuple):
    metric: AppMetric
    default: float | None = None
    doubt: str | None = None  # why a bound cannot be applied


def _amounts(planned: Mapping[str, Any]) -> dict[str, tuple[float, str]]:
    found = {key: units.amount(planned.get(key) or "") for key in _AMOUNTS}
    return {key: amount for key, amount in found.items() if amount}


def declared_unit(planned: PlannedMetric) -> str:
    """`max: 20ms` says as much as `unit: ms`."""
    return planned.get("unit") or units.implied(unit for _, unit in _amounts(planned).values())


def of_pattern(name: str, planned: PlannedMetric, printed: Collection[str], is_taken: bool) -> Rule:
    """`printed` are the units of all its matches in the run; `is_taken`: the pattern took them."""
    if unit := declared_unit(planned):
        return _adjusted(AppMetric(name, unit=unit), planned)
    unit, is_vague = _common_unit(printed, is_taken)
    rule = _adjusted(AppMetric(name, unit=unit), planned)
    for key, (value, own) in _amounts(planned).items():
        if is_vague and value and not own and key != "default":
            doubt = f"its {key} of {value:g} has no unit, while the output has. Set `unit`"
            return rule._replace(doubt=doubt)
    return rule


def _common_unit(printed: Collection[str], is_taken: bool) -> tuple[str, bool]:
    """And whether the user could have had another in mind."""
    names = sorted(set(printed) - {""})
    known = {name: unit for name in names if (unit := units.parse(name))}
    physical = [unit.dimension for unit in known.values() if unit.dimension != "count"]
    if physical:
        dimension = Counter(physical).most_common(1)[0][0]
        own = {name: unit for name, unit in known.items() if unit.dimension == dimension}
        smallest = min(own, key=lambda name: own[name].scale / (own[name].per or 1))
        is_vague = dimension != "%" and (is_taken or len(names) > 1)
        # A group that takes no unit gives the number as printed, wherever that is on one scale.
        return own[smallest].base if is_taken else smallest, is_vague
    if rates := {name: unit for name, unit in known.items() if unit.per}:
        return next((name for name, unit in rates.items() if unit.scale == 1), "/s"), False
    return units.implied(name for name in names if name not in known) or "m" * ("m" in names), False


def names(pattern: str, name: str) -> bool:
    return pattern == name or fnmatchcase(name, pattern)


def of_preset(metric: AppMetric, planned: Mapping[str, PlannedMetric]) -> Rule:
    """An entry under its very name has the last word over globs."""
    settings = PlannedMetric()
    for pattern in sorted(planned, key=metric.name.__eq__):
        if names(pattern, metric.name) and "pattern" not in planned[pattern]:
            settings |= planned[pattern]
    if unit := settings.get("unit"):
        low, high = (n and units.converted(n, metric.unit, unit) for n in (metric.min, metric.max))
        metric = replace(metric, unit=unit, min=low, max=high)
    return _adjusted(metric, settings)


def _adjusted(metric: AppMetric, planned: PlannedMetric) -> Rule:
    given: dict[str, Any] = {k: v for k, v in planned.items() if k not in ("pattern", "unit")}
    doubt = None
    for key, amount in _amounts(planned).items():
        given[key] = units.converted(*amount, metric.unit)
        if given[key] is None:
            doubt = f"its {key} in {amount[1]} does not fit its unit, {metric.unit or 'a count'}"
    default = given.pop("default", None)
    return Rule(replace(metric, **given), default, doubt)

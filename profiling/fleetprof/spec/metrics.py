"""The values of an app's `metrics`, and what makes no sense between them."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from fleetprof.model import units
from fleetprof.spec.fields import NUMBER_OR_TEXT, checked_pattern
from fleetprof.spec.problems import Mistake, Problem, quote, suggest

PRESETS = ("wrk", "pgbench", "redis-benchmark", "fio", "iperf3")
_AMOUNTS = ("default", "min", "max")


def preset(name: str) -> str:
    if (plain := name.strip().lower().replace("_", "-")) not in PRESETS:
        own = "Write your own like {rate: 'PATTERN'}."
        raise Mistake(f"{quote(name)} is no preset. {suggest(name, PRESETS)} {own}")
    return plain


def _pattern(text: str) -> str:
    compiled = re.compile(checked_pattern(text))
    names = compiled.groupindex
    if "value" not in names and (groups := compiled.groups - ("unit" in names)) != 1:
        raise Mistake(
            f"the pattern has {groups} groups. Put ( ) around the number, and write any other "
            "group as (?: ), or a unit's as (?P<unit> )."
        )
    return text


def parse_limit(value: Any) -> float:
    match = re.fullmatch(r"\+?([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+) *(%?)", str(value).strip())
    # 0.05 could be meant as 5% or as 0.05%.
    if not match or (not match[2] and 0 < float(match[1]) < 1):
        raise Mistake(f"{quote(value)} is not a percentage. Write it like 5% or 0.5%.")
    return float(match[1]) / 100


def _amount(value: Any) -> str:
    if (text := str(value).strip()).lower() == "none":
        return "none"
    if not units.amount(text):
        raise Mistake(f"{quote(value)} is not a number. Write it like 0, 2.5, 20ms or 1.5k.")
    return text


def conflicts(keys: Mapping[str, Any]) -> Iterator[Problem]:
    amounts = {key: found for key in _AMOUNTS if (found := units.amount(str(keys.get(key))))}
    unit = str(keys.get("unit") or units.implied(own for _, own in amounts.values()))
    values = {key: units.converted(*found, unit) for key, found in amounts.items()}
    for key, (_, own) in amounts.items():
        is_known = own == keys.get("unit") or own == "m" or units.parse(own)
        if not is_known:
            yield Problem((key,), f"{quote(own)} is no known unit. Write the number alone.")
        elif values[key] is None and (unit or "pattern" in keys):
            fix = f"Write it in {unit}." if unit else "Set unit."
            yield Problem((key,), f"{quote(keys[key])} does not fit the metric's unit. {fix}")
    low, high = values.get("min"), values.get("max")
    if low is not None and high is not None and low > high:
        yield Problem(("max",), f"{keys['max']} is below min, {keys['min']}. Swap them.")
    if "pattern" not in keys:
        if "over_matches" in keys:
            yield Problem(("over_matches",), "applies only to a metric with a pattern. Add one.")
    elif "fail_above" in keys and str(keys.get("better", "none")).lower() == "none":
        yield Problem(("fail_above",), "needs to know what is worse. Add better: higher or lower.")


Pattern = Annotated[str, AfterValidator(_pattern)]
Limit = Annotated[float, BeforeValidator(parse_limit), NUMBER_OR_TEXT]
Amount = Annotated[str, BeforeValidator(_amount)]  # with its unit, or "none"
AnyCase = BeforeValidator(lambda word: word.strip().lower() if isinstance(word, str) else word)

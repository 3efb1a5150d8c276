"""An app's `metrics`: a preset and rules, their values, and what makes no sense between them."""

import functools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, TypeAdapter, ValidationError, ValidationInfo

from fleetprof.model import units
from fleetprof.spec.fields import NUMBER_OR_TEXT, Filled, checked_pattern
from fleetprof.spec.problems import KeyPath, Mistake, Problem, explain, quote, refusal, suggest
from fleetprof.spec.section import Section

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


def _conflicts(keys: Mapping[str, Any]) -> Iterator[Problem]:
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


class MetricRule(Section):
    short_for = "pattern"

    pattern: Pattern | None = None  # None: it adjusts the preset's metrics of its name
    better: Annotated[Literal["higher", "lower", "none"], AnyCase] | None = None
    unit: str = ""
    over_matches: Annotated[Literal["last", "mean", "max", "min", "sum"], AnyCase] = "last"
    over_hosts: Annotated[Literal["sum", "mean", "max", "min", "none"], AnyCase] | None = None
    fail_above: Limit | None = None
    default: Amount | None = None
    min: Amount | None = None
    max: Amount | None = None

    conflicts = staticmethod(_conflicts)


@dataclass(frozen=True)
class Metrics:
    preset: str | None
    rules: Mapping[str, MetricRule]

    def __bool__(self) -> bool:
        return bool(self.preset or self.rules)

    @property
    def has_patterns(self) -> bool:
        return any(rule.pattern for rule in self.rules.values())


def read_metrics(written: Any, info: ValidationInfo) -> Metrics:
    """A preset's name, or rules by name, or a list of both."""
    if isinstance(written, Metrics):
        return written
    is_list = isinstance(written, list)
    named: str | None = None
    found, problems = {}, []
    for index, entry in enumerate(written if is_list else [written]):
        place: KeyPath = (index,) if is_list else ()
        try:
            if isinstance(entry, str):
                first, named = named, preset(entry)
                if first not in (None, named):
                    raise Mistake(f"cannot go with {first}. Give each tool an app of its own.")
                continue
            for name, rule in _metric_rules().validate_python(entry, context=info.context).items():
                if name in found:
                    problems.append(Problem((*place, name), "is given twice. Keep one."))
                found[name] = place, rule
        except ValidationError as error:
            problems += [one._replace(path=(*place, *one.path)) for one in explain(error, entry)]
        except Mistake as error:
            problems.append(Problem(place, str(error)))
    for name, (place, rule) in () if named or problems else found.items():
        if rule.pattern is None:
            problems.append(Problem((*place, name, "pattern"), "is missing. Add it."))
    if problems:
        raise refusal(problems)
    return Metrics(named, {name: rule for name, (_, rule) in found.items()})


@functools.cache
def _metric_rules() -> TypeAdapter[dict[str, MetricRule]]:
    return TypeAdapter(dict[Filled, MetricRule])

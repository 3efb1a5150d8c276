"""A sweep's variables and their values, from the file and from `--sweep`."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import AfterValidator, PlainValidator

from fleetprof.errors import UsageError
from fleetprof.spec.document import Quoted, is_null
from fleetprof.spec.fields import ONE_OR_MORE
from fleetprof.spec.problems import Mistake
from fleetprof.spec.templating import check_name, parse_assignment, typed

MOST_ROUNDS = 10_000
TOO_MANY_ROUNDS = f"repeat and sweep make over {MOST_ROUNDS:,} rounds. Ask for fewer."
Axes = dict[str, list[Any]]  # each value's str() is as it was written


def _distinct(texts: Sequence[str]) -> list[Any]:
    return [str(one) if isinstance(one, Quoted) else typed(one) for one in dict.fromkeys(texts)]


def _split(text: str) -> list[str]:
    return [value.strip() for value in text.split(",")]


def _written(values: Any) -> list[Any]:
    texts = _split(values) if isinstance(values, str) and not is_null(values) else values
    if not isinstance(texts, list) or not texts or not all(isinstance(t, str) for t in texts):
        raise Mistake("expected a list of plain values. Write it like [100, 500].")
    if not all(text.strip() for text in texts):
        raise Mistake("has an empty value. Write it like [100, 500].")
    return _distinct(texts)


Sweep = dict[
    Annotated[str, AfterValidator(check_name)],
    Annotated[list[Any], PlainValidator(_written), ONE_OR_MORE],
]


def flagged_axes(sweep: Sequence[str] | Mapping[str, Sequence[str]]) -> Axes:
    """From `k=a,b` as typed, or from each name's values."""
    if not isinstance(sweep, Mapping):
        pairs = [parse_assignment(assignment, "--sweep") for assignment in sweep]
        sweep = {name: _split(text) for name, text in pairs}
        if len(sweep) < len(pairs):
            raise Mistake("a variable is given twice. Give all its values at once, like n=1,2,4.")
    for name, texts in sweep.items():
        if not texts or "" in texts:
            raise Mistake(f"{name} has an empty value. Write it like {name}=1,2,4.")
    return {check_name(name): _distinct(texts) for name, texts in sweep.items()}


def variants_of(axes: Axes) -> list[dict[str, Any]]:
    """Every combination of values. With no variable, that is one."""
    if math.prod(map(len, axes.values())) > MOST_ROUNDS:
        raise UsageError(TOO_MANY_ROUNDS)
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]

"""Two sides' samples, lined up: each quantity with its like, host by host or over the hosts."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, NamedTuple

from fleetprof.analysis.compare.samples import HostKey, Quantity, Sample, Samples, hosts_in, over
from fleetprof.model.units import converted


class Pair(NamedTuple):
    """The values of one quantity in each round."""

    quantity: Quantity
    base: list[float]
    run: list[float]
    paired: bool = False  # the sides took turns, so each round has its twin in time
    host: str | None = None
    over_hosts: Literal["sum", "mean", "max", "min", "worst"] | None = None
    same_hosts: bool = True  # as many on both sides, whatever their names; or a sweep varies them


def pairs_of(base: Samples, run: Samples, suffix: str = "") -> list[list[Pair]]:
    """For each quantity that both sides have, a pair; several where hosts are judged alone."""
    found = []
    for key, (quantity, ours) in base.values.items():
        if key not in run.values or (theirs := in_unit(*run.values[key], quantity.unit)) is None:
            continue
        if is_reversed(quantity, run.values[key][0]):
            continue
        # Limits and the like are the candidate's, since a team changes them with its code.
        judged = run.values[key][0]._replace(name=quantity.name + suffix, unit=quantity.unit)
        if quantity.decides and not judged.better:
            judged = judged._replace(better=quantity.better)
        judged = judged._replace(why_not=judged.why_not or quantity.why_not)
        pairs = [
            pair
            for pair in _pairs(judged, ours, theirs, base.is_placed_as(run, judged.app))
            if pair.base and pair.run and (judged.kind == "metric" or any(pair.base + pair.run))
        ]
        found += [pairs] if pairs else []
    return found


def is_reversed(base: Quantity, run: Quantity) -> bool:
    """Then it measures something else, as it does in a unit of another kind."""
    return {base.better, run.better} == {"higher", "lower"}


def in_unit(quantity: Quantity, samples: list[Sample], unit: str) -> list[Sample] | None:
    """None if its own unit measures something else."""
    times = converted(1.0, quantity.unit, unit) if unit else 1.0
    if times is None or times == 1:
        return samples if times else None
    return [s._replace(by_host={h: v * times for h, v in s.by_host.items()}) for s in samples]


def counterparts(base: list[HostKey], run: list[HostKey]) -> dict[HostKey, HostKey]:
    """The base's hosts, each with the one of that name; new names stand in for others in order."""
    ours, theirs = set(base), set(run)
    renamed = zip((h for h in base if h not in theirs), (h for h in run if h not in ours))  # noqa: B905
    return {host: host for host in base if host in theirs} | dict(renamed)


def took_turns(base: list[tuple[float, int]], run: list[tuple[float, int]]) -> bool:
    """Whether these starts come in twos, one of each side."""
    if len(base) != len(run) or base == run:
        return False
    return all(max(one) < min(later) for one, later in pairwise(zip(base, run, strict=True)))


def _pairs(
    quantity: Quantity, base: list[Sample], run: list[Sample], same_places: bool
) -> Iterator[Pair]:
    def pair(ours: list[HostKey], theirs: list[HostKey], combine: str) -> Pair:
        before, after = over(base, ours, combine), over(run, theirs, combine)
        paired = base[0].run == run[0].run and took_turns(list(before), list(after))
        values = list(before.values()), list(after.values())
        is_swept = base[0].run == run[0].run and not same_places
        return Pair(
            quantity, *values, paired, same_hosts=is_swept or len(our_keys) == len(their_keys)
        )

    our_keys, their_keys = hosts_in(base), hosts_in(run)
    if same_places and (shared := [key for key in our_keys if key in set(their_keys)]):
        our_keys = their_keys = shared
    if max(len(our_keys), len(their_keys)) == 1:
        yield pair(our_keys, their_keys, "sum")
    elif quantity.over_hosts or not quantity.better:
        how = quantity.over_hosts or "mean"
        yield pair(our_keys, their_keys, how)._replace(over_hosts=how)
    else:
        twins = counterparts(our_keys, their_keys)
        for ours, theirs in twins.items():
            yield pair([ours], [theirs], "sum")._replace(host=theirs, over_hosts="worst")
        # A fault that strikes another host in each round shows only in the worst of each.
        worst: Literal["min", "max"] = "min" if quantity.better == "higher" else "max"
        yield pair(our_keys, their_keys, worst)._replace(over_hosts=worst)
        if len(our_keys) == len(their_keys):
            # What slows all hosts a little shows in their mean before it does on any one.
            yield pair(list(twins), list(twins.values()), "typical")._replace(over_hosts="mean")

"""Keeping apart the functions that have one short name, since all analysis goes by name.

Only those that clash are qualified: overloads in one binary, and functions of modules that share a
profile. Others are taken for one function in two builds, and must still compare.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from fleetprof.model.profiles import Frame
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import grouped
from fleetprof.symbols.presence import inclusive_weights, seen_together

# With this share of the weight, a function keeps its plain name: a stray sample renames nothing.
DOMINANT = 0.9 - 1e-9  # sums of seconds are not exact
_VERSION = re.compile(r"(?<=\.so)(\.\d+)+$")


class _Function(NamedTuple):
    name: str
    signature: str
    module: str
    build_id: str | None


_Weights = dict[_Function, float]
_Company = Mapping[str, frozenset[frozenset[str]]]  # for a module, those of each of its profiles


def qualify(*runs: StoredRun) -> None:
    """Name their functions anew, and alike in all. If one run has no symbols, by short names."""
    functions = [list(map(_function, run.stacks.frames)) for run in runs]
    names = _names(runs, functions) if all(map(any, functions)) else {}
    for run, own in zip(runs, functions, strict=True):
        if any(own):
            run.stacks.qualify([names.get(one) if one else None for one in own])


def _function(frame: Frame) -> _Function | None:
    if frame.symbol is None:
        return None
    name = frame.plain_name
    return _Function(name, frame.signature or name, frame.module or "", frame.build_id)


def _names(
    runs: Sequence[StoredRun], functions: list[list[_Function | None]]
) -> dict[_Function, str]:
    distinct = dict.fromkeys(one for own in functions for one in own if one)
    by_name = grouped(distinct, lambda one: one.name).values()
    groups = [some for some in by_name if len({(f.signature, f.module) for f in some}) > 1]
    if not groups:
        return {}
    numbers = {one: number for number, one in enumerate(f for some in groups for f in some)}
    sums = [
        inclusive_weights(run, [numbers.get(one, -1) if one else -1 for one in own], len(numbers))
        for run, own in zip(runs, functions, strict=True)
    ]
    weight_of = dict(zip(numbers, map(float, map(sum, zip(*sums, strict=True))), strict=True))
    spread = (some for some in groups if len({one.module for one in some}) > 1)
    company = _company(runs, {one.module for some in spread for one in some})
    names: dict[_Function, str] = {}
    for some in groups:
        weights = {one: weight_of[one] for one in some if weight_of[one]}
        for name, alike in _by_overload(weights).items():
            names.update(_by_module(name, {one: weights[one] for one in alike}, company))
    return names


def _company(runs: Iterable[StoredRun], wanted: set[str]) -> _Company:
    modules, found = list(wanted), defaultdict[str, set[frozenset[str]]](set)
    numbers: dict[str | None, int] = {module: number for number, module in enumerate(modules)}
    for run in runs if modules else ():
        for marks in seen_together(run, [numbers.get(f.module, -1) for f in run.stacks.frames]):
            together = frozenset(modules[mark] for mark in marks)
            for module in together if len(together) > 1 else ():
                found[module].add(together)
    return {module: frozenset(sets) for module, sets in found.items()}


def _by_overload(weights: _Weights) -> Mapping[str, list[_Function]]:
    """A signature gets one name in all binaries, also in those where it alone was sampled."""
    by_binary = grouped(weights, lambda one: (one.module, one.build_id)).values()
    overloads = {one.signature for some in by_binary if len(some) > 1 for one in some}
    sums = dict.fromkeys(overloads, 0.0)
    for one in (one for one in weights if one.signature in overloads):
        sums[one.signature] += weights[one]
    enough = DOMINANT * sum(sums.values())
    lesser = {signature for signature, weight in sums.items() if weight < enough}

    def name_of(one: _Function) -> str:
        if one.signature not in lesser:
            return one.name
        # A C function has no signature to tell it from the overload that keeps the plain name.
        is_taken = one.signature == one.name and lesser != overloads
        return f"{one.name} [{one.module}]" if is_taken else one.signature

    return grouped(weights, name_of)


def _by_module(name: str, weights: _Weights, company: _Company) -> Iterator[tuple[_Function, str]]:
    """For functions that would otherwise all be called `name`."""
    by_module = grouped(weights, lambda one: one.module)
    modules = frozenset(by_module)
    sums = {module: sum(map(weights.__getitem__, own)) for module, own in by_module.items()}
    versions = Counter(map(_unversioned, modules))
    for profiles, some in grouped(modules, lambda module: company.get(module, ())).items():
        clashing = frozenset[str]().union(*(modules & together for together in profiles))
        enough = DOMINANT * sum(map(sums.__getitem__, clashing))
        signatures = Counter(s for m in clashing for s in {f.signature for f in by_module[m]})
        libraries = Counter(map(_unversioned, clashing))
        for module in some:
            # Hosts with two versions of a library must agree on the name.
            library = _unversioned(module)
            place = library if versions[library] > 1 and libraries[library] == 1 else module
            for one in by_module[module]:
                if sums[module] >= enough:
                    yield one, name
                elif one.signature not in (name, one.name) and signatures[one.signature] == 1:
                    yield one, one.signature
                else:
                    yield one, f"{name} [{place}]"


def _unversioned(module: str) -> str:
    return _VERSION.sub("", module)

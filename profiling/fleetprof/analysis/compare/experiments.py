"""How two runs' experiments differ: their files, environment, limits and other settings."""

import contextlib
from collections.abc import Iterator
from itertools import zip_longest

from fleetprof.analysis.differences import differing_parts
from fleetprof.analysis.wording import listed
from fleetprof.errors import UsageError
from fleetprof.model.run import StoredRun
from fleetprof.secrecy import MASK
from fleetprof.store.experiment import Experiment, read_experiment, read_recipe

_MOST_SETTINGS = 20
_MOST_FILES = 8
_UNSET = "unset"


def experiment_differences(base: StoredRun, run: StoredRun) -> Iterator[str]:
    before, after = _experiment(base), _experiment(run)
    if not (before and after):
        if before or after:
            lacking = "The other run" if before else "The base"
            yield f"{lacking} has no record of its files and settings, so they are not compared."
        return
    if before["fleetprof"] != after["fleetprof"]:
        yield f"fleetprof is {after['fleetprof']}, against {before['fleetprof']} in the base."
    yield from _files(before, after)
    changed = list(_settings(base, run, before["settings"], after["settings"]))
    yield from changed[:_MOST_SETTINGS]
    if more := len(changed[_MOST_SETTINGS:]):
        yield f"{more} more of the settings differ. Each run's experiment.json has all."


def _experiment(run: StoredRun) -> Experiment | None:
    with contextlib.suppress(UsageError):  # no figure rests on it
        return read_experiment(run.folder)
    return None


def _files(base: Experiment, run: Experiment) -> Iterator[str]:
    """What a cluster file says is compared key by key, so that a new comment is no change."""
    before, after = (
        {one["name"]: one["sha256"] for one in side["files"] if one["role"] != "cluster"}
        for side in (base, run)
    )
    for words, names in (
        ("Changed since the base:", [n for n in after if before.get(n, after[n]) != after[n]]),
        ("Only the base had", [name for name in before if name not in after]),
        ("The base did not have", [name for name in after if name not in before]),
    ):
        if names:
            yield f"{words} {listed(names, _MOST_FILES)}."


def _settings(
    base: StoredRun, run: StoredRun, before: dict[str, str], after: dict[str, str]
) -> Iterator[str]:
    # That the hosts or the apps differ is said already.
    alone = tuple(f"apps.{name}." for name in base.apps.keys() ^ run.apps.keys())
    has_same_hosts = base.hosts.keys() == run.hosts.keys()
    ours, theirs = _fingerprints(run), _fingerprints(base)
    for key in before | after:
        if key.startswith(alone) or (key.endswith(".hosts") and not has_same_hosts):
            continue
        own, other = after.get(key, _UNSET), before.get(key, _UNSET)
        if own == other:
            if key in ours and key in theirs and ours[key] != theirs[key]:
                yield f"{key} has another value than in the base."
            continue
        lines = zip_longest(own.splitlines(), other.splitlines(), fillvalue="")
        pair = next((pair for pair in lines if pair[0] != pair[1]), (own, other))
        own, other = map(_shown, differing_parts(*pair))
        yield f"{key} is {own}, against {other} in the base."


def _shown(value: str) -> str:
    return "set" if value == MASK else f"`{value}`" if " " in value or not value else value


def _fingerprints(run: StoredRun) -> dict[str, str]:
    """Only its owner may read them."""
    with contextlib.suppress(UsageError):
        if recipe := read_recipe(run.folder):
            return recipe["fingerprints"]
    return {}

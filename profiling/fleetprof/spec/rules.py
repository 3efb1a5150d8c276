"""What makes no sense between keys. These see values as written, which may be wrong themselves."""

import graphlib
import itertools
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from fleetprof.spec.document import is_null
from fleetprof.spec.fields import parse_duration
from fleetprof.spec.problems import MOST_TOLD, Mistake, Problem, closest, quote, suggest
from fleetprof.spec.templating import SWITCHES

Given = Mapping[str, Any]
LONGEST_APP_NAME = 100  # bytes
NEEDS_SPACE = "YAML needs a space after the colon. Add one."

# What other tools call our keys, for a "Did you mean" that spelling alone would not find.
_SYNONYMS = {
    "run": ("command", "cmd", "exec", "shell", "script"),
    "after": ("depends_on", "depends", "needs", "requires"),
    "env": ("environment",),
    "hosts": ("nodes", "on", "servers"),
    "apps": ("services", "tasks", "jobs"),
    "address": ("host", "hostname", "ip"),
    "key": ("identity", "identity_file"),
    "jump": ("proxy", "bastion", "gateway"),
    "timeout": ("duration",),
    "sweep": ("matrix",),
    "repeat": ("rounds", "iterations", "trials"),
    "background": ("daemon", "bg"),
}
# YAML's spellings of null that are real values here: the home folder, and AMQP's default exchange.
_NEVER_NULL = {"workdir": ("~",), "exchange": ("",)}
# Left out, these mean "all" or "the defaults". Left empty, they are a mistake to report.
_NEVER_LEFT_OUT = ("hosts", "collect")
_LAUNCH_ONLY = ("env", "numa", "cpus", "nice", "sched", "ulimit", "strace", "timestamps", "metrics")


def _meant(key: str, keys: Sequence[str]) -> str | None:
    synonym = next((k for k in keys if key in _SYNONYMS.get(k, ())), None)
    return synonym or closest(key, keys)


def unknown_keys(data: Given, keys: Sequence[str]) -> Iterator[Problem]:
    for key in itertools.islice((key for key in data if key not in keys), MOST_TOLD + 1):
        if ":" in key and data[key] == "":
            # What follows the colon may be a password.
            yield Problem((key.partition(":")[0],), NEEDS_SPACE)
        elif meant := _meant(key, keys):
            yield Problem((key,), f'unknown key. Did you mean "{meant}"?', lacks=meant)
        elif data[key] == "":
            fix = "If it belongs to the value before the comma, put that whole value in quotes."
            yield Problem((key,), f"unknown key. {fix}")
        else:
            yield Problem((key,), f"unknown key. {suggest(key, keys)}")


def given(data: Given, keys: Sequence[str]) -> dict[str, Any]:
    """The known keys that have a value."""
    return {
        key: value
        for key, value in data.items()
        if key in keys
        and (not is_null(value) or key in _NEVER_LEFT_OUT or value in _NEVER_NULL.get(key, ()))
    }


def exactly_one(data: Given, choices: Sequence[str], keys: Sequence[str]) -> Iterator[Problem]:
    present = list(given(data, choices))
    if len(present) > 1:
        yield Problem((present[1],), f"cannot go with {present[0]}. Keep one of them.")
    misspelt = (_meant(key, keys) for key in list(data)[:MOST_TOLD] if key not in keys)
    if choices and not present and not any(key in choices for key in misspelt):
        yield Problem((), f"needs {', '.join(choices[:-1])} or {choices[-1]}. Add one of them.")


def fresh(found: list[Problem], told: list[Problem]) -> list[Problem]:
    """Drop "is missing" for a key whose misspelling is reported already."""
    misspelt = {problem.lacks for problem in told if problem.lacks}
    return [problem for problem in found if problem.lacks not in misspelt]


def app(keys: Given) -> Iterator[Problem]:
    if "attach" in keys and "run" not in keys:
        for key in (*_LAUNCH_ONLY, "background", "mpi", "pool"):
            if key in keys:
                yield Problem((key,), "applies only to an app that is started with run. Remove it.")
    if "mpi" in keys and "pool" in keys:
        yield Problem(("pool",), "cannot go with mpi. For tasks of several ranks, set pool.ranks.")
    is_background = SWITCHES.get(str(keys.get("background")).lower())
    if "ready" in keys and is_background is False:
        yield Problem(("background",), "an app with ready is always in the background. Remove one.")
    for key in ["ready"] * ("ready" in keys) + ["background"] * bool(is_background):
        if "mpi" in keys:
            yield Problem((key,), f"an MPI job cannot be a service. Remove {key}.")
        if "pool" in keys:
            yield Problem((key,), f"a pool's tasks end, so it cannot be a service. Remove {key}.")


def numa(keys: Given) -> Iterator[Problem]:
    if not keys:
        yield Problem((), "needs cpu, memory or both. Write it like {cpu: 0, memory: 0}.")


def dvm(keys: Given) -> Iterator[Problem]:
    if "dvm_uri" in keys and keys.get("launcher") != "prrte":
        yield Problem(("dvm_uri",), "only PRRTE has a DVM. Add launcher: prrte.")


def power_cap(keys: Given) -> Iterator[Problem]:
    def number(key: str, default: str = "", parse: Callable[[str], float] | None = None) -> float:
        text = str(keys.get(key, default))
        try:
            return parse(text) if parse else float(text.rstrip("W% "))
        except ValueError:
            return float("nan")  # compares as false, and the key's own check reports the value

    if number("high") < number("low"):
        yield Problem(("high",), f"{keys['high']} is below low, {keys['low']}. Swap them.")
    progressive = keys.get("policy") == "progressive"
    if progressive and number("floor", "12.5") > number("percent", "50"):
        yield Problem(("floor",), "is above percent, the first cap. Set a lower floor.")
    if number("lease", "30", parse_duration) <= number("interval", "1", parse_duration):
        yield Problem(("lease",), "would run out between samples. Make it longer than interval.")


def broker_url(url: str) -> str:
    if not re.match(r"amqps?://\S*$", url, re.IGNORECASE):
        # Never quoted: it may hold a password.
        raise Mistake("is not an AMQP URL. Write it like amqp://user:password@broker/.")
    return url


def app_name(name: str) -> str:
    if not re.fullmatch(r"[^\W_][\w.+-]*", name) or len(name.encode()) > LONGEST_APP_NAME:
        raise Mistake(
            f"{quote(name)} cannot name a folder of results. Use up to 100 letters, digits "
            "and . _ + -, and start with a letter or a digit."
        )
    return name


def order(apps: Any) -> Iterator[Problem]:
    """Every `after` names another app, and none leads back to itself."""
    if not isinstance(apps, dict):
        return
    waits: dict[str, list[str]] = {}
    for name, keys in apps.items():
        after = keys.get("after") if isinstance(keys, dict) else None
        waits[name] = []
        for other in after if isinstance(after, list) else [after]:
            path = ("apps", name, "after")
            if not isinstance(other, str) or is_null(other):
                continue
            if other == name:
                yield Problem(path, "an app cannot wait for itself. Name another app.")
            elif other in apps:
                waits[name].append(other)
            elif "," in other:
                yield Problem(path, f"no app is named {quote(other)}. Write a list like [a, b].")
            else:
                fix = suggest(other, (app for app in apps if app != name))
                yield Problem(path, f"no app is named {quote(other)}. {fix}")
    while True:
        try:
            return graphlib.TopologicalSorter(waits).prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
        text = f"these wait in a cycle: {' after '.join(cycle[:20])}. Remove one after."
        yield Problem(("apps", cycle[0], "after"), text)
        waits[cycle[0]] = []

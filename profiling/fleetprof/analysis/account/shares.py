"""Each app's account in one line: the shares of the time in which its threads were at work."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from fleetprof.analysis.account.entries import Account, Entry, account_of
from fleetprof.analysis.wording import seconds
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import Selection, rounds_of
from fleetprof.model.wall_profiles import short_target
from fleetprof.model.wall_time import State, TimeCause
from fleetprof.text import fold_hosts

MOST_WAITS = 3  # that a line names
LEAST_SHARE = 0.005  # below which a part would read as 0%
NAMED_TARGET = 0.5  # of a cause's seconds, from which one target has a part of its own
NAMED_QUEUE = 0.1  # of the time at work, from which the line says why it was queued
MOST_HOSTS_APART = 8  # whole hosts with a line each
_JOINS = {"peer": "at", "network": "to", "stopped": "by"}


class Part(NamedTuple):
    state: State
    cause: TimeCause
    target: str | None  # None: any but the one that has a part of its own
    seconds: float


class Shares(NamedTuple):
    """In thread-seconds of a mean round, summed over the hosts."""

    app: str | None  # None for whole hosts
    variant: str | None
    hosts: str
    at_work: float
    idle: float  # waits for work, or for another process of the same app
    parts: tuple[Part, ...]  # of `at_work`, the largest first
    text: str


def shares_of(run: StoredRun) -> list[Shares]:
    return [
        _shares(account, app, variant)
        for app, variant, executions in _subjects(Selection(run))
        if (account := _in_mean_round(executions))
    ]


def _subjects(selection: Selection) -> Iterator[tuple[str | None, str | None, list[Execution]]]:
    for (app, variant), executions in selection.by_app_and_variant().items():
        yield app, variant, executions
    if not selection.run.apps:
        hosts = selection.whole_hosts
        for some in [hosts] if len(hosts) > MOST_HOSTS_APART else ([one] for one in hosts):
            yield None, None, some


def _in_mean_round(executions: list[Execution]) -> Account | None:
    account = account_of(executions)
    return account and account.scaled(1 / max(1, len(rounds_of(account.executions))))


def _shares(account: Account, app: str | None, variant: str | None) -> Shares:
    active = account.active
    parts = tuple(sorted(_parts(active), key=lambda part: -part.seconds))
    at_work, idle = sum(active.values()), account.total(lambda one: one not in active)
    hosts = fold_hosts(dict.fromkeys(one.host for one in account.executions))
    name = (app or hosts) + (f" with {variant}" if variant else "")
    left_out = f"; {seconds(idle)} idle" if idle >= LEAST_SHARE * at_work else ""
    told = ", ".join(_words(parts, at_work)) + f" (of {seconds(at_work)}{left_out})"
    text = f"{name}: {told if parts else f'idle throughout ({seconds(idle)})'}"
    return Shares(app, variant, hosts, at_work, idle, parts, text)


def _parts(active: dict[Entry, float]) -> Iterator[Part]:
    found = defaultdict[tuple[State, TimeCause], defaultdict[str | None, float]](
        lambda: defaultdict(float)
    )
    for entry, spent in active.items():
        found[entry.activity.state, entry.activity.cause][short_target(entry.activity)] += spent
    for (state, cause), targets in found.items():
        whole, first = sum(targets.values()), max(targets, key=targets.__getitem__)
        if state == "blocked" and first and targets[first] >= NAMED_TARGET * whole:
            yield Part(state, cause, first, targets.pop(first))
        if targets:
            yield Part(state, cause, None, sum(targets.values()))


def _words(parts: tuple[Part, ...], whole: float) -> Iterator[str]:
    running = sum(part.seconds for part in parts if part.state == "running")
    queued = [part for part in parts if part.state == "queued"]
    waited = sum(part.seconds for part in queued)
    main = queued[0] if waited >= NAMED_QUEUE * whole and queued else None
    is_known = main and main.cause != "unknown" and main.seconds >= NAMED_TARGET * waited
    blocked = [part for part in parts if part.state == "blocked"]
    named = {part.cause for part in blocked if part.target}
    rest = [(f"queued ({main.cause})" if main and is_known else "queued", waited)]
    rest += [(_label(part, part.cause in named), part.seconds) for part in blocked[:MOST_WAITS]]
    rest.append(("other waits", sum(part.seconds for part in blocked[MOST_WAITS:])))
    yield f"{running / (whole or 1):.0%} running"
    yield from (f"{own / whole:.0%} {label}" for label, own in rest if own > LEAST_SHARE * whole)


def _label(part: Part, has_namesake: bool) -> str:
    if not part.target:
        return f"{part.cause} elsewhere" if has_namesake else part.cause
    if part.cause in part.target.split() or part.target.startswith("mutex"):
        return part.target
    return f"{part.cause} {_JOINS.get(part.cause, 'on')} {part.target}"

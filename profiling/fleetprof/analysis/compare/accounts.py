"""A side's accounts of wall time, in a mean round or a mean iteration of a window."""

from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

from fleetprof.analysis.account.entries import Account, Entry, account_of
from fleetprof.analysis.compare.changes import Change
from fleetprof.analysis.compare.explained import iterations_of
from fleetprof.analysis.compare.sides import Side
from fleetprof.model.run import Execution
from fleetprof.model.selection import grouped, recorded_whole, rounds_of
from fleetprof.model.wall_profiles import short_target
from fleetprof.model.wall_time import State, TimeCause


class WaitChange(NamedTuple):
    """A wait's thread-seconds in a mean round or iteration, summed over hosts."""

    app: str | None
    state: State
    cause: TimeCause
    process: str
    target: str | None
    function: str | None
    seconds_delta: float
    base_seconds: float
    run_seconds: float


class Accounts:
    """`window` is the name of a harness's window; without one they are of whole rounds."""

    def __init__(self, side: Side, window: str | None) -> None:
        self.side, self._window = side, window
        self.by_app = grouped(side.executions or side.whole_hosts, lambda one: one.app)
        self._found: dict[tuple[str | None, str | None], Account | None] = {}

    def of(self, app: str | None, host: str | None = None) -> Account | None:
        """Summed over its hosts. None if any was not recorded whole: that would pass for a gain."""
        if (app, host) not in self._found:
            own = [one for one in self.by_app.get(app, ()) if host in (None, one.host)]
            self._found[app, host] = self._account(own) if all(map(_is_sound, own)) else None
        return self._found[app, host]

    def _account(self, executions: list[Execution]) -> Account | None:
        if self._window is None:
            account = account_of(executions)
            return account and _mean([account], max(1, len(rounds_of(account.executions))))
        repeats = recorded_whole(executions, iterations_of(self.side).get(self._window, []))
        found = [one for window in repeats if (one := account_of(executions, window))]
        return _mean(found, len(found)) if found else None


def _mean(accounts: list[Account], count: int) -> Account:
    """With targets by the names that they have in every round."""
    seconds = defaultdict[Entry, float](float)
    for entry, spent in (pair for one in accounts for pair in one.seconds.items()):
        if entry.activity.state == "blocked":
            lasting = entry.activity._replace(target=short_target(entry.activity))
            entry = entry._replace(activity=lasting)
        seconds[entry] += spent / count
    # An account has one window, for its CPU profiles. The iteration of median length stands in.
    typical = sorted(accounts, key=lambda one: one.length)[len(accounts) // 2]
    length = sum(one.length for one in accounts) / count
    return replace(typical, seconds=dict(seconds), length=length, scale=length / typical.length)


def accounts_behind(base: Side, run: Side, change: Change) -> tuple[Accounts, Accounts]:
    """Of the change's own window; and of its own variant, where two sweeps are compared."""
    own = [name for name in run.variants if change.name.endswith(f" with {name}")]
    if own and len(run.variants) > 1:
        base, run = base.only(own), run.only(own)
    return Accounts(base, change.window), Accounts(run, change.window)


def _is_sound(execution: Execution) -> bool:
    own = [one for one in execution.captures if one.reading.wall_time]
    is_whole = all(one.reading.status == "ok" and not one.tasks for one in own)
    # A pool's briefest tasks end before they are seen.
    return is_whole and (bool(own) or execution.task is not None or execution.start is None)


def wait_changes(base: Accounts, run: Accounts) -> list[WaitChange]:
    """Of the apps that both sides recorded, without idle threads. The largest change first."""
    changes = []
    for app in run.by_app:
        if (before := base.of(app)) and (after := run.of(app)):
            old, new = before.sums(_wait_of), after.sums(_wait_of)
            for key in old | new:
                was, now = old.get(key, 0.0), new.get(key, 0.0)
                changes.append(WaitChange(app, *key, now - was, was, now))
    return sorted(changes, key=lambda change: -abs(change.seconds_delta))


def _wait_of(entry: Entry) -> tuple[State, TimeCause, str, str | None, str | None] | None:
    activity = entry.activity
    if activity.state == "running" or not entry.is_active:
        return None
    target = activity.target if activity.state == "blocked" else None
    return activity.state, activity.cause, entry.process, target, entry.function

"""Which hosts, rounds and windows count. Every view of a run asks here, so that all agree."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean, geometric_mean
from typing import Literal, TypeVar

from fleetprof.model.run import Capture, Execution, StoredRun, Window

_Item = TypeVar("_Item")
_Key = TypeVar("_Key")
OVER_HOSTS: dict[str, Callable[[list[float]], float]] = {
    "sum": sum,
    "mean": fmean,
    "max": max,
    "min": min,
}
_MARKS = {"timeout": "timed out", "running": "still running"}
_OF_THE_RUN = (
    "spoiled",
    "lost",
    "_left_out",
    "_measured",
    "_unmeasured",
    "_finished",
    "_whole_hosts",
)


def grouped(items: Iterable[_Item], key: Callable[[_Item], _Key]) -> defaultdict[_Key, list[_Item]]:
    """The groups, and the items in each, keep the order in which they came."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def captures_of(executions: Iterable[Execution]) -> Iterator[tuple[Execution, Capture]]:
    return ((execution, capture) for execution in executions for capture in execution.captures)


def rounds_of(executions: Iterable[Execution]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one.round for one in executions if one.round))


def elapsed(executions: Sequence[Execution]) -> float | None:
    """Seconds from the first start to the last end."""
    starts = [one.start for one in executions if one.start is not None]
    ends = [one.end for one in executions if one.end is not None]
    return max(ends) - min(starts) if starts and ends else None


def cpu_seconds_of(executions: Sequence[Execution]) -> float | None:
    """Of all that started, or else None. A task that has ranks is its ranks."""
    jobs = {(one.round, one.task) for one in executions if one.rank is not None}
    used = [
        one.cpu_seconds
        for one in executions
        if one.start is not None and (one.rank is not None or (one.round, one.task) not in jobs)
    ]
    return sum(filter(None, used)) if used and None not in used else None


def unmended(executions: Sequence[Execution]) -> list[Execution]:
    """Those that did not end well, but for tasks that succeeded when they were tried again."""
    tasks = (e for e in executions if e.task and e.rank is None)  # a failed one has ok ranks too
    mended = {(e.app, e.round, e.task) for e in tasks if e.status == "ok"}
    return [e for e in executions if e.status != "ok" and (e.app, e.round, e.task) not in mended]


def measured_rounds(run: StoredRun, profiled: bool = True) -> list[Window]:
    """The rounds that count: no warm-up, and none that `--overhead` ran without collectors."""
    return [w for w in run.windows if w.is_round and not w.warmup and w.profiled == profiled]


def mark(run: StoredRun, execution: Execution) -> str | None:
    """Why its figures are of only a part of its work, and go into no mean; None if they are whole.

    What we stop as planned (a service, `--duration`) is whole, though its runtime says nothing.
    """
    if execution.app is None:
        return None
    if execution.status == "ok":
        return "cut off" if run.overran(execution) else None
    return _MARKS.get(execution.status, execution.status)


def hosts_left_out(*runs: StoredRun) -> frozenset[str]:
    """Those lost in any of the runs, unless that leaves nothing: then the earlier rounds count."""
    lost = {name for run in runs for name in run.lost_hosts}
    lost |= {one.host for run in runs for one in run.executions if one.app and run.overran(one)}
    left = [
        {one.host for one in r.executions if one.app is not None or not r.apps} - lost for r in runs
    ]
    return frozenset(lost if all(left) else ())


def spoiled_rounds(
    run: StoredRun, without: Collection[str] | None = None
) -> dict[str | None, Execution]:
    """The rounds in which an app did not finish, each with the execution that is most to blame.

    The others in that round ran beside a crash, so all of it is left out. A run without rounds is
    the one round None. The hosts that it is judged `without` spoil nothing, nor does a task that
    was cancelled, or that succeeded when it was tried again.
    """
    without = hosts_left_out(run) if without is None else without
    unwell = [
        one
        for one in unmended(run.executions)
        if mark(run, one) and one.host not in without and one.cause != "cancelled"
    ]
    unwell.sort(key=lambda one: (one.status not in ("failed", "timeout"), one.end or 0))
    return {round: some[0] for round, some in grouped(unwell, lambda one: one.round).items()}


def counted_windows(run: StoredRun) -> set[str]:
    """The ids of those that go into means and verdicts. One around a failed block is not whole."""
    spoiled: set[str | None] = set(spoiled_rounds(run))
    for window in reversed(run.windows):  # each comes after its parent
        spoiled |= {window.id, window.parent} if window.error or window.id in spoiled else set()
    opened = [window for window in run.windows if not (window.is_round or window.was_cut)]
    return {window.id for window in (*measured_rounds(run), *opened) if window.id not in spoiled}


def recorded_whole(executions: Sequence[Execution], repeats: Iterable[Window]) -> list[Window]:
    """Nobody sampled a daemon while it restarted, which is not to say that it did nothing."""
    return [window for window in repeats if not has_restart(executions, window)]


def has_restart(executions: Iterable[Execution], window: Window | None = None) -> bool:
    """In a harness's window, or else at all: the executions of a round are its own."""
    if window is None or window.is_round:
        return any(one.restarts for one in executions)
    return any(one.restarted_in(window.span(one.host)) for one in executions)


def over_rounds(values: Sequence[float]) -> float:
    """The one figure for a quantity's rounds: their geometric mean, as verdicts are of ratios."""
    if min(values) == max(values):
        return values[0]
    return geometric_mean(values) if min(values) > 0 else sum(values) / len(values)


@dataclass(frozen=True)
class Selection:
    """A part of a run. By default it is every host and app, in the measured rounds.

    `executions` has all of them, to list and to mark. Sums and means are of those `counted`.
    """

    run: StoredRun
    host: str | None = None
    app: str | None = None
    windows: Sequence[Window] = ()  # any round may reach into them; `span_in` cuts each capture
    rounds: Collection[str | None] | None = None  # ids, in place of the measured ones
    without: Collection[str] = ()  # hosts
    collector: str | None = None  # whose profiles an export takes
    kind: Literal["cpu", "waits", "wall"] = "cpu"  # and which time they are of

    @cached_property
    def executions(self) -> list[Execution]:
        return list(filter(self.takes, self.run.executions))

    @cached_property
    def counted(self) -> list[Execution]:
        return list(filter(self.counts, self.executions))

    @cached_property
    def shown(self) -> list[Execution]:
        """Those counted; and all of an app that never finished, of which there is nothing else."""
        return [one for one in self.executions if one.app not in self._finished or self.counts(one)]

    @cached_property
    def counted_rounds(self) -> list[Window]:
        own = (w for w in measured_rounds(self.run) if self.rounds is None or w.id in self.rounds)
        return [window for window in own if window.id not in self._left_out]

    @cached_property
    def whole_hosts(self) -> list[Execution]:
        """They are recorded through all rounds, so take them with `stretches`."""
        return [one for one in self._whole_hosts if self._is_there(one)]

    @property
    def stretches(self) -> Sequence[Window | None]:
        """What to cut a whole host's recording to: the counted rounds, or else None for all."""
        return self.counted_rounds if self._unmeasured or self._measured else [None]

    def counts(self, execution: Execution) -> bool:
        return self.takes(execution) and self.why_not(execution) is None

    def why_not(self, execution: Execution) -> str | None:
        """Why it is left out of means: its own `mark`, or that of its round."""
        spoiled = execution.app and execution.round in self._left_out
        return mark(self.run, execution) or ("in a failed round" if spoiled else None)

    @cached_property
    def _finished(self) -> set[str | None]:
        measured = (one for one in self.run.executions if one.round not in self._unmeasured)
        return {one.app for one in measured if self.why_not(one) is None}

    @cached_property
    def _whole_hosts(self) -> list[Execution]:
        return [one for one in self.run.executions if one.app is None]

    @cached_property
    def spoiled(self) -> dict[str | None, Execution]:
        return spoiled_rounds(self.run, self.lost)

    @cached_property
    def failed_rounds(self) -> defaultdict[str | None, list[str]]:
        """Their ids, by variant. One that failed in its `setup` never became a window."""
        return grouped(filter(None, self.spoiled), (self.run.variants | self.run.unbegun).get)

    @cached_property
    def lost(self) -> frozenset[str]:
        return hosts_left_out(self.run)

    @cached_property
    def _left_out(self) -> Collection[str | None]:
        """Where no round went well, the hosts that did finish are all that there is."""
        return self.spoiled if self._measured - self.spoiled.keys() else ()

    def by_variant(self) -> dict[str | None, "Selection"]:
        """Its measured rounds, for each variant in order. A run that is no sweep has only None."""
        rounds = (w for w in measured_rounds(self.run) if w.variant is not None)
        own = (w for w in rounds if self.rounds is None or w.id in self.rounds)
        by_round, parts = grouped(self.executions, lambda one: one.round), {}
        for name, windows in grouped(own, lambda window: window.variant).items():
            parts[name] = part = replace(self, rounds=[window.id for window in windows])
            # Handed down, or each of many variants would go through the whole run again.
            vars(part).update(
                executions=[one for window in windows for one in by_round[window.id]],
                counted_rounds=[window for window in windows if window.id not in self._left_out],
                **{key: getattr(self, key) for key in _OF_THE_RUN},
            )
        return parts if any(self.run.variants.values()) else {None: self}

    def takes(self, execution: Execution) -> bool:
        if not self._is_there(execution):
            return False
        if self.rounds is not None:
            return execution.round in self.rounds
        return bool(self.windows) or execution.round not in self._unmeasured

    def _is_there(self, execution: Execution) -> bool:
        is_on_host = execution.host not in self.without and self.host in (None, execution.host)
        return is_on_host and self.app in (None, execution.app)

    @cached_property
    def _measured(self) -> set[str | None]:
        return {window.id for window in measured_rounds(self.run)}

    @cached_property
    def _unmeasured(self) -> set[str | None]:
        return set(self.run.variants) - self._measured

    def by_app_and_variant(self) -> dict[tuple[str, str | None], list[Execution]]:
        """Of those `shown`."""
        of_apps, variants = (one for one in self.shown if one.app), self.run.variants
        return grouped(of_apps, lambda one: (one.app or "", variants.get(one.round)))

"""What keeps a whole host busy, in a run that has no app."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account import running
from fleetprof.analysis.account.entries import account_of
from fleetprof.analysis.account.frames import is_nameless, own_frames
from fleetprof.analysis.diagnose.explain import Explanation, limit_of
from fleetprof.analysis.diagnose.pace import seconds_by_thread
from fleetprof.analysis.diagnose.sentences import next_step, phrase
from fleetprof.analysis.findings import Finding, first_lines
from fleetprof.analysis.wording import seconds
from fleetprof.model.arrays import np
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import Selection, grouped
from fleetprof.model.wall_profiles import wall_times
from fleetprof.model.wall_time import Activity, Party
from fleetprof.text import fold_hosts

_MOST_FINDINGS = 3


class _Load(NamedTuple):
    """The processes of one name that are busiest on a host."""

    execution: Execution
    parties: list[Party]  # the busiest first
    threads: float  # that are at work at a time
    length: float

    @property
    def process(self) -> str:
        return self.parties[0].process

    @property
    def who(self) -> str:
        many = f"{len(self.parties):,} processes of {self.process}"
        return many if len(self.parties) > 1 else str(self.parties[0])


def busy_hosts(run: StoredRun) -> Iterator[Finding]:
    """One finding for all hosts that one program keeps busy."""
    loads = filter(None, map(_load_of, Selection(run, without=run.lost_hosts).whole_hosts))
    programs = grouped(loads, lambda one: one.process).values()
    for alike in sorted(programs, key=lambda own: -sum(x.threads for x in own))[:_MOST_FINDINGS]:
        worst, *others = sorted(alike, key=lambda one: -one.threads)
        if not (found := _explained(worst)):
            continue
        host, hosts = worst.execution.host, tuple(one.execution.host for one in alike)
        who = f"are kept busy by {worst.process}" if others else f"is kept busy by {worst.who}"
        lines = [f"On {one.execution.host} it is {one.who}." for one in (worst, *others)]
        where = f"on {host}, " if others else ""
        yield Finding(
            kind="bottleneck",
            severity="info",
            text=f"{fold_hosts(hosts)} {who}: {where}in {seconds(worst.length)}, {phrase(found)}",
            next_step=next_step(found, host),
            evidence=first_lines(lines) if others else (),
            hosts=hosts,
            function=found.function,
            cause=found.cause,
            culprit=str(worst.parties[0]),
            weight=1 + worst.threads,
        )


def _is_work(activity: Activity) -> bool:
    return activity.state != "blocked" or activity.cause in ("disk", "memory")


def _load_of(execution: Execution) -> _Load | None:
    for wall in wall_times([execution]):
        if (span := wall.span) and (length := span[1] - span[0]) >= limits.LIMIT_SECONDS:
            spent = seconds_by_thread(wall, map(_is_work, wall.activities))
            parties: defaultdict[Party, float] = defaultdict(float)
            for at in np.flatnonzero(spent).tolist():
                parties[Party(wall.threads[at].process, wall.threads[at].pid)] += spent[at]
            programs = grouped(sorted(parties, key=lambda p: -parties[p]), lambda p: p.process)
            own = max(programs.values(), key=lambda x: sum(map(parties.__getitem__, x)), default=[])
            threads = float(sum(map(parties.__getitem__, own))) / length
            if threads >= limits.BUSY_CORES and not is_nameless(own[0].process):
                least = limits.USUAL_WAIT * parties[own[0]]
                return _Load(execution, [p for p in own if parties[p] >= least], threads, length)
    return None


def _explained(load: _Load) -> Explanation | None:
    """A host's profile has all its processes, so the function is looked for in this one's."""
    if not (account := account_of([load.execution])):
        return None
    own = {
        entry: spent
        for entry, spent in account.seconds.items()
        # Those that keep a host busy queue for its cores, which says nothing about them.
        if entry.process == load.process
        and _is_work(entry.activity)
        and entry.activity.cause not in ("contention", "unknown")
    }
    found = limit_of(replace(account, seconds=own, executions=[]))
    if found is None or found.cause != "cpu":
        return found
    time, functions = running.cpu_time_of(account), defaultdict[str, float](float)
    for stacks, spent in time.working_rows():
        table, roots = time.table, np.zeros(len(stacks), np.int32)
        for positions, frames in table.walk(stacks):
            roots[positions] = frames
        is_its = np.array([frame.function == load.process for frame in table.frames])[roots]
        deepest = own_frames(table)[stacks]
        sums = np.bincount(np.where(deepest < 0, table.leaf[stacks], deepest), spent * is_its)
        for frame in np.flatnonzero(sums).tolist():
            functions[table.frames[frame].function] += float(sums[frame])
    function = max(functions, key=functions.__getitem__, default=load.process)
    is_named = function != load.process and not is_nameless(function)
    if is_named and functions[function] >= limits.NAMED_PART * found.seconds:
        return found._replace(function=function, seconds=functions[function])
    return found

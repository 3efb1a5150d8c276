"""The processes and threads that the page can be narrowed to. templates/report/js/owners.js."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple, TypeVar

from fleetprof.analysis.account.entries import thread_group
from fleetprof.model.arrays import IntArray, np
from fleetprof.model.profiles import Owner, Profile
from fleetprof.report.page.sources import WAITS, Origin, Source

OTHERS = "[others]"
MOST_PROCESSES, MOST_POOLS = 500, 64  # names in the page; pools of threads in a process
# Workers of one name, and threads of one pool, can also be chosen singly if they are few.
# Of many, only one that stands out can. Each has rows of its own on every host that it is on.
FEW, STANDS_OUT, MOST_SINGLES = 8, 0.2, 512
_Key = TypeVar("_Key", bound=Hashable)


class Choice(NamedTuple):
    """All that a row can be chosen by. What is not known, or is not kept apart, is None."""

    process: str | None = None
    pool: str | None = None  # a thread's name, or `worker*` for those that differ only in numbers
    thread: str | None = None
    host: str | None = None  # of the pid
    pid: int | None = None


class Owners:
    def __init__(self, sources: Sequence[Source]) -> None:
        self._choices = {Choice(): 0}
        used = self._used(sources)
        names = Counter[str]()
        pids = defaultdict[tuple[str, str], Counter[int]](Counter)
        threads = defaultdict[tuple[str, str], Counter[str]](Counter)
        hosts = defaultdict[tuple[str, str], set[str]](set)
        for (host, (process, pid, thread)), weight in used.items():
            names[process] += weight
            if pid:
                pids[host, process][pid] += weight
            if thread:
                threads[process, thread_group(thread)][thread] += weight
                hosts[process, thread].add(host)
        self._names = {name for name, _ in names.most_common(MOST_PROCESSES)}
        self._pools = _pools(threads)
        wanted: list[tuple[float, int, tuple[object, ...]]] = [
            (weight, 1, (*key, pid)) for key, own in pids.items() for pid, weight in _singles(own)
        ]
        for (process, _), own in threads.items():
            for thread, weight in _singles(own):
                wanted.append((weight, len(hosts[process, thread]), (process, thread)))
        self._singles, room = set[tuple[object, ...]](), MOST_SINGLES
        for _, cost, single in sorted(wanted, key=lambda one: -one[0] / one[1]):
            if (room := room - cost) >= 0:
                self._singles.add(single)

    def _used(self, sources: Sequence[Source]) -> Counter[tuple[str, Owner]]:
        """By host, every owner, with its weight in the first profile that tells who is busy."""
        labels = (origin.label for origin, _ in sources if origin.label != WAITS)
        busy = min(labels, key=lambda label: not label.is_cpu_time, default=None)
        used = Counter[tuple[str, Owner]]()
        for origin, parts in sources:
            for part in parts:
                owners, column = self._of(origin, part)
                sums = np.bincount(column, part.weight[: len(column)], len(owners))
                sums = sums * 1e9 * (part.seconds_per_weight or 1) * (origin.label == busy)
                for owner, weight in zip(owners, sums.tolist(), strict=True):
                    used[origin.host, owner] += round(weight)
        return used

    def _of(self, origin: Origin, part: Profile) -> tuple[Sequence[Owner], IntArray]:
        if len(part.owner) or not part.begins_at_thread:
            # A pid is of one round or task, and the page shows the mean of several.
            is_lasting = {origin.round, origin.variant, origin.rank} == {None} and not origin.pooled
            return [x if is_lasting else x._replace(pid=None) for x in part.owners], part.owner
        # In a run of format 1, a thread's name stands for its process.
        roots = part.table.root[part.stack]
        is_used = np.bincount(roots) > 0
        names = (part.table.frames[root].function for root in np.flatnonzero(is_used).tolist())
        return [Owner(name, None, name) for name in names], (is_used.cumsum() - 1)[roots]

    def column(self, origin: Origin, part: Profile) -> IntArray:
        """Each row's place in `listed`."""
        owners, column = self._of(origin, part)
        if not len(column):
            return np.zeros(len(part.stack), np.uint32)
        found = (self._choice(origin.host, owner) for owner in owners)
        places = [self._choices.setdefault(one, len(self._choices)) for one in found]
        return np.array(places, np.uint32)[column]

    def listed(self) -> list[Choice]:
        """Once all rows are packed. Empty if no profile knows its owners."""
        return list(self._choices) if len(self._choices) > 1 else []

    def _choice(self, host: str, owner: Owner) -> Choice:
        process, pid, thread = owner
        if process not in self._names:
            return Choice(OTHERS)
        pool = thread and self._pools.get((process, thread_group(thread)), OTHERS)
        choice = Choice(process, pool, thread if (process, thread) in self._singles else None)
        is_single = (host, process, pid) in self._singles
        return choice._replace(host=host, pid=pid) if is_single else choice


def _singles(weights: Counter[_Key]) -> list[tuple[_Key, int]]:
    least = STANDS_OUT * weights.total() if len(weights) > FEW else 0
    return [pair for pair in weights.items() if pair[1] > least] if len(weights) > 1 else []


def _pools(threads: dict[tuple[str, str], Counter[str]]) -> dict[tuple[str, str], str]:
    """The names of each process's busiest."""
    found, counts = {}, Counter[str]()
    for (process, pool), own in sorted(threads.items(), key=lambda pair: -pair[1].total()):
        counts[process] += 1
        if counts[process] <= MOST_POOLS:
            found[process, pool] = f"{pool}*" if len(own) > 1 else next(iter(own))
    return found

"""The stretches in which an execution all but stopped, each with what its time went to."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.entries import Account, account_of
from fleetprof.analysis.diagnose.explain import LEAST_WORK, Explanation, explain
from fleetprof.analysis.diagnose.pace import (
    Lull,
    lulls_in,
    marked,
    runs_of,
    seconds_by_bin,
    seconds_by_thread,
    slices_of,
    widened,
)
from fleetprof.analysis.diagnose.usual import Usual
from fleetprof.model.arrays import np
from fleetprof.model.profiles import Span
from fleetprof.model.run import Execution
from fleetprof.model.wall_profiles import wall_times
from fleetprof.model.wall_time import TimeCause, WallTime

MOST_LULLS = 48  # of one app that are explained, the longest first
_HALTS: dict[TimeCause, float] = {"stopped": limits.STOP_SECONDS, "gc": limits.STALL_SECONDS}


@dataclass(eq=False)
class Pause:
    execution: Execution
    span: Span
    found: Explanation
    lull: Lull | None = (
        None  # None where threads were seen to be stopped, or halted for a collector
    )
    account: Account | None = None
    is_resumed: bool = False  # the threads that worked before it also worked after it
    is_usual_wait: bool = False  # on both sides they wait for the same, only less
    waiters: list["Pause"] = field(default_factory=list)  # those that paused for its sake

    @property
    def seconds(self) -> float:
        return self.span[1] - self.span[0]

    @property
    def place(self) -> tuple[str, int | None]:
        return self.execution.host, self.execution.app_rank

    def overlaps(self, span: Span) -> bool:
        """For most of the shorter one."""
        common = min(self.span[1], span[1]) - max(self.span[0], span[0])
        return 2 * common > min(self.seconds, span[1] - span[0])


def pauses_of(executions: Sequence[Execution]) -> list[Pause]:
    """Of one app. A wait for work is no pause."""
    pauses, lulls = [], []
    for execution in executions:
        for wall in wall_times([execution]):
            if (span := wall.span) and span[1] - span[0] >= limits.STOP_SECONDS:
                stops = [one for cause in _HALTS for one in _halts(execution, wall, cause)]
                others = [x for x in lulls_in(wall) if not any(s.overlaps(x.span) for s in stops)]
                lulls += [(execution, wall, x) for x in _with_waits(wall, others)]
                pauses += stops
    lulls.sort(key=lambda one: -one[2].seconds)
    return pauses + [pause for one in lulls[:MOST_LULLS] if (pause := _explained(*one))]


def _halts(execution: Execution, wall: WallTime, cause: TimeCause) -> Iterator[Pause]:
    """They need no lull: an idle daemon can be frozen too, and a garbage collector runs on."""
    is_stop = [one.cause == cause and one.state == "blocked" for one in wall.activities]
    if not any(is_stop):
        return
    is_hit = seconds_by_thread(wall, is_stop) >= limits.STOP_SECONDS
    if execution.app is None:  # a job that somebody suspended long ago is no news
        is_hit &= seconds_by_thread(wall, (one.state == "running" for one in wall.activities)) > 0
    rows, is_stopped = is_hit[wall.thread], marked(wall, is_stop)
    edges = slices_of(wall, rows)
    life = np.maximum(seconds_by_bin(wall, rows, edges), 1e-6)
    share = seconds_by_bin(wall, rows & is_stopped, edges) / life
    in_all = float(share @ np.diff(edges))
    spells = [(*bins, widened(edges, share, *bins)) for bins in runs_of(share >= limits.STOPPED)]
    spells = [one for one in spells if one[2][1] - one[2][0] >= _HALTS[cause]]
    # What is stopped many times a second, as by cpulimit, is slow all through.
    if sum(span[1] - span[0] for *_, span in spells) >= limits.MOST_OF_A_GAP * in_all:
        for first, end, span in spells:
            reach = float(edges[max(first - 1, 0)]), float(edges[min(end + 1, len(share))])
            some = wall.rows(np.flatnonzero(rows & is_stopped)).within(reach)
            activity = wall.activities[int(np.bincount(some.activity, some.seconds).argmax())]
            by_thread = np.bincount(some.thread, some.seconds)
            longest, process = float(by_thread.max()), wall.threads[int(by_thread.argmax())].process
            found = Explanation(cause, longest, None, float(by_thread.sum()), activity, process)
            yield Pause(execution, span, found._replace(culprit=activity.target))


def _with_waits(wall: WallTime, lulls: list[Lull]) -> list[Lull]:
    """A quick look, so that a harness's thousand gaps between windows hide no stall."""
    if not lulls:
        return []
    is_wait = (not (a.is_idle or a.cause in ("cpu", "child")) for a in wall.activities)
    lulls = sorted(lulls, key=lambda one: one.core)
    edges = np.array([one.core for one in lulls]).ravel()
    shares = seconds_by_bin(wall, marked(wall, is_wait), edges)[::2] / np.diff(edges)[::2]
    return [one for one, share in zip(lulls, shares, strict=True) if share >= limits.FAIR_PART]


def _explained(execution: Execution, wall: WallTime, lull: Lull) -> Pause | None:
    own = account_of([execution], span=lull.span)
    spans = [span for span in (lull.before, lull.after) if span]
    sides = [one for span in spans if (one := account_of([execution], span=span))]
    if not own or not sides or execution.restarted_in(lull.span):
        return None
    usual = Usual([one.scaled(own.length / one.length) for one in sides])
    found = explain(own, usual, lost=limits.MOST_OF_A_GAP * own.length)
    if found.activity is None:  # it always waits so, and now gets nothing done for it
        found = explain(own, usual, max(lull.depth, LEAST_WORK))
    if found.activity is None or found.activity.is_idle or found.activity.state == "running":
        return None
    causes = ("peer", "network") if found.cause in ("peer", "network") else (found.cause,)
    is_apart = lull.before is not None and lull.before[1] <= lull.span[0] + 1e-3
    is_usual = (
        is_apart
        and len(sides) == 2
        and all(
            side.total(lambda entry: entry.is_active and entry.activity.cause in causes)
            >= limits.USUAL_WAIT * side.length
            for side in sides
        )
    )
    return Pause(execution, lull.span, found, lull, own, _is_resumed(wall, lull), is_usual)


def _is_resumed(wall: WallTime, lull: Lull) -> bool:
    """The steps of a script are different processes, and what lies between them is no stall."""
    if not (lull.before and lull.after):
        return False
    is_running = [one.state == "running" for one in wall.activities]
    before, after = (
        seconds_by_thread(wall.within(span), is_running) / (span[1] - span[0])
        for span in (lull.before, lull.after)
    )
    both = float(np.minimum(before, after).sum())
    return both >= limits.STALL_PACE * float(min(before.sum(), after.sum()))

"""At a timeout: who never arrived, and where it is stuck."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.diagnose.barriers import is_for_a_member
from fleetprof.analysis.diagnose.explain import Explanation
from fleetprof.analysis.diagnose.follow import Source, follow
from fleetprof.analysis.diagnose.links import Traffic, traffic_in
from fleetprof.analysis.diagnose.pace import measuring_began, of_one_thread
from fleetprof.analysis.diagnose.sentences import DOINGS
from fleetprof.analysis.diagnose.spins import sounds_like_waiting
from fleetprof.analysis.diagnose.standings import (
    Standing,
    profiled,
    shares_of,
    standing_of,
    still_since,
)
from fleetprof.analysis.diagnose.subjects import named, with_variant
from fleetprof.analysis.findings import Finding, first_lines
from fleetprof.analysis.wording import seconds
from fleetprof.model.profiles import ALWAYS
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import grouped, rounds_of, unmended
from fleetprof.model.wall_time import RUNNING
from fleetprof.text import count

_MOST_JOBS = 32  # of an app: its rounds, or a pool's tasks
_MOST_PEERS = 8


class _Hang(NamedTuple):
    standing: Standing
    source: Source
    waiters: Sequence[Standing] = ()  # its peers, which wait for it
    gone: Execution | None = None  # the peer that ended, if that is why it waits


def hangs(run: StoredRun) -> Iterator[Finding]:
    lost, variants = run.lost_hosts, run.variants
    there = [one for one in run.executions if one.app and one.host not in lost]
    late = [e for e in unmended(there) if e.status == "timeout" and e.start and e.end]
    if not late:
        return
    rounds, found = grouped(there, lambda one: one.round), list[_Hang]()
    for app, own in grouped(late, lambda one: one.app).items():
        jobs = grouped(own, lambda one: (one.round, one.task))
        for (round, task), job in list(jobs.items())[:_MOST_JOBS]:
            traffic = traffic_in(run, rounds, round)
            peers = (e for e in rounds[round] if (e.app, e.task) == (app, task))
            found += _in_job(traffic, job, [one for one in peers if one.status == "ok"])

    def spot(hang: _Hang) -> tuple[object, ...]:
        why = hang.source.explanation
        return variants.get(hang.standing.execution.round), hang.source.app, why.cause, why.function

    for alike in grouped(found, spot).values():
        yield _finding(run, alike)


def _in_job(traffic: Traffic, late: list[Execution], ended: list[Execution]) -> Iterator[_Hang]:
    late = [one for one in late if one.rank is not None] or late  # without a task's launcher
    # One that ignores the signal ends later than its time was up.
    deadline = min(one.end or 0.0 for one in late)
    standings = [standing for one in late if (standing := standing_of(one, deadline))]
    if traffic.run.apps[late[0].app or ""].kind in ("service", "attach"):
        yield from (_Hang(one, _here(one)) for one in standings if _is_a_stuck_service(one))
        return
    among_peers = []
    for standing in standings:
        source = _followed(traffic, standing)
        is_own = source.app == standing.execution.app and not source.link
        # A server that is idle may be the barrier, and then the client waits for its peers.
        if standing.state == "still" and not is_own and source.explanation.cause != "peer":
            yield _Hang(standing, source)
        else:
            among_peers.append(standing)
    yield from _among_peers(traffic, among_peers, ended)


def _is_a_stuck_service(standing: Standing) -> bool:
    """One that only waits for requests ran into the run's timeout, and did not cause it."""
    wait = standing.wait
    if standing.state != "still" or not wait or not wait.activity or wait.activity.is_idle:
        return False
    return wait.cause in ("stopped", "disk", "memory", "lock")


def _among_peers(
    traffic: Traffic, standings: list[Standing], ended: list[Execution]
) -> Iterator[_Hang]:
    crowd = _crowd(standings)
    is_waiter = {one: one in crowd or _is_at_a_barrier(traffic, one) for one in standings}
    waiters = [one for one in standings if is_waiter[one]]
    odd = [one for one in standings if not is_waiter[one]]
    if crowd and not odd:  # one may wait for a message, while the rest wait at the barrier
        waiters = [one for one in standings if one in crowd]
        odd = [one for one in standings if one not in crowd]
    if len(odd) > len(waiters):  # a few always wait, while most are at work
        waiters, odd = [], [one for one in odd if _stands(one, ended) or _loops(one, odd, ended)]
    elif not odd:
        is_deserted = 0 < len(ended) <= len(waiters) and _is_at_a_barrier(traffic, waiters[0])
        stuck = (one for one in waiters if one.is_stuck)
        gone = ended[0] if is_deserted else None
        yield from (_Hang(one, _followed(traffic, one), gone=gone) for one in stuck)
        loops = (one for one in waiters if _loops(one, waiters, ended))
        yield from (_Hang(one, _here(one)) for one in loops)
        return
    for one in odd:
        yield _Hang(one, _here(one) if waiters else _followed(traffic, one), waiters)


def _stands(standing: Standing, ended: list[Execution]) -> bool:
    """Sleeping in turns may be its work. Where its peers have finished, it is a retry loop."""
    is_asleep = standing.wait is not None and standing.wait.cause == "sleep"
    return standing.state == "still" or (standing.state == "polling" and is_asleep and bool(ended))


def _crowd(standings: list[Standing]) -> set[Standing]:
    """Most of them, if they are in one place in which they may be waiting for the rest."""

    def may_wait(one: Standing) -> bool:
        wait = one.wait
        is_idle = wait and wait.activity and wait.activity.is_idle
        is_for_others = wait and wait.cause in ("peer", "sleep", "pipe")
        return bool(one.state == "spinning" or is_idle or is_for_others)

    spots = grouped(filter(may_wait, standings), lambda one: one.spot).values()
    most = max(spots, key=len, default=[])
    return set(most) if len(most) > max(1, len(standings) / 2) else set()


def _is_at_a_barrier(traffic: Traffic, standing: Standing) -> bool:
    if standing.state == "spinning" or sounds_like_waiting(standing.function or ""):
        return True
    return is_for_a_member(traffic, standing.execution, standing.wait)


def _loops(standing: Standing, late: list[Standing], ended: list[Execution]) -> bool:
    """Whether it runs just one function, which is not what the work consists of."""
    function, execution = standing.function, standing.execution
    if standing.state != "working" or function is None:
        return False
    peers = [profiled(one, ALWAYS) for one in ended[:_MOST_PEERS]]
    peers += [one.account for one in late[:_MOST_PEERS] if one is not standing]
    if shares := [one.get(function, 0.0) for one in map(shares_of, peers) if one]:
        return fmean(shares) < limits.LOOP_IN_PEERS
    start = execution.start or 0.0
    at_first = shares_of(profiled(execution, (start, start + standing.account.length)))
    return bool(at_first) and at_first.get(function, 0.0) < limits.LOOP_AT_FIRST


def _here(standing: Standing) -> Source:
    execution, length = standing.execution, standing.account.length
    if standing.state in ("working", "spinning"):
        found = Explanation("cpu", length, None, length, RUNNING, function=standing.function)
    else:
        found = standing.wait or Explanation("unknown", 0.0, None, 0.0)
    return Source(execution.host, execution.app, found)


def _followed(traffic: Traffic, standing: Standing) -> Source:
    source = follow(traffic, standing.account, standing.wait) if standing.wait else None
    is_own = source and source.app == standing.execution.app and not source.link
    return _here(standing) if source is None or is_own or source.app is None else source


def _doing(run: StoredRun, standing: Standing, source: Source) -> str:
    """In the last stretch."""
    function = standing.function
    if standing.state == "spinning":
        return f"it spins in {function}"
    if standing.state == "working":
        return f"it runs nothing but {function}" if function else "it is still at work"
    if standing.wait is None:
        return "it uses next to no CPU time"
    source = of_one_thread(source, run.executions, standing.account.span)
    found = source.explanation
    if found.activity and found.activity.is_idle and found.cause != "lock":
        return f"{found.function or found.process} waits {seconds(found.seconds)} for work"
    return source.phrase


def _finding(run: StoredRun, alike: list[_Hang]) -> Finding:
    standing, source, waiters, gone = max(alike, key=lambda one: len(one.waiters))
    execution, found, origin = standing.execution, source.explanation, measuring_began(run)
    own = [one.standing.execution for one in alike if one.standing.execution.app == execution.app]
    places = {(one.host, one.app_rank) for one in own}
    rank = execution.app_rank if len(places) == 1 else None
    who = named(execution.app, (one.host for one in own), rank)
    blamed = {one.source.host for one in alike}
    is_elsewhere = (source.host, source.app) != (execution.host, execution.app)
    what = "never arrived" if waiters else "hangs"
    if is_elsewhere:
        what += f", waiting for {named(source.app, [source.host])}"
    last = f"in the last {seconds(standing.account.length)}"
    variant = run.variants.get(execution.round)
    text = f"{who} {what}{with_variant(variant)}: {last} {_doing(run, standing, source)}"
    lines, step = [*source.trail, *_threads(standing)], source.next_step
    if waiters:
        place = Counter(one.function for one in waiters).most_common(1)[0][0]
        peers = count(len(waiters), "other rank" if execution.rank is not None else "other host")
        text += f", while {peers} wait{'s' * (len(waiters) == 1)}" + f" in {place}" * bool(place)
    if gone:
        left = f"{named(gone.app, [gone.host], gone.app_rank)} never arrived"
        when = seconds((gone.end or origin) - origin)
        text, blamed, rank = f"{left}: it ended at {when}, and {text}", {gone.host}, gone.app_rank
        found, step = Explanation("unknown", 0.0, None, 0.0), "Read its output with `logs`."
    elif found.cause == "cpu" and not is_elsewhere:
        step = f"Look at what should make {found.function or 'it'} end on {source.host}."
    span = standing.account.span
    since = still_since(execution, span[1]) if standing.state == "still" else None
    if since is not None:
        when = seconds(max(0.0, since - origin))
        lines.append(f"{who} has used next to no CPU time since {when}.")
    return Finding(
        kind="hang",
        severity="critical",
        text=text,
        next_step=step,
        evidence=tuple(lines),
        hosts=tuple(host for host in run.hosts if host in blamed),
        app=source.app,
        function=None if gone else source.any_function,
        rank=None if is_elsewhere else rank,
        task=execution.task,
        variant=variant,
        rounds=rounds_of(own),
        cause=found.cause,
        culprit=found.culprit,
        start=None if since is None else max(0.0, since - origin),
        end=(execution.end or span[1]) - origin,
        weight=1000.0 + len(waiters),  # it says why the app timed out, and comes right after that
    )


def _threads(standing: Standing) -> tuple[str, ...]:
    """A deadlock has more than one side."""
    account = standing.account
    waits = account.sums(
        lambda e: (e.thread, e.activity.cause, e.function) if e.is_active and e.function else None
    )
    lines = [
        f"Thread {thread} is {DOINGS[cause]}, in {function}."
        for (thread, cause, function), spent in waits.items()
        if spent >= limits.FAIR_PART * account.length
    ]
    return first_lines(lines, 4) if len(lines) > 1 else ()

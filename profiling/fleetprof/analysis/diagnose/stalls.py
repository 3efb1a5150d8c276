"""Apps and hosts that all but stopped for a while, and not by design."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.entries import account_of, is_vague
from fleetprof.analysis.account.totals import totals_of
from fleetprof.analysis.diagnose.barriers import is_for_a_member
from fleetprof.analysis.diagnose.explain import explain
from fleetprof.analysis.diagnose.follow import Source, follow
from fleetprof.analysis.diagnose.links import Traffic
from fleetprof.analysis.diagnose.pace import least_stall, measuring_began, of_one_thread
from fleetprof.analysis.diagnose.pauses import MOST_LULLS, Pause, pauses_of
from fleetprof.analysis.diagnose.subjects import named, with_variant
from fleetprof.analysis.diagnose.usual import Usual
from fleetprof.analysis.findings import Finding, first_lines
from fleetprof.analysis.series_stats import stats_of
from fleetprof.analysis.wording import amount, seconds
from fleetprof.model.profiles import Span
from fleetprof.model.run import Execution, StoredRun, Window
from fleetprof.model.selection import Selection, grouped
from fleetprof.model.wall_profiles import context_of
from fleetprof.text import count

_FOR_OTHERS = ("peer", "network", "pipe")
_MOST_PEERS = 8


class _Stall(NamedTuple):
    pause: Pause
    source: Source


def stalls(run: StoredRun) -> Iterator[Finding]:
    selection = Selection(run, without=run.lost_hosts)
    # Failed rounds are taken too, since a stall may be why they failed.
    taken = [one for one in selection.executions if one.app or not run.apps]
    variants = run.variants
    for variant, executions in grouped(taken, lambda one: variants.get(one.round)).items():
        apps = grouped(executions, lambda one: one.app)
        ends = sorted({one.end for one in executions if one.status == "timeout" and one.end})
        paused = {app: pauses_of(own) for app, own in apps.items()}
        if not any(paused.values()):
            continue
        traffic = Traffic(run, executions)
        sources = _without_waiters(traffic, [pause for own in paused.values() for pause in own])
        found = [
            stall
            for app, own in paused.items()
            for pause in _unplanned(run, own, apps[app])
            if pause in sources
            and not _lasts_to_a_timeout(pause, ends)
            and (stall := _traced(traffic, pause))
        ]
        alike = grouped(found, lambda one: (one.source.app, one.source.explanation.cause))
        for some in alike.values():
            yield _finding(run, some, variant)


def _lasts_to_a_timeout(pause: Pause, ends: Sequence[float]) -> bool:
    """That is a hang."""
    return any(pause.span[0] < end <= pause.span[1] + limits.STOP_SECONDS for end in ends)


def _without_waiters(traffic: Traffic, pauses: list[Pause]) -> set[Pause]:
    """A pause in which an app waits for another that has paused becomes one of its `waiters`."""
    by_host, causes = grouped(pauses, lambda one: one.execution.host), {}
    forced = grouped(filter(_is_forced, pauses), lambda one: one.execution.app)
    for pause in (one for one in pauses if not _is_forced(one)):
        execution, activity = pause.execution, pause.found.activity
        suspects = list(forced[execution.app])  # a barrier need not say for whom it waits
        if activity and pause.found.cause in _FOR_OTHERS:
            if activity.peer and (server := traffic.server_at(activity.peer, execution)):
                apps = {one.app for one in server.executions}
                suspects[:0] = [p for p in by_host[server.host] if p.execution.app in apps]
            elif holder := activity.holder:
                suspects[:0] = [p for p in by_host[execution.host] if _has(p, holder.pid)]
        others = (one for one in suspects if one.execution is not execution)
        if cause := next((one for one in others if one.overlaps(pause.span)), None):
            causes[pause] = cause
    for pause, cause in causes.items():
        seen = {pause}
        while cause in causes and cause not in seen:  # services may wait in a ring
            seen.add(cause)
            cause = causes[cause]
        cause.waiters.append(pause)
    return set(pauses) - causes.keys()


def _has(pause: Pause, pid: int) -> bool:
    walls = (capture.reading.wall_time for capture in pause.execution.captures)
    return any(thread.pid == pid for wall in walls if wall for thread in wall.threads)


def _is_forced(pause: Pause) -> bool:
    """Whether something outside it held it up, as no phase of its own would."""
    cause, activity = pause.found.cause, pause.found.activity
    if activity and cause in ("contention", "lock"):
        return activity.holder is not None or (cause == "lock" and not is_vague(activity))
    return cause in ("stopped", "quota", "affinity", "memory", "gc")


def _unplanned(run: StoredRun, pauses: list[Pause], app: list[Execution]) -> Iterator[Pause]:
    """Those of an app's pauses that are no part of the way in which it works."""
    members = min(len({(one.host, one.app_rank) for one in app}), MOST_LULLS)
    for cause, alike in grouped(pauses, lambda one: one.found.cause).items():
        times = Counter(pause.place for pause in alike)
        is_everywhere = len(times) > max(1, members / 2)
        for pause in alike:
            least = least_stall(pause.execution)
            is_rhythm = times[pause.place] >= limits.RHYTHM
            if pause.lull is None:
                yield from [pause] * (cause == "stopped" or not is_rhythm)
            elif pause.seconds < least or pause.lull.depth > limits.STALL_PACE:
                continue
            elif _is_forced(pause):
                # Hosts take turns at a lock, and share the cores of a machine that is loaded.
                if cause not in ("lock", "contention") or not is_everywhere:
                    yield pause
            elif pause.is_resumed and not is_rhythm:
                # Clients do all wait at once for a server that stops answering.
                is_planned = is_everywhere and cause not in ("peer", "network")
                if not is_planned and _is_out_of_the_way(run, pause, app):
                    yield pause


def _is_out_of_the_way(run: StoredRun, pause: Pause, app: list[Execution]) -> bool:
    """For a wait that might as well be a phase of its work."""
    found, execution = pause.found, pause.execution
    if found.cause == "disk" and _is_disk_at_work(run, pause):
        return False
    clients = (one for one in pause.waiters if one.execution.app != execution.app)
    if any(one.is_usual_wait or one.is_resumed for one in clients):
        return True
    if found.cause in ("disk", *_FOR_OTHERS) and _is_standstill(pause):
        return True
    if found.cause == "lock":
        return True
    context = context_of(execution)
    if found.cause == "disk" and context and context.cgroup.io_limits:
        return True
    return found.cause not in _FOR_OTHERS and _is_alone_in_it(pause, app)


def _is_standstill(pause: Pause) -> bool:
    return pause.is_usual_wait and bool(pause.lull and pause.lull.depth <= limits.STANDSTILL_PACE)


def _is_alone_in_it(pause: Pause, app: list[Execution]) -> bool:
    """Ranks have their roles, and services pause whenever their own clients do."""
    own = pause.execution
    if own.rank is not None or own.task is not None or own.app is None or own.exit is None:
        return False
    peers = [e for e in app if e.host != own.host and e.round == own.round][:_MOST_PEERS]
    totals = (totals_of([one]) for one in peers if one.command == own.command)
    spent = [one.blocked.get(pause.found.cause, 0.0) for one in totals if one]
    whole = totals_of([own])
    besides = whole.blocked.get(pause.found.cause, 0.0) - pause.found.in_all if whole else 0.0
    is_queued = pause.found.activity is not None and pause.found.activity.state == "queued"
    return (
        bool(spent)
        and not is_queued
        and median(spent) - besides < limits.PEERS_PAUSE * pause.found.seconds
    )


def _is_disk_at_work(run: StoredRun, pause: Pause) -> bool:
    host = [one for one in run.executions if one.app is None and one.host == pause.execution.host]

    def moved(span: Span | None) -> float:
        cut = [Window("", "", *span)] if span else []
        levels = (stats_of(host, metric, cut) for metric in ("disk.read", "disk.write"))
        return sum(level.mean for level in levels if level)

    lull = pause.lull
    return lull is not None and moved(lull.core) >= max(limits.DISK_AT_WORK, moved(lull.before))


def _traced(traffic: Traffic, pause: Pause) -> _Stall | None:
    execution = pause.execution
    source = Source(execution.host, execution.app, pause.found)
    if pause.account and execution.app:
        source = follow(traffic, pause.account, pause.found)
    if is_for_a_member(traffic, execution, pause.found) and not source.link:
        return None  # it waited at a barrier for a peer that was at work
    if len(source.trail) == 1 and not source.seen_on and not source.link:
        source = _against_itself(traffic, source, pause)
    if pause.account:
        source = of_one_thread(source, traffic.executions or [execution], pause.span)
    return _Stall(pause, source)


def _against_itself(traffic: Traffic, source: Source, pause: Pause) -> Source:
    """What the server did then and not before, which says more than what it did most."""
    server = [e for e in traffic.executions if (e.host, e.app) == (source.host, source.app)]
    own = account_of(server, span=pause.span)
    before = pause.lull and pause.lull.before and account_of(server, span=pause.lull.before)
    if not own or not before:
        return source
    found = explain(own, Usual([before.scaled(own.length / before.length)]))
    is_its_own = found.activity and not found.activity.is_idle and not found.activity.peer
    return source._replace(explanation=found) if is_its_own else source


def _finding(run: StoredRun, alike: list[_Stall], variant: str | None) -> Finding:
    """The longest leads."""
    (pause, source), *others = sorted(alike, key=lambda one: -one.pause.seconds)
    execution, found, origin = pause.execution, source.explanation, measuring_began(run)

    def when(span: Span) -> str:
        return f"from {seconds(max(0.0, span[0] - origin))} to {seconds(span[1] - origin)}"

    is_elsewhere = (source.host, source.app) != (execution.host, execution.app)
    where = f", waiting for {named(source.app, [source.host])}" if is_elsewhere else ""
    who = named(execution.app, [execution.host], execution.app_rank)
    lines = [*source.trail]
    if pause.lull:
        depth = amount(100 * pause.lull.depth, "%")
        lines.append(f"Meanwhile it ran at {depth} of the pace that it had around that time.")
    waiters = grouped((w.execution for one in alike for w in one.pause.waiters), lambda e: e.app)
    for app, own in waiters.items():
        lines.append(f"{named(app, [one.host for one in own])} waited for it.")
    if others:
        lost = seconds(sum(one.pause.seconds for one in alike))
        lines.append(f"There were {count(len(alike), 'such stall')}, of {lost} in all.")
    lines += first_lines([f"On {p.execution.host} {when(p.span)}." for p, _ in others], 4)
    share = pause.seconds / max(execution.seconds or 0.0, pause.seconds)
    hosts = {one.source.host for one in alike}
    return Finding(
        kind="stall",
        severity="critical" if share >= limits.GRAVE_STALL else "warning",
        text=f"{who} stalled {when(pause.span)}{where}{with_variant(variant)}: {source.phrase}",
        next_step=source.next_step,
        evidence=tuple(lines),
        hosts=tuple(host for host in run.hosts if host in hosts),
        app=source.app,
        function=source.any_function,
        rank=None if is_elsewhere else execution.app_rank,
        task=execution.task,
        variant=variant,
        rounds=tuple(dict.fromkeys(filter(None, (one.pause.execution.round for one in alike)))),
        cause=found.cause,
        culprit=found.culprit,
        start=max(0.0, pause.span[0] - origin),
        end=pause.span[1] - origin,
        weight=1 + share,
    )

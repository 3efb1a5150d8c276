"""A pool's slow tasks, and slow hosts. Tasks differ, but each host draws from one queue."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from statistics import median

from fleetprof.analysis import thresholds as limits
from fleetprof.analysis.account.entries import mean_account
from fleetprof.analysis.diagnose import sentences
from fleetprof.analysis.diagnose.explain import Explanation, explain
from fleetprof.analysis.diagnose.usual import Usual
from fleetprof.analysis.differences import differences
from fleetprof.analysis.findings import Finding, first_lines
from fleetprof.analysis.peers import CROWD
from fleetprof.analysis.stats import spread, z_threshold
from fleetprof.analysis.wording import factor, listed, seconds
from fleetprof.function_names import short_name
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import Selection, grouped, rounds_of
from fleetprof.text import count, fold_hosts

_MOST_ACCOUNTS = 200  # of one host's tasks


def slow_pool_hosts(run: StoredRun) -> Iterator[Finding]:
    selection = Selection(run, without=run.lost_hosts)
    for (app, variant), executions in selection.by_app_and_variant().items():
        tasks = [e for e in executions if e.task is not None and e.status == "ok" and e.seconds]
        hosts = grouped(tasks, lambda task: task.host)
        busy = {host: own for host, own in hosts.items() if len(own) >= limits.FEWEST_TASKS}
        if len(busy) > 1:
            yield from _in_pool(run, app, variant, busy)
        yield from _slow_tasks(app, variant, [one for one in tasks if one.rank is None])


def _slow_tasks(app: str, variant: str | None, tasks: list[Execution]) -> Iterator[Finding]:
    """One finding, led by the slowest. A task's time is the median of its rounds."""
    by_task = grouped(tasks, lambda one: one.task or "")
    times = {task: median(one.seconds or 0.0 for one in own) for task, own in by_task.items()}
    if len(times) < limits.FEWEST_TASKS:
        return
    usual = median(times.values())
    # Where tasks differ widely, a long one is only the tail of them.
    tail = math.exp(limits.TASK_SPREADS * spread([math.log(t) for t in times.values()]))
    times_usual = max(limits.SLOW_TASK, tail)
    least = max(usual * times_usual, usual + limits.TASK_TRIFLE)
    slow = sorted((task for task in times if times[task] >= least), key=lambda task: -times[task])
    if not slow:
        return

    def took(task: str) -> str:
        item = by_task[task][0].item
        return f"{task}{f' ({short_name(item)})' if item else ''} took {seconds(times[task])}"

    worst, *others = slow
    own, lines = times[worst], first_lines([f"Task {took(task)}." for task in others])
    hosts = tuple(dict.fromkeys(one.host for one in by_task[worst]))
    yield Finding(
        kind="slow-task",
        severity="warning",
        text=f"In {app}, task {took(worst)} against a median of {seconds(usual)} "
        f"({factor(own / usual)})" + (f", with {variant}" if variant else ""),
        evidence=(f"It ran on {fold_hosts(hosts)}, as one of {len(times):,} tasks.", *lines),
        next_step="Read its output with `logs`. To profile it, make it a pool's only item.",
        hosts=hosts,
        app=app,
        ratio=own / usual,
        variant=variant,
        rounds=rounds_of(by_task[worst]),
        value=own,
        peers_value=usual,
        unit="s",
        task=worst,
        weight=3.5,  # before the doubts about the data
    )


def _in_pool(
    run: StoredRun, app: str, variant: str | None, hosts: dict[str, list[Execution]]
) -> Iterator[Finding]:
    times = {host: [one.seconds or 0.0 for one in executions] for host, executions in hosts.items()}
    medians = {host: median(own) for host, own in times.items()}
    everything = sorted(time for own in times.values() for time in own)
    for host, own in medians.items():
        usual = median(value for other, value in medians.items() if other != host)
        if own < limits.SLOW_TASKS * usual or own - usual < limits.TASKS_TRIFLE:
            continue
        if _rank_z(times[host], everything) < z_threshold(limits.POOL_RISK, len(hosts)):
            continue
        others = [executions[0] for other, executions in hosts.items() if other != host]
        differs = differences(run, hosts[host], others)
        found = _explained(host, hosts)
        is_told = bool(found and found.activity)
        yield Finding(
            kind="slow-host",
            severity="critical",
            text=f"{host} is slow: a task of {app} takes {seconds(own)} against a median of "
            f"{seconds(usual)} ({factor(own / usual)})"
            + (f", with {variant}" if variant else "")
            + (f"; in each, {sentences.phrase(found)}" if found and is_told else "")
            + (f"; there, {listed(differs, 2)}" if differs and not is_told else ""),
            evidence=(
                f"It ran {count(len(times[host]), 'task')} of {len(everything):,}.",
                *(sentences.evidence(found, "a task elsewhere") if found else ()),
                *(f"On {host}, {difference}." for difference in differs[:8]),
            ),
            next_step=sentences.next_step(found, host)
            if found and is_told and found.cause != "contention"
            else f"Check that slots suits the cores of {host}, and what else runs there.",
            cause=found.cause if found else "unknown",
            function=found.function if found else None,
            culprit=found.culprit if found else None,
            host=host,
            app=app,
            ratio=own / usual,
            variant=variant,
            rounds=rounds_of(hosts[host]),
            peers=tuple(one.host for one in others),
            value=own,
            peers_value=usual,
            unit="s",
            weight=1 - usual / own,
        )


def _explained(host: str, hosts: dict[str, list[Execution]]) -> Explanation | None:
    """By the account of a mean task on each host."""
    names = [host, *[name for name in hosts if name != host][:CROWD]]
    own, *others = (mean_account(hosts[name][:_MOST_ACCOUNTS]) for name in names)
    known = [one for one in others if one]
    return explain(own, Usual(known)) if own and known else None


def _rank_z(own: list[float], everything: list[float]) -> float:
    """Wilcoxon's rank sum, since task times follow no known distribution."""
    count, whole = len(own), len(everything)
    ranks = sum((bisect_left(everything, t) + bisect_right(everything, t) + 1) / 2 for t in own)
    return (ranks - count * (whole + 1) / 2) / math.sqrt(count * (whole - count) * (whole + 1) / 12)

"""A host on which a pool's tasks take longer. Tasks differ, but each host draws from one queue."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from statistics import median

from fleetprof.analysis.differences import differences
from fleetprof.analysis.findings import Finding
from fleetprof.analysis.stats import z_threshold
from fleetprof.analysis.wording import factor, listed, seconds
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import Selection, grouped
from fleetprof.text import count

_FEWEST_TASKS = 8
_FACTOR = 1.4
_TRIFLE = 0.02  # seconds; the time to start a process varies by this much


def slow_pool_hosts(run: StoredRun) -> Iterator[Finding]:
    selection = Selection(run, without=run.lost_hosts)
    for (app, variant), executions in selection.by_app_and_variant().items():
        tasks = (e for e in executions if e.task is not None and e.status == "ok" and e.seconds)
        hosts = grouped(tasks, lambda task: task.host)
        busy = {host: own for host, own in hosts.items() if len(own) >= _FEWEST_TASKS}
        if len(busy) > 1:
            yield from _in_pool(run, app, variant, busy)


def _in_pool(
    run: StoredRun, app: str, variant: str | None, hosts: dict[str, list[Execution]]
) -> Iterator[Finding]:
    times = {host: [one.seconds or 0.0 for one in executions] for host, executions in hosts.items()}
    medians = {host: median(own) for host, own in times.items()}
    everything = sorted(time for own in times.values() for time in own)
    for host, own in medians.items():
        usual = median(value for other, value in medians.items() if other != host)
        if own < _FACTOR * usual or own - usual < _TRIFLE:
            continue
        if _rank_z(times[host], everything) < z_threshold(0.002, len(hosts)):
            continue
        others = [executions[0] for other, executions in hosts.items() if other != host]
        differs = differences(run, hosts[host], others)
        yield Finding(
            kind="slow-host",
            severity="critical",
            text=f"{host} is slow: a task of {app} takes {seconds(own)} against a median of "
            f"{seconds(usual)} ({factor(own / usual)})"
            + (f", with {variant}" if variant else "")
            + (f"; there, {listed(differs, 2)}" if differs else ""),
            evidence=(
                f"It ran {count(len(times[host]), 'task')} of {len(everything):,}.",
                *(f"On {host}, {difference}." for difference in differs[:8]),
            ),
            next_step=f"Check that slots suits the cores of {host}, and what else runs there.",
            host=host,
            app=app,
            ratio=own / usual,
            weight=1 - usual / own,
        )


def _rank_z(own: list[float], everything: list[float]) -> float:
    """Wilcoxon's rank sum, since task times follow no known distribution."""
    count, whole = len(own), len(everything)
    ranks = sum((bisect_left(everything, t) + bisect_right(everything, t) + 1) / 2 for t in own)
    return (ranks - count * (whole + 1) / 2) / math.sqrt(count * (whole - count) * (whole + 1) / 12)

"""Apps that failed or timed out. They lead, since every other figure may follow from them."""

import math
from collections.abc import Iterator
from statistics import median

from fleetprof.analysis.findings import Finding, first_lines
from fleetprof.analysis.wording import listed, seconds
from fleetprof.model.run import Execution, StoredRun
from fleetprof.model.selection import grouped, rounds_of, unmended
from fleetprof.text import by_outcome, count, fold_hosts

_ENDINGS = {"failed": "failed", "timeout": "timed out"}


def failed_apps(run: StoredRun) -> Iterator[Finding]:
    """The earliest comes first: a server's crash explains its clients' errors."""
    unwell = [one for one in unmended(run.executions) if one.app]
    failed = sorted((e for e in unwell if e.status in _ENDINGS), key=lambda e: e.end or math.inf)
    stopped = [one for one in unwell if one.cause in ("unit-failed", "rank-failed")]
    variants = run.variants
    groups = grouped(failed, lambda one: (one.app, one.status, variants.get(one.round)))
    for place, ((app, status, variant), executions) in enumerate(groups.items()):
        on = {one.host for one in executions}
        hosts, rounds = tuple(host for host in run.hosts if host in on), rounds_of(executions)
        tasks = {(one.round, one.task) for one in executions if one.task is not None}
        who = f"{count(len(tasks), 'task')} of {app}" if tasks else app
        when = f", in round{'s' * (len(rounds) > 1)} {listed(rounds)}" if rounds else ""
        reasons = ((e.host, e.reason or f"exit {e.exit}") for e in executions if e.reason or e.exit)
        lines = [*first_lines(by_outcome(reasons)), *_beside(run, executions[0])]
        if stopped and not place:
            apps = grouped(stopped, lambda one: one.app).items()
            ended = [f"{app} on {fold_hosts({one.host for one in own})}" for app, own in apps]
            lines.append(f"Stopped because of it: {listed(ended)}.")
        yield Finding(
            kind=f"app-{status}",
            severity="critical",
            text=f"{who} {_ENDINGS[status]} on {fold_hosts(hosts)}{when}",
            evidence=tuple(lines),
            next_step="Read its output with `logs`.",
            hosts=hosts,
            app=app,
            variant=variant,
            rounds=rounds,
            task=executions[0].task if len(tasks) == 1 else None,
            weight=math.inf,
        )


def _beside(run: StoredRun, late: Execution) -> Iterator[str]:
    """How long the others needed, which tells a slow host from a tight limit."""
    if late.status == "timeout":
        alike = (e for e in run.executions if (e.app, e.round) == (late.app, late.round))
        if times := [one.seconds for one in alike if one.status == "ok" and one.seconds]:
            yield f"Those that finished took a median of {seconds(median(times))}."

"""What profiling cost: the CPU time of the agent and of each collector."""

from typing import Any

from fleetprof.analysis.findings import rounded
from fleetprof.analysis.stats import mean_of_known, sum_of_known
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import captures_of, elapsed, grouped


def cost(run: StoredRun) -> dict[str, Any]:
    """CPU seconds over all hosts, and again under `hosts`, ready for JSON.

    `percent_of_core` is of the time that was measured, on the mean host.
    """
    by_host, hosts = grouped(run.executions, lambda one: one.host), {}
    bare = sum(window.end - window.start for window in run.windows if not window.profiled)
    for name, host in run.hosts.items():
        captures = (c for _, c in captures_of(by_host[name]) if c.reading.status != "skipped")
        collectors = {
            collector: sum_of_known(capture.cpu_seconds for capture in own)
            for collector, own in grouped(captures, lambda capture: capture.collector).items()
        }
        whole = sum_of_known([host.agent_cpu_seconds, *collectors.values()])
        seconds = elapsed([one for one in by_host[name] if one.seconds is not None]) or 0
        share = None
        if whole is not None and seconds > bare:
            # An app's collectors cost nothing in the rounds that `--overhead` ran without them.
            of_apps = (one for one in by_host[name] if one.app)
            paused = sum(capture.cpu_seconds or 0 for _, capture in captures_of(of_apps))
            share = 100 * ((whole - paused) / seconds + paused / (seconds - bare))
        hosts[name] = _entry(host.agent_cpu_seconds, collectors, share)
    entries = list(hosts.values())
    names = dict.fromkeys(name for entry in entries for name in entry["collectors"])
    overall = _entry(
        sum_of_known(entry["agent_cpu_seconds"] for entry in entries),
        {name: sum_of_known(entry["collectors"].get(name) for entry in entries) for name in names},
        mean_of_known(entry["percent_of_core"] for entry in entries),
    )
    known = {host.agent_cpu_seconds is not None for host in run.hosts.values()}
    return overall | {"quality": "partial" if len(known) > 1 else "exact", "hosts": hosts}


def _entry(
    agent: float | None, collectors: dict[str, float | None], share: float | None
) -> dict[str, Any]:
    return {
        "cpu_seconds": rounded(sum_of_known([agent, *collectors.values()])),
        "percent_of_core": rounded(share, 3),
        "agent_cpu_seconds": rounded(agent),
        "collectors": {name: rounded(seconds) for name, seconds in collectors.items()},
    }

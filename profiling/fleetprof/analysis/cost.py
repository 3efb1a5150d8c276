"""What profiling cost: the CPU time of the agent and of each collector."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from fleetprof.analysis.findings import rounded
from fleetprof.model.run import StoredRun


def cost(run: StoredRun) -> dict[str, Any]:
    """CPU seconds over all hosts, and again under `hosts`, ready for JSON.

    `percent_of_core` is of the time that was measured, on the mean host.
    """
    spent: defaultdict[str, dict[str, list[float | None]]] = defaultdict(dict)
    starts: defaultdict[str, list[float]] = defaultdict(list)
    ends: defaultdict[str, list[float]] = defaultdict(list)
    for execution in run.executions:
        if execution.start is not None and execution.end is not None:
            starts[execution.host].append(execution.start)
            ends[execution.host].append(execution.end)
        for capture in execution.captures:
            if capture.reading.status != "skipped":
                spent[execution.host].setdefault(capture.collector, []).append(capture.cpu_seconds)
    hosts = {}
    for name, host in run.hosts.items():
        collectors = {collector: _sum(values) for collector, values in spent[name].items()}
        whole = _sum([host.agent_cpu_seconds, *collectors.values()])
        seconds = max(ends[name]) - min(starts[name]) if starts[name] else 0
        share = 100 * whole / seconds if whole is not None and seconds > 0 else None
        hosts[name] = _entry(host.agent_cpu_seconds, collectors, share)
    entries = list(hosts.values())
    names = dict.fromkeys(name for entry in entries for name in entry["collectors"])
    shares = [share for entry in entries if (share := entry["percent_of_core"]) is not None]
    overall = _entry(
        _sum(entry["agent_cpu_seconds"] for entry in entries),
        {name: _sum(entry["collectors"].get(name) for entry in entries) for name in names},
        sum(shares) / len(shares) if shares else None,
    )
    return overall | {"hosts": hosts}


def _entry(
    agent: float | None, collectors: dict[str, float | None], share: float | None
) -> dict[str, Any]:
    return {
        "cpu_seconds": rounded(_sum([agent, *collectors.values()])),
        "percent_of_core": rounded(share, 3),
        "agent_cpu_seconds": rounded(agent),
        "collectors": {name: rounded(seconds) for name, seconds in collectors.items()},
    }


def _sum(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None

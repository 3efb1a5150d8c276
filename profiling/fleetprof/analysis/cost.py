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
    for unit in run.executions:
        if unit.start is not None and unit.end is not None:
            starts[unit.host].append(unit.start)
            ends[unit.host].append(unit.end)
        for capture in unit.captures:
            if capture.reading.status != "skipped":
                spent[unit.host].setdefault(capture.collector, []).append(capture.cpu_seconds)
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

"""The hosts: what they are, where they differ, and how far their data can be trusted."""

from collections import defaultdict
from typing import NamedTuple

from fleetprof.model.run import StoredRun
from fleetprof.report.page.numbers import amount


class Fact(NamedTuple):
    name: str
    values: list[tuple[str | None, list[str]]]  # each with its hosts, the commonest first


class Doubt(NamedTuple):
    hosts: list[str]
    app: str | None
    collector: str
    status: str
    notes: tuple[str, ...]


def facts(run: StoredRun) -> list[Fact]:
    """Those that differ come first. A host that never answered differs in nothing."""
    known = [host for host in run.hosts.values() if host.facts]
    found = []
    for name in dict.fromkeys(name for host in known for name in host.facts):
        if name == "hostname" and len(known) > 1:
            continue
        hosts: defaultdict[str | None, list[str]] = defaultdict(list)
        for host in known:
            hosts[_fact_text(name, host.facts.get(name))].append(host.name)
        found.append(Fact(name, sorted(hosts.items(), key=lambda pair: -len(pair[1]))))
    return sorted(found, key=lambda fact: len(fact.values) == 1)


def _fact_text(name: str, value: object) -> str | None:
    if name.endswith("_bytes") and isinstance(value, int):
        return amount(value, "B")
    return None if value is None else str(value)


def doubts(run: StoredRun) -> list[Doubt]:
    """Every collector that did not end well or left a note, with like outcomes together."""
    hosts: dict[tuple[str | None, str, str, tuple[str, ...]], dict[str, None]] = defaultdict(dict)
    places = [(one.host, one.app, one.captures) for one in run.executions]
    for host, app, captures in [*places, ("cluster", None, run.cluster)]:
        for capture in captures:
            reading = capture.reading
            if reading.status != "ok" or reading.notes:
                hosts[app, capture.collector, reading.status, tuple(reading.notes)][host] = None
    return [Doubt(list(names), *outcome) for outcome, names in hosts.items()]

"""The hosts: what they are, where they differ, and how far their data can be trusted."""

from collections import defaultdict

from fleetprof.model.run import StoredRun
from fleetprof.model.selection import grouped
from fleetprof.report.page.numbers import amount

Outcome = tuple[str | None, str, str, tuple[str, ...]]  # app, collector, status and notes


def facts(run: StoredRun) -> dict[str, list[tuple[str | None, list[str]]]]:
    """Each fact's values with their hosts, the commonest first.

    Facts that differ come first. A host that never answered differs in nothing.
    """
    known = {name: host.facts for name, host in run.hosts.items() if host.facts}
    found = {}
    for name in dict.fromkeys(name for own in known.values() for name in own):
        if name != "hostname" or len(known) == 1:
            texts = {host: _fact_text(name, own.get(name)) for host, own in known.items()}
            found[name] = sorted(grouped(texts, texts.get).items(), key=lambda pair: -len(pair[1]))
    return dict(sorted(found.items(), key=lambda fact: len(fact[1]) == 1))


def _fact_text(name: str, value: object) -> str | None:
    if name.endswith("_bytes") and isinstance(value, int):
        return amount(value, "B")
    return None if value is None else str(value)


def doubts(run: StoredRun) -> dict[Outcome, dict[str, None]]:
    """Every collector that did not end well or left a note, and the hosts with each outcome."""
    hosts: dict[Outcome, dict[str, None]] = defaultdict(dict)
    places = [(one.host, one.app, one.captures) for one in run.executions]
    for host, app, captures in [*places, ("cluster", None, run.cluster)]:
        for capture in captures:
            reading = capture.reading
            if reading.status not in ("ok", "running") or reading.notes:
                hosts[app, capture.collector, reading.status, tuple(reading.notes)][host] = None
    return hosts

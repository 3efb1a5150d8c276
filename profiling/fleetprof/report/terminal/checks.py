"""The table of checks: a row for each set of hosts with the same outcome."""

from collections.abc import Sequence

from fleetprof.model.selection import grouped
from fleetprof.report.terminal import STYLES, Column, Screen, plain
from fleetprof.run.conductor import Results
from fleetprof.text import by_outcome, fold_hosts

_WORST_FIRST = ("failed", "skipped", "note", "ok")
_WORDS = {"failed": "FAILED", "skipped": "no", "note": "note", "ok": "ok"}


def show_checks(results: Results, other_failures: list[str]) -> None:
    topics = list(dict.fromkeys(topic for found in results.values() for topic, _, _ in found))
    groups = grouped(results, lambda host: tuple(_cell(results[host], topic) for topic in topics))
    screen = Screen()
    rows = [
        [fold_hosts(hosts), *(plain(*cell) for cell in cells)] for cells, hosts in groups.items()
    ]
    screen.table([Column("hosts", "hosts"), *(Column(topic, "whole") for topic in topics)], rows)
    for level in _WORST_FIRST[:-1]:
        if lines := texts_at(results, level) + (other_failures if level == "failed" else []):
            screen.line()
            screen.say("\n".join(lines), STYLES.get(level, "red"))


def texts_at(results: Results, level: str) -> list[str]:
    rows = ((host, *row) for host, found in results.items() for row in found)
    return by_outcome((host, text) for host, _, its, text in rows if its == level)


def _cell(found: Sequence[tuple[str, str, str]], topic: str) -> tuple[str, str]:
    outcomes = [(level, text) for its, level, text in found if its == topic]
    if not outcomes:
        return "-", "dim"
    level = min((level for level, _ in outcomes), key=_WORST_FIRST.index)
    is_detailed = level == "ok" and topic in ("python", "engine")
    text = ", ".join(dict.fromkeys(text for _, text in outcomes))
    return text if is_detailed else _WORDS[level], STYLES.get(level, "red")

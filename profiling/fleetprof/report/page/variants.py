"""Each app's runtime and metrics over its hosts, with a row for each variant of a sweep."""

from typing import NamedTuple

from fleetprof.model.figures import AppFigures, app_figures
from fleetprof.model.run import AppRecord
from fleetprof.model.selection import Selection


class Row(NamedTuple):
    variant: str | None
    rounds: int  # that ended well
    failed: int
    figures: AppFigures


class Table(NamedTuple):
    app: AppRecord
    rows: list[Row]

    def how(self, metric: str) -> str:
        """How the metric's hosts became one figure."""
        way = next(filter(None, (row.figures.over_hosts[metric] for row in self.rows)), None)
        return "" if way is None else "worst host" if way == "worst" else f"{way} of hosts"


def tables(selection: Selection) -> list[Table]:
    """A run that is no sweep has one only for an app with metrics."""
    found = {name: Table(app, []) for name, app in selection.run.apps.items()}
    parts, nothing = selection.by_variant(), Selection(selection.run, rounds=())
    for variant in selection.run.planned_variants or parts:
        part = parts.get(variant, nothing)
        failed = len(selection.failed_rounds[variant]) if variant else 0
        rounds = part.rounds
        if rounds is None:
            rounds = [window.id for window in part.counted_rounds] or [None]
        well = sum(id not in selection.spoiled for id in rounds)
        for app, figures in app_figures(part).items() if rounds or failed else ():
            if variant or any(value is not None for value in figures.metrics.values()):
                found[app].rows.append(Row(variant, well, failed, figures))
    return [table for table in found.values() if table.rows]

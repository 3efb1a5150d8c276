"""Links from findings and comparisons to the views that show their figures."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.findings import Finding
from fleetprof.analysis.pools import Pool
from fleetprof.report.page.charts import Panel
from fleetprof.report.page.logs import Logs
from fleetprof.text import printable

FAILURES = ("app-failed", "app-timeout")
_BASIS = ("rounds", "peers", "value", "peers_value", "unit")
View = dict[str, object]  # what to choose in the page; see js/state.js


class Link(NamedTuple):
    text: str
    section: str
    view: View | None = None
    metric: str | None = None  # what to chart


class Views:
    """What the page has that a finding can point at."""

    def __init__(
        self,
        profile: dict[str, Any] | None,
        timeline: list[Panel],
        logs: Logs,
        pools: Sequence[Pool],
        has_matrix: bool,
    ) -> None:
        self.sources = profile["sources"] if profile else []
        self.metrics = {panel["metric"] for panel in timeline}
        self.pools = {pool.app for pool in pools}
        self.logs, self.has_matrix = logs, has_matrix
        self.followed: list[dict[str, object]] = []  # for js/figures.js, which redoes their medians

    def links(self, finding: Finding) -> list[Link]:
        links = list(self._profile_links(finding))
        is_charted = finding.metric is not None and printable(finding.metric) in self.metrics
        # No profile holds a wall time or a metric.
        if finding.kind == "slow-host" and not finding.function:
            links.append(Link("Counters", "counters", self._followed(finding, _scope(finding))))
        elif finding.metric and not is_charted:
            links.append(Link("Counters", "counters", _scope(finding)))
        if is_charted:
            links.append(Link(f"{finding.metric} over time", "timeline", metric=finding.metric))
        if finding.task is not None or (finding.kind == "slow-host" and finding.app in self.pools):
            links.append(Link("Tasks", "tasks"))
        if finding.kind in FAILURES or finding.task is not None:
            links.append(Link("Commands and logs", self._log_of(finding)))
        if finding.kind == "slow-host" or not links:
            links.append(Link("Hosts", "hosts"))
        return links

    def _profile_links(self, finding: Finding) -> Iterator[Link]:
        about_speed = finding.kind == "slow-host"
        if not (finding.function or about_speed) or (kind := self._kind(finding)) is None:
            return
        table = _scope(finding) | {"kind": kind}
        if finding.app is not None:
            table["app"] = f"app:{finding.app}"
        view = table.copy()
        if finding.rank is not None:
            view["place"] = f"rank:{finding.rank}:{finding.app}"
        elif finding.host is not None:
            view["place"] = f"host:{finding.host}"
        if finding.function:
            view["search"] = f'"{printable(finding.function)}"'
        if peers := bool(finding.peers or about_speed) and finding.host is not None:
            view["against"] = "peers"
        view = self._followed(finding, view)
        yield Link("Flame graph against its peers" if peers else "Flame graph", "profile", view)
        if about_speed and self.has_matrix:
            yield Link("Functions by host", "functions", table | {"finding": view["finding"]})

    def _followed(self, finding: Finding, view: View) -> View:
        """The view, with the finding's own figures for its caption."""
        view = view | {"finding": str(len(self.followed))}
        basis = {key: finding.as_json()[key] for key in _BASIS}
        function = finding.function and printable(finding.function)
        claim = printable(finding.text.partition("; ")[0])
        self.followed.append(basis | {"view": view, "function": function, "claim": claim})
        return view

    def _kind(self, finding: Finding) -> int | None:
        """The first kind of profile that was taken of what the finding is about."""
        kinds: list[int] = [
            source["kind"]
            for source in self.sources
            if finding.host in (None, source["host"]) and finding.app in (None, source["app"])
        ]
        return min(kinds, default=None)

    def _log_of(self, finding: Finding) -> str:
        for log in self.logs.entries:
            one = log.execution
            is_there = one.app == finding.app and one.host in finding.hosts
            is_then = not finding.rounds or one.round in finding.rounds
            if is_there and is_then and finding.task in (None, one.task):
                return log.anchor
        return "logs"


def _scope(finding: Finding) -> View:
    return {"window": finding.window or "", "variant": finding.variant or ""}


def differences(
    profile: dict[str, Any] | None, pairs: Sequence[tuple[str, str]], comparison: Comparison
) -> list[Link]:
    """For each pair of a base's name and a candidate's, if both have whole profiles."""
    sources = profile["sources"] if profile else []
    whole = (one for one in sources if one["compared"] and not (one["mark"] or one["tasks"]))
    drawn = {
        one["variant"] for one in whole if comparison.functions_of or one["restarted_in"] is None
    }
    window = {"window": comparison.functions_of.window} if comparison.functions_of else {}
    return [
        Link(
            "Differential flame graph" + ("" if run == comparison.run.label else f" of {run}"),
            "profile",
            {"variant": run, "against": f"variant:{base}", **window},
        )
        for base, run in pairs
        if {base, run} <= drawn
    ]

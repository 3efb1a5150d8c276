"""The top of the page: the run in a few figures, and links from findings to their evidence."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.findings import Finding
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import captures_of, elapsed, measured_rounds, profiles_in
from fleetprof.report.page.charts import Panel
from fleetprof.report.page.numbers import amount
from fleetprof.text import printable

MOVED = ("slower", "faster")
ENDINGS = {
    "failed": "The run failed.",
    "partial": "The run's data is partial.",
    "interrupted": "The run was interrupted.",
    "running": "The run is still going.",
}


class Link(NamedTuple):
    text: str
    section: str
    view: dict[str, object] | None = None  # what to choose in the profile; see js/state.js
    metric: str | None = None  # what to chart


class Views:
    """What the page has that a finding can point at."""

    def __init__(self, profile: dict[str, Any] | None, timeline: list[Panel]) -> None:
        self.sources = profile["sources"] if profile else []
        self.metrics = {panel["metric"] for panel in timeline}
        self.several_places = len({(one["host"], one["rank"]) for one in self.sources}) > 1

    def links(self, finding: Finding) -> list[Link]:
        links = []
        about_speed = finding.kind == "slow-host"
        if (finding.function or about_speed) and (kind := self._kind(finding)) is not None:
            peers = about_speed and finding.host is not None
            text = "Flame graph against its peers" if peers else "Flame graph"
            links.append(Link(text, "profile", _view(finding, kind, peers)))
            if about_speed and self.several_places:
                table: dict[str, object] = {"kind": kind, "window": finding.window or ""}
                links.append(Link("Functions by host", "functions", table))
        if finding.metric and printable(finding.metric) in self.metrics:
            links.append(Link(f"{finding.metric} over time", "timeline", metric=finding.metric))
        elif finding.metric:
            links.append(Link("Counters", "counters"))
        if finding.kind in ("app-failed", "app-timeout"):
            links.append(Link("Commands and logs", "logs"))
        if about_speed or not links:
            links.append(Link("Hosts", "hosts"))
        return links

    def difference(self, comparison: Comparison) -> Link | None:
        base, run = comparison.base.label, comparison.run.label
        if not {base, run} <= {source["variant"] for source in self.sources}:
            return None
        view: dict[str, object] = {"variant": run, "against": f"variant:{base}"}
        return Link("Differential flame graph", "profile", view)

    def _kind(self, finding: Finding) -> int | None:
        """The first kind of profile that was taken of what the finding is about."""
        kinds: list[int] = [
            source["kind"]
            for source in self.sources
            if finding.host in (None, source["host"]) and finding.app in (None, source["app"])
        ]
        return min(kinds, default=None)


def _view(finding: Finding, kind: int, peers: bool) -> dict[str, object]:
    view: dict[str, object] = {"kind": kind, "window": finding.window or ""}
    if peers:
        view["against"] = "peers"
    if finding.app is not None:
        view["app"] = f"app:{finding.app}"
    if finding.rank is not None:
        view["place"] = f"rank:{finding.rank}:{finding.app}"
    elif finding.host is not None:
        view["place"] = f"host:{finding.host}"
    if finding.function is not None:
        view["search"] = printable(finding.function)
    return view


def headline(run: StoredRun, findings: Sequence[Finding], comparisons: Sequence[Comparison]) -> str:
    """What matters most of the findings, how the run ended, and what it set out to compare."""
    if findings and findings[0].severity == "critical":
        return findings[0].text
    if run.status != "ok":
        return ENDINGS[run.status]
    if comparisons:
        return next((c for c in comparisons if c.verdict in MOVED), comparisons[0]).text
    if findings and findings[0].severity == "warning":
        return findings[0].text
    if not any(capture.reading.has_data for _, capture in captures_of(run.executions)):
        return "The run ended well. No collector recorded anything."
    return "Nothing stands out."


def tiles(run: StoredRun) -> list[tuple[str, str]]:
    """Labels and figures. What was not measured gets no tile."""
    good = sum(host.status == "ok" for host in run.hosts.values())
    shown = [("Hosts", f"{good}" if good == len(run.hosts) else f"{good} of {len(run.hosts)} ok")]
    executions = [one for one in run.executions if one.app is not None] or run.executions
    if (seconds := elapsed(executions)) is not None:
        shown.append(("Duration", amount(seconds, "s")))
    if rounds := len(measured_rounds(run)):
        shown.append(("Rounds", str(rounds)))
    if samples := sum(one.profile.sample_count or 0 for one in profiles_in(run.executions)):
        shown.append(("Stack samples", f"{samples:,}"))
    if run.start_skew_ms is not None:
        shown.append(("Start skew", amount(run.start_skew_ms, "ms")))
    return shown

"""Links from findings and comparisons to the views that show their figures."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fleetprof.analysis.account.frames import own_frames
from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.findings import Finding
from fleetprof.analysis.pools import Pool
from fleetprof.model.arrays import np
from fleetprof.model.selection import grouped
from fleetprof.report.page.charts import Panel
from fleetprof.report.page.logs import Logs
from fleetprof.report.page.slices import Sliced, Slices
from fleetprof.text import printable

FAILURES = ("app-failed", "app-timeout")
_RUNNING = ("cpu", "gc")
_QUEUED = ("quota", "affinity", "contention")
_ABOUT_TIME = ("slow-host", "stall", "hang", "bottleneck", "imbalance")
_LEAST_WAIT = 0.05  # seconds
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
        slices: Slices,
        timeline: list[Panel],
        logs: Logs,
        pools: Sequence[Pool],
        has_matrix: bool,
    ) -> None:
        self.sources = profile["sources"] if profile else []
        self.kinds = profile["kinds"] if profile else []
        self.recordings = grouped(slices, lambda one: one.execution.host)
        self.metrics = {panel["metric"] for panel in timeline}
        self.pools = {pool.app for pool in pools}
        self.logs, self.has_matrix = logs, has_matrix
        self.followed: list[dict[str, object]] = []  # for js/figures.js, which redoes their medians

    def links(self, finding: Finding) -> list[Link]:
        links = [*_span_links(finding), *self._profile_links(finding), *self._time_links(finding)]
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
        if finding.kind in (*FAILURES, "hang") or finding.task is not None:
            links.append(Link("Commands and logs", self._log_of(finding)))
        if finding.kind == "slow-host" or not links:
            links.append(Link("Hosts", "hosts"))
        return links

    def _profile_links(self, finding: Finding) -> Iterator[Link]:
        about_speed = finding.kind == "slow-host"
        if not (finding.function or about_speed or finding.cause):
            return
        active, idle = self._waited(finding)
        shows, title = None, "Flame graph"
        if finding.cause == "unknown" and self._was_recorded(finding):
            shows, title = "wall", "Flame graph of wall time"
        elif active or idle:
            shows, title = "waits", "Flame graph of waits"
        elif finding.cause not in (None, *_RUNNING) and not (finding.function or about_speed):
            return  # the CPU's stacks say nothing about a wait
        kind = _kind_showing(self.kinds, shows) if shows else self._sampled_kind(finding)
        if kind is None:
            return
        table = _scope(finding) | _app(finding) | {"kind": kind} | _idle(active, idle)
        view = table | _place(finding) | _span(finding)
        if finding.function and not (shows and finding.cause in _QUEUED):
            view["search"] = f'"{printable(finding.function)}"'
        elif shows == "waits":
            view["search"] = f"[{'queued: ' * (finding.cause in _QUEUED)}{finding.cause}"
        if peers := bool(finding.peers or about_speed) and "place" in view:
            view["against"] = "peers"
        view = self._followed(finding, view)
        whose = f" of {finding.hosts[0]}" if peers and finding.host is None else ""
        yield Link(title + whose + " against its peers" * peers, "profile", view)
        if about_speed and self.has_matrix and not shows:
            yield Link("Functions by host", "functions", table | {"finding": view["finding"]})

    def _time_links(self, finding: Finding) -> Iterator[Link]:
        """Every app is shown, since the time is often lost where another waits for this one."""
        if (finding.kind in _ABOUT_TIME or finding.cause) and self._was_recorded(finding):
            view = _scope(finding) | _place(finding) | _idle(*self._waited(finding))
            yield Link("Time by cause", "time", view | _span(finding))
            if finding.kind in ("imbalance", "hang") and not _span(finding):
                yield Link("Timeline", "timeline", view)

    def _recorded(self, finding: Finding) -> Iterator[Sliced]:
        hosts = finding.hosts or self.recordings
        own = (one for host in hosts for one in self.recordings.get(host, ()))
        return (one for one in own if finding.app in (None, one.execution.app))

    def _was_recorded(self, finding: Finding) -> bool:
        return next(self._recorded(finding), None) is not None

    def _waited(self, finding: Finding) -> tuple[float, float]:
        """The seconds that its hosts waited with its cause, in its function: not idle, and idle."""
        found = np.zeros(2)
        for one in self._recorded(finding) if finding.cause not in (None, *_RUNNING) else ():
            wall = one.wall
            is_its = np.array([each.cause == finding.cause for each in wall.activities], bool)
            rows = np.flatnonzero(is_its[wall.activity])
            if finding.function and finding.cause not in _QUEUED:
                frames = own_frames(wall.table)[wall.stack[rows]]
                names = {f: wall.table.frames[f].function for f in np.unique(frames[frames >= 0])}
                is_there = np.isin(frames, [f for f in names if names[f] == finding.function])
                rows = rows[is_there] if is_there.any() else rows
            found += np.bincount(one.is_idle[rows], wall.seconds[rows], 2)
        # Without a function to tell by, a pool's sleepers would outweigh any wait that matters.
        active, idle = found.tolist()
        return active, idle if finding.function or active < _LEAST_WAIT else 0.0

    def _followed(self, finding: Finding, view: View) -> View:
        """The view, with the finding's own figures for its caption."""
        view = view | {"finding": str(len(self.followed))}
        basis = {key: finding.as_json()[key] for key in _BASIS}
        function = finding.function and printable(finding.function)
        claim = printable(finding.text.partition("; ")[0])
        self.followed.append(basis | {"view": view, "function": function, "claim": claim})
        return view

    def _sampled_kind(self, finding: Finding) -> int | None:
        """The first kind of profile that a collector took of what the finding is about."""
        kinds: list[int] = [
            source["kind"]
            for source in self.sources
            if finding.host in (None, source["host"]) and finding.app in (None, source["app"])
            if not self.kinds[source["kind"]]["shows"]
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


def of_process(host: str | None, process: str, pid: int | None = None) -> View:
    """A whole host's profile, narrowed to the processes of one name. With no host, on all."""
    place = "" if host is None else f"host:{host}"
    return {"app": "host", "place": place, "process": process, "pid": str(pid or "")}


def _scope(finding: Finding) -> View:
    return {"window": finding.window or "", "variant": finding.variant or ""}


def _app(finding: Finding) -> View:
    if finding.process is not None:
        return {"app": "host", "process": finding.process}
    return {} if finding.app is None else {"app": f"app:{finding.app}"}


def _place(finding: Finding) -> View:
    """Of several slow hosts the first, since a sum over all hosts would hide them."""
    if finding.rank is not None:
        return {"place": f"rank:{finding.rank}:{finding.app}"}
    is_one = finding.host is not None or (finding.hosts and finding.kind == "slow-host")
    return {"place": f"host:{finding.hosts[0]}"} if is_one else {}


def _span(finding: Finding, margin: float = 0.0) -> View:
    """`margin` is so many times its length, on either side."""
    if finding.start is None or finding.end is None:
        return {}
    around = margin * (finding.end - finding.start)
    return {"range": [round(finding.start - around, 3), round(finding.end + around, 3)]}


def _span_links(finding: Finding) -> Iterator[Link]:
    # A stall can only be seen against the time around it.
    if span := _span(finding, margin=0.5):
        yield Link("Timeline", "timeline", _scope(finding) | _place(finding) | span)


def _idle(active: float, idle: float) -> View:
    return {"idle": True} if idle > active else {}


def _kind_showing(kinds: Sequence[dict[str, Any]], shows: str) -> int | None:
    return next((number for number, kind in enumerate(kinds) if kind["shows"] == shows), None)


def explaining(profile: dict[str, Any] | None, comparison: Comparison) -> View:
    """The graph that explains it: that of waits if they do, or else the first."""
    scope, why = comparison.functions_of, comparison.why
    window: View = {"window": scope.window} if scope else {}
    kind = _kind_showing(profile["kinds"], "waits") if profile else None
    if kind is None or why is None or why.cause in (*_RUNNING, "unknown"):
        return window
    is_active = any(one.cause == why.cause for one in comparison.waits)
    view = window | {"kind": kind} | ({} if is_active else {"idle": True})
    return view | ({"window": why.window} if why.window else {})


def differences(
    profile: dict[str, Any] | None, pairs: Sequence[tuple[str, str]], comparison: Comparison
) -> list[Link]:
    """For each pair of a base's name and a candidate's, if both have whole profiles."""
    if profile is None:
        return []
    whole = (s for s in profile["sources"] if s["compared"] and not (s["mark"] or s["tasks"]))
    drawn = {
        (bool(profile["kinds"][one["kind"]]["shows"]), one["variant"])
        for one in whole
        if comparison.functions_of or one["restarted_in"] is None
    }
    window: View = {"window": comparison.functions_of.window} if comparison.functions_of else {}
    graphs = [(False, "", window | {"kind": 0, "idle": False})]
    if "kind" in (waits := explaining(profile, comparison)):
        graphs.insert(0, (True, " of waits", waits))
    else:
        graphs.append(
            (True, " of waits", window | {"kind": _kind_showing(profile["kinds"], "waits")})
        )
    return [
        Link(
            f"Differential flame graph{what}"
            + ("" if run == comparison.run.label else f" {'in' if what else 'of'} {run}"),
            "profile",
            {"variant": run, "against": f"variant:{base}", **view},
        )
        for base, run in pairs
        for of_waits, what, view in graphs
        if {(of_waits, base), (of_waits, run)} <= drawn
    ]

"""report.html: one file that works offline.

Python writes the tables and packs the measurements; the scripts in templates/report/ draw them.
"""

from collections.abc import Sequence
from pathlib import Path

from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.cost import cost
from fleetprof.analysis.findings import Finding
from fleetprof.analysis.pools import pools_of
from fleetprof.model.run import StoredRun
from fleetprof.report.page import charts, counters, hosts, logs, power, stacks, tasks, verdict
from fleetprof.report.page.clock import time_axis
from fleetprof.report.page.document import write_page


def write_report(
    run: StoredRun, findings: Sequence[Finding], path: Path, comparisons: Sequence[Comparison] = ()
) -> None:
    """The page of one run. `comparisons` are between its own rounds: a sweep's, or --overhead."""
    origin, axis = time_axis(run)
    pools, capping = pools_of(run), power.capping(run, origin)
    profile = stacks.pack_profile(stacks.sources_of(run, run.executions), origin, run.windows)
    panels = {
        "timeline": charts.timeline(run, origin),
        "power": capping.panels if capping else [],
        "cluster": charts.cluster(run, origin),
        **{f"pool-{n}": tasks.panels(pool, origin) for n, pool in enumerate(pools)},
    }
    views = verdict.Views(profile, panels["timeline"])
    data = {"hosts": list(run.hosts), **axis, "charts": panels, "profile": profile}
    write_page(
        path,
        "run.html",
        data,
        run=run,
        headline=verdict.headline(run, findings, comparisons),
        troubles=run.warnings,
        several_places=views.several_places,
        findings=[(finding, views.links(finding)) for finding in findings],
        tiles=verdict.tiles(run),
        comparisons=[(each, views.difference(each)) for each in comparisons],
        pools=pools,
        pool_tiles=tasks.tiles,
        ranks=tasks.ranks(run),
        power=capping,
        counters=counters.scopes(run),
        hosts=sorted(run.hosts.values(), key=lambda host: host.status == "ok"),
        facts=hosts.facts(run),
        doubts=hosts.doubts(run),
        costs=cost(run),
        logs=logs.executions(run),
    )


def write_comparison(comparison: Comparison, path: Path) -> None:
    """The page of one run against another."""
    base_name, run_name = comparison.base.label, comparison.run.label
    if base_name == run_name:
        base_name += " (base)"
    sources = stacks.sources_of_side(comparison.base, base_name)
    sources += stacks.sources_of_side(comparison.run, run_name)
    data: dict[str, object] = {
        "windows": [],
        "charts": {},
        "profile": stacks.pack_profile(sources, 0.0),
        "two_runs": True,
        "opening_view": {"variant": run_name, "against": f"variant:{base_name}"},
    }
    write_page(path, "comparison.html", data, comparison=comparison)

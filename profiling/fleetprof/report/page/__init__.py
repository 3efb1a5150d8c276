"""report.html: one file that works offline.

Python writes the tables and packs the measurements; the scripts in templates/report/ draw them.
"""

from collections.abc import Sequence
from pathlib import Path

from fleetprof.analysis.compare import Comparison
from fleetprof.analysis.compare.explained import FEWEST_SAMPLES
from fleetprof.analysis.compare.gate import Gate
from fleetprof.analysis.cost import cost
from fleetprof.analysis.findings import Finding
from fleetprof.analysis.offered import offered_load
from fleetprof.analysis.pools import pools_of
from fleetprof.analysis.windows import repeated_windows
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import Selection, measured_rounds
from fleetprof.report.look import Summary
from fleetprof.report.page import (
    account,
    charts,
    counters,
    curves,
    hosts,
    iterations,
    links,
    power,
    processes,
    sources,
    stacks,
    tasks,
    variants,
    verdict,
)
from fleetprof.report.page.clock import time_axis
from fleetprof.report.page.document import write_page
from fleetprof.report.page.logs import Logs
from fleetprof.report.page.marks import window_label
from fleetprof.report.page.owners import Owners
from fleetprof.report.page.slices import Slices
from fleetprof.text import short_commit


def write_report(
    run: StoredRun,
    findings: Sequence[Finding],
    path: Path,
    comparisons: Sequence[Comparison] = (),
    gate: Gate | None = None,
    pictures: Sequence[Summary] = (),
) -> None:
    """The page of one run. `comparisons` are between its own rounds: a sweep's, or --overhead.

    `pictures` are those of its whole hosts, as in `summary.json`.
    """
    origin, axis = time_axis(run)
    selection, pools, capping = Selection(run), pools_of(run), power.capping(run, origin)
    sides = [side for one in comparisons for side in (one.base, one.run)]
    slices = Slices(run, origin)
    owners = Owners(found := sources.sources_of(run, sides, slices))
    time = account.pack_account(run, slices, owners, sides, origin)
    profile = stacks.pack_profile(found, owners, [run], origin, run.windows)
    folds = processes.folds_of(pictures, profile)
    panels = {
        "timeline": charts.timeline(run, origin),
        "power": capping.panels if capping else [],
        "cluster": charts.cluster(run, origin),
        **{f"pool-{n}": tasks.panels(pool, origin) for n, pool in enumerate(pools)},
    }
    places = sources.places_of(run, {one["app"] for one in profile["sources"]}) if profile else []
    has_matrix = len({(place.host, place.rank) for place in places}) > 1
    logs = Logs(run, linked=(attempt for pool in pools for attempt in pool.slowest()))
    views = links.Views(profile, slices, panels["timeline"], logs, pools, has_matrix)
    linked = [(finding, views.links(finding)) for finding in findings]
    names = list(dict.fromkeys(filter(None, (one.variant for one in measured_rounds(run)))))
    data = {"hosts": list(run.hosts), **axis, "charts": panels, "profile": profile}
    data |= {"places": places, "variants": names, "findings": views.followed}
    data |= {"account": time, "stalls": account.stalls(findings)}
    data |= {"owners": owners.listed(), "opening_view": processes.opening_view(run, folds)}
    data["unlike_hosts"] = len(folds) > 1 and not processes.is_narrowed(pictures)
    is_a_look = not run.apps or processes.is_narrowed(pictures)
    picture = next((one.text for one in folds if one.programs and is_a_look), None)
    offered, repeated = offered_load(run), repeated_windows(run)
    data["curves"] = curves.curves(run, offered)
    data["repeated"] = [(one.name, len(one.windows)) for one in repeated if one.windows[1:]]
    data["other_hosts"] = sources.have_other_hosts(sides)
    write_page(
        path,
        "run.html",
        data,
        run=run,
        short_commit=short_commit,
        headline=verdict.headline(run, findings, comparisons, gate, picture),
        folds=folds,
        folds_lead=picture and not run.warnings and all(f.severity == "info" for f in findings),
        troubles=run.warnings,
        has_matrix=has_matrix,
        failures=[pair for pair in linked if pair[0].kind in links.FAILURES],
        findings=[pair for pair in linked if pair[0].kind not in links.FAILURES],
        tiles=verdict.tiles(run, pools),
        gate=gate,
        offered=offered,
        repeated=repeated,
        lead=verdict.gravest(comparisons) if comparisons else None,
        most_open=verdict.MOST_OPEN,
        variants=variants.tables(selection),
        comparisons=[
            (one, links.differences(profile, [(one.base.label, one.run.label)], one))
            for one in comparisons
        ],
        pools=pools,
        pool_tiles=tasks.tiles,
        pool_notes=tasks.notes,
        round_labels={one.id: window_label(selection, one) for one in run.windows if pools},
        ranks=tasks.ranks(run),
        power=capping,
        counters=counters.scopes(run),
        hosts=sorted(run.hosts.values(), key=lambda host: host.status == "ok"),
        facts=hosts.facts(run),
        doubts=hosts.doubts(run),
        costs=cost(run),
        logs=logs,
    )


def write_comparison(
    comparisons: Sequence[Comparison], path: Path, gate: Gate | None = None
) -> None:
    """The page of one run against another, or of each variant of a sweep against the first."""
    names = iterations.names_of(comparisons)
    found, pairs = sources.sources_of_sides(
        comparisons, lambda side, label: iterations.mean_iterations(side, label, names)
    )
    runs = [side.run for one in comparisons for side in (one.base, one.run)]
    profile = stacks.pack_profile(found, owners := Owners(found), runs, 0.0)
    lead = verdict.gravest(comparisons)
    base, run = next(own[0] for one, own in zip(comparisons, pairs, strict=True) if one is lead)
    opening: links.View = {"variant": run, "against": f"variant:{base}", "window": ""}
    opening |= links.explaining(profile, lead)
    data: dict[str, object] = {
        "windows": [],
        "charts": {},
        "profile": profile,
        "owners": owners.listed(),
        "variants": list(dict.fromkeys(name for own in pairs for pair in own for name in pair)),
        "two_runs": True,
        "merged": names,
        "whole_runs": lead.run.windows is None,
        "fewest_samples": FEWEST_SAMPLES,
        "other_hosts": sources.have_other_hosts([lead.base, lead.run]),
        "opening_view": opening,
    }
    linked = [
        (one, links.differences(profile, own, one))
        for one, own in zip(comparisons, pairs, strict=True)
    ]
    write_page(
        path,
        "comparison.html",
        data,
        lead=lead,
        most_open=verdict.MOST_OPEN,
        comparisons=linked,
        gate=gate,
        short_commit=short_commit,
    )

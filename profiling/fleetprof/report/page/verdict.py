"""The top of the page: what matters most, and the run in a few figures."""

import math
from collections.abc import Sequence

from fleetprof.analysis.compare import NO_VERDICT, Comparison
from fleetprof.analysis.compare.gate import Gate
from fleetprof.analysis.findings import Finding
from fleetprof.analysis.pools import Pool
from fleetprof.model.profile_choice import profiles_in
from fleetprof.model.run import StoredRun
from fleetprof.model.selection import captures_of, elapsed, measured_rounds, spoiled_rounds
from fleetprof.report.page.links import FAILURES
from fleetprof.report.page.numbers import amount
from fleetprof.text import fold_hosts

GRAVEST_FIRST = ("failed", "slower", "faster", "inconclusive", "same", NO_VERDICT)
MOST_OPEN = 2  # comparisons; more are folded to their sentences
ENDINGS = {
    "failed": "The run failed.",
    "partial": "The run's data is partial.",
    "interrupted": "The run was interrupted.",
    "running": "The run is still going.",
}


def gravest(comparisons: Sequence[Comparison]) -> Comparison:
    def order(one: Comparison) -> tuple[int, float]:
        loss = (one.ratio or math.inf) if one.outcome == "slower" else 0.0
        return GRAVEST_FIRST.index(one.outcome), -loss

    return min(comparisons, key=order)


def headline(
    run: StoredRun,
    findings: Sequence[Finding],
    comparisons: Sequence[Comparison],
    gate: Gate | None = None,
    picture: str | None = None,
) -> str:
    """What matters most of the findings, how the run ended, and what it set out to compare.

    `picture` is what the oddest hosts are doing, in a look at whole hosts.
    """
    if failure := next((one for one in findings if one.kind in FAILURES), None):
        return failure.text
    if run.status == "failed":
        return ENDINGS[run.status]
    untidy = [one for one in (*run.executions, *run.auxiliary) if one.teardown_failed]
    if untidy and (gate is None or gate.outcome == "passed"):
        app = untidy[0].app
        hosts = fold_hosts({one.host for one in untidy if one.app == app})
        return f"The teardown of {app} failed on {hosts}"
    if gate:
        return gate.text
    if findings and findings[0].severity == "critical":
        return findings[0].text
    if run.status != "ok":
        return ENDINGS[run.status]
    if comparisons:
        lead = gravest(comparisons)
        return lead.offered_load.text if lead.offered_load and not lead.is_judged else lead.text
    if findings and findings[0].severity == "warning":
        return findings[0].text
    if not any(capture.reading.has_data for _, capture in captures_of(run.executions)):
        return "The run ended well. No collector recorded anything."
    return picture or "Nothing stands out."


def tiles(run: StoredRun, pools: Sequence[Pool]) -> list[tuple[str, str]]:
    """Labels and figures. What was not measured gets no tile."""
    good = sum(host.status == "ok" for host in run.hosts.values())
    shown = [("Hosts", f"{good}" if good == len(run.hosts) else f"{good} of {len(run.hosts)} ok")]
    executions = [one for one in run.executions if one.app is not None] or run.executions
    if (seconds := elapsed(executions)) is not None:
        # A pool also takes time to launch its first task and to finish its last.
        seconds = max([seconds, *(pool.span[1] - pool.span[0] for pool in pools)])
        shown.append(("Duration", amount(seconds, "s")))
    if rounds := {window.id for window in measured_rounds(run)}:
        good, every = len(rounds - spoiled_rounds(run).keys()), len(rounds)
        shown.append(("Rounds", f"{good}" if good == every else f"{good} of {every} ok"))
    counted = (one for one in profiles_in(run.executions) if not one.capture.reading.is_repeat)
    if samples := sum(one.profile.sample_count or 0 for one in counted):
        shown.append(("Stack samples", f"{samples:,}"))
    if run.start_skew_ms is not None:
        shown.append(("Start skew", amount(run.start_skew_ms, "ms")))
    return shown

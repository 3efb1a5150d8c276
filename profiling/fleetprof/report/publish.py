"""Everything that is derived from a run's raw files: tables, findings, summary and page."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fleetprof.analysis.compare import Comparison, compare_variants, overhead
from fleetprof.analysis.findings import Finding
from fleetprof.analysis.rules import find
from fleetprof.errors import NO_ROOM, FleetprofError, PartialError, unstorable
from fleetprof.model.run import StoredRun
from fleetprof.report.comparison.result import Result
from fleetprof.report.history.figures import write_figures
from fleetprof.report.page import write_report
from fleetprof.report.summary import Summary, summarise
from fleetprof.store.extracts import write_extracts
from fleetprof.store.load import load_run
from fleetprof.store.manifest import write_json
from fleetprof.store.naming import named
from fleetprof.store.tables import write_tables


class Judged(NamedTuple):
    summary: Summary
    result: Result
    findings: list[Finding]
    compared: list[Comparison]


def publish(folder: Path, symbols: Sequence[str] | None = None) -> Summary:
    return publish_and_judge(folder, symbols)[0]


@np.errstate(all="ignore")  # a sum that overflows is shown as not measured
def judge(run: StoredRun) -> Judged:
    """Nothing is written."""
    findings, variants, slowdown = find(run), compare_variants(run), overhead(run)
    result = Result.of(variants, run.gate)
    summary = summarise(run, findings, variants, slowdown)
    summary["gate"] = result.gate and result.gate.as_json()
    return Judged(summary, result, findings, [*variants, *filter(None, [slowdown])])


@np.errstate(all="ignore")
def publish_and_judge(folder: Path, symbols: Sequence[str] | None = None) -> tuple[Summary, Result]:
    """With the comparisons of its sweep, and their gate if it was run as one."""
    run = load_run(folder, thorough=True)
    try:
        run = named(run, symbols)
        summary, result, findings, compared = judge(run)
        write_json(folder / "summary.json", summary)
        write_figures(run)
        write_extracts(run)
        write_report(
            run, findings, folder / "report.html", compared, result.gate, summary["pictures"]
        )
        write_tables(run)
    except OSError as error:
        raise PartialError(_unwritten(folder, error)) from error
    except FleetprofError as error:
        cause = error.__cause__
        problems = [_unwritten(folder, cause)] if isinstance(cause, OSError) else error.problems
        raise PartialError(*problems) from error
    return summary, result


def _unwritten(folder: Path, error: OSError) -> str:
    # A disk that is full may have kept a host's files from coming, too.
    task = "collect" if error.errno in NO_ROOM else "report"
    return f"the report cannot be written: {error.filename or folder}: {unstorable(error, task)}"


def summary_so_far(folder: Path) -> Summary:
    """Of a run that may still be going. Nothing is written."""
    return summarise(load_run(folder), (), (), None) | {"gate": None}

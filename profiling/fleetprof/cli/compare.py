"""`compare`: is a candidate slower than a base, by how much, how sure, and where."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from fleetprof.cli._gate import GATE_HELP, GateFlags, write_file
from fleetprof.cli.task import command, print_json, run_folder, tell
from fleetprof.errors import ExitCode, UsageError

if TYPE_CHECKING:
    from fleetprof.analysis.compare import Comparison
    from fleetprof.report.comparison.result import Result


@command(
    examples={
        "Fail if the latest run is over 5% worse than main": "--base main --fail-above 5%",
        "Compare the variants of the latest sweep, for a pull request": "--markdown comment.md",
        "Compare one run's windows by a label": "--by format --window 'query*'",
    },
    base="ID: The run to compare against: an id, a tag, or latest. "
    "Without it, the variants of a sweep are compared with the first.",
    by="LABEL: Compare one run's windows by this label, each value with the first.",
    window="GLOB: Compare only the windows, or variants, that match.",
    html="FILE: Where to write the differential flame graph (default: in the run's folder).",
    **GATE_HELP,
)
def compare(
    base: str | None = None,
    run: str = "latest",
    by: str | None = None,
    window: str | None = None,
    fail_above: str | None = None,
    fail_inconclusive: bool = False,
    markdown: str = "",
    junit: str = "",
    html: str = "",
    json: bool = False,
    out: str = "runs",
) -> int:
    """Say whether a run is slower than a base, by how much, how sure, and where."""
    from fleetprof.report.comparison.result import Result
    from fleetprof.report.comparison.terminal import show, show_gate

    flags = GateFlags(fail_above, fail_inconclusive, markdown, junit, json)
    with flags.reporting():
        _refuse_misuse(base, by, window, html)
        base_folder = None if base is None else run_folder(out, base)
        folder = run_folder(out, run)
        result = Result.of(_comparisons(base_folder, folder, by, window), flags.settings())
        against = base_folder.name if base_folder else "windows" if by else "variants"
        page = _write_page(result, html, folder / f"compare-{against}.html")
        flags.write(result)

    if json:
        print_json(_document(result, page, is_one_run=base is None))
    elif flags.stdout_is_free:
        show(result)
        has_profiles = any(one.functions or one.functions_of for one in result.comparisons)
        if page and (has_profiles or html):
            tell(f"\n{'Differential flame graph' if has_profiles else 'Page'}: {page}")
    show_gate(result, flags.stdout_is_free)
    return result.gate.exit_code if result.gate else ExitCode.OK


def _refuse_misuse(base: str | None, by: str | None, window: str | None, html: str) -> None:
    for flag, value in (("--base", base), ("--by", by), ("--window", window)):
        if value is not None and not value.strip():  # as from a variable that CI did not set
            raise UsageError(f"{flag}: is empty. Give it a value, or leave it out.")
    if base and by:
        raise UsageError("--by compares within one run. Leave out --base, or use --window.")
    if html == "-":
        raise UsageError("--html: a page cannot go to standard output. Name a file.")


def _comparisons(
    base: Path | None, folder: Path, by: str | None, window: str | None
) -> list["Comparison"]:
    from fleetprof.analysis.compare import compare_by, compare_runs, compare_variants
    from fleetprof.store.load import load_run

    run = load_run(folder)
    if base:
        return [compare_runs(load_run(base), run, window)]
    if found := compare_by(run, by.strip(), window) if by else compare_variants(run, window):
        return found
    raise UsageError(
        f"run {run.id} has no two variants to compare. Name another run with --base ID (`runs` "
        "lists the ids and tags), or a label of its windows with --by LABEL."
    )


def _write_page(result: "Result", asked: str, default: Path) -> Path | None:
    from fleetprof.report.page import write_comparison

    def write(path: Path) -> None:
        write_comparison(result.comparisons, path, result.gate)

    page = Path(asked or default)
    try:
        write_file("--html", page, write)
    except UsageError as error:
        if asked:
            raise
        tell(str(error), sys.stderr)  # runs that are kept read-only can still be compared
        return None
    return page


def _document(result: "Result", page: Path | None, is_one_run: bool) -> object:
    """With several candidates, the top level is of the worst."""
    gate = result.gate
    document = result.worst_first[0].as_json()
    document |= {"page": page and str(page), "gate": gate and gate.as_json()}
    if is_one_run:
        document["comparisons"] = [one.as_json() for one in result.comparisons]
    if gate and gate.outcome == "error":  # as after any other error
        document |= {"status": "failed", "exit": gate.exit_code, "errors": [gate.text]}
    return document

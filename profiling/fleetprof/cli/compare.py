"""`compare`: is a run slower than a base, by how much, how sure, and where."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from fleetprof.cli.task import command, print_json, run_folder, tell
from fleetprof.errors import ExitCode, UsageError

if TYPE_CHECKING:
    from fleetprof.analysis.compare import Comparison


@command(
    base="The run to compare against: an id, a tag, or latest.",
    fail_above="Exit 6 if the run is surely slower, and by more than this, such as 5%.",
    markdown="Also write the comparison to this Markdown file.",
    junit="Also write it to this JUnit XML file.",
    html="Where to write the differential flame graph (default: in the run's folder).",
)
def compare(
    base: str = "",
    run: str = "latest",
    fail_above: str | None = None,
    markdown: str = "",
    junit: str = "",
    html: str = "",
    json: bool = False,
    out: str = "runs",
) -> int:
    """Say whether a run is slower than a base, by how much, how sure, and where."""
    if not base:
        raise UsageError("compare needs --base ID. `runs` lists the ids and tags.")
    limit = None if fail_above is None else _limit(fail_above)

    from fleetprof.analysis.compare import SAME_RUN, compare_runs
    from fleetprof.report import comparison
    from fleetprof.report.page import write_comparison
    from fleetprof.store.load import load_run

    folders = [run_folder(out, name) for name in (base, run)]
    before, after = map(load_run, folders)
    result = compare_runs(before, after)
    if before.id == after.id:
        tell(SAME_RUN, sys.stderr)
    if markdown:
        _write("--markdown", Path(markdown), comparison.markdown(result))
    if junit:
        _write("--junit", Path(junit), comparison.junit(result, limit or 0.0))
    page = Path(html) if html else folders[1] / f"compare-{folders[0].name}.html"
    written = True
    try:
        _write("--html", page, lambda path: write_comparison(result, path))
    except UsageError as error:
        if html:
            raise
        # Runs kept read-only can still be compared.
        tell(str(error), sys.stderr)
        written = False
    if json:
        print_json(result.as_json() | {"page": str(page) if written else None})
    else:
        comparison.show(result)
        if written:
            tell(f"\nDifferential flame graph: {page}")
    return ExitCode.OK if limit is None else _gate(result, limit)


def _limit(text: str) -> float:
    match = re.fullmatch(r"\+?([0-9]{1,9}(?:\.[0-9]*)?|\.[0-9]+) *(%?)", text.strip())
    # 0.05 could be meant as 5% or as 0.05%.
    if not match or (not match[2] and 0 < float(match[1]) < 1):
        raise UsageError(f'--fail-above: "{text}" is not a percentage. Write it like 5% or 0.5%.')
    return float(match[1]) / 100


def _gate(result: "Comparison", limit: float) -> int:
    deciding = [change for change in result.changes if change.decides]
    if not deciding:
        raise UsageError(
            "--fail-above has nothing to judge: the runs share no finished app, metric or window. "
            "Compare two good runs of one job."
        )
    if slower := [change.title for change in deciding if change.regressed(limit)]:
        tell(f"Slower by more than {limit * 100:g}%: {', '.join(slower)}", sys.stderr)
        return ExitCode.REGRESSION
    if any(change.verdict == "inconclusive" for change in deciding):
        print("--fail-above passes, but a regression is not ruled out.", file=sys.stderr)
    return ExitCode.OK


def _write(flag: str, path: Path, content: str | Callable[[Path], object]) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content, "utf-8") if isinstance(content, str) else content(path)
    except OSError as error:
        problem = f"{path}: cannot be written: {error.strerror}. Give {flag} another file."
        raise UsageError(problem) from error

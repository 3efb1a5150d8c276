"""`runs` and `history`: a folder of runs as a whole."""

import sys
from pathlib import Path

from fleetprof.cli.task import command, print_json, tell
from fleetprof.errors import UsageError
from fleetprof.text import fold_hosts, short_commit


@command(
    tag="GLOB: Only the runs with such a tag.",
    examples={"List the nightly runs that CI kept": "--out ci-runs --tag 'nightly-*'"},
)
def runs(out: str = "runs", json: bool = False, tag: str | None = None) -> None:
    """List the runs."""
    from fleetprof.report.terminal import Column, Screen, status_text
    from fleetprof.store.listing import listed
    from fleetprof.store.runs import has_tag, runs_in

    found = runs_in(Path(out))
    rows = [listed(one) for one, about in found.items() if tag is None or has_tag(about, tag)]
    if json:
        print_json(rows)
    elif not rows:
        tell(f'No run in {out} has a tag like "{tag}".' if found else f"There is no run in {out}.")
    else:
        columns = {
            Column("id", "whole"): [row["id"] for row in rows],
            Column("status", "whole"): [status_text(row["status"]) for row in rows],
            Column("tag"): [row["tag"] or "" for row in rows],
            Column("commit"): [short_commit(row["commit"]) for row in rows],
            Column("hosts"): [fold_hosts(row["hosts"]) for row in rows],
            Column("apps"): [", ".join(row["apps"]) for row in rows],
            Column("sweep"): [
                " ".join(f"{name}={','.join(values)}" for name, values in row["sweep"].items())
                for row in rows
            ],
        }
        columns = {column: cells for column, cells in columns.items() if any(cells)}
        Screen().table(list(columns), zip(*columns.values(), strict=True))


@command(
    tag="GLOB: Only the runs with such a tag.",
    window="GLOB: Only the windows, or variants, that match.",
    markdown="Write the steps and the latest runs as Markdown; - is standard output.",
    html="Write a page with a plot of each quantity.",
    examples={
        "See where any runtime or metric stepped": "",
        "Plot one app's nightly runs": "--tag 'nightly-*' --app load --html history.html",
    },
)
def history(
    tag: str | None = None,
    app: str | None = None,
    window: str | None = None,
    markdown: str = "",
    html: str = "",
    json: bool = False,
    out: str = "runs",
) -> None:
    """List the runs' figures by commit, and mark their steps."""
    from fleetprof.cli._gate import write_file
    from fleetprof.cli._program import as_typed
    from fleetprof.report.history import text
    from fleetprof.report.history.reading import read_history

    if html == "-" or (html and html == markdown):
        raise UsageError("--html: needs a file of its own, such as history.html.")
    if json and markdown == "-":
        raise UsageError("--markdown and --json both write to standard output. Name a file.")
    found = read_history(Path(out), tag, app, window)
    if html:
        from fleetprof.report.history.plot import write_plot

        write_file("--html", Path(html), lambda path: write_plot(found, path))
    if markdown == "-":
        sys.stdout.write(text.markdown(found))
        return
    if markdown:
        write_file("--markdown", Path(markdown), text.markdown(found))
    if json:
        print_json(found.as_json())
    else:
        text.show(found, as_typed())
        if html:
            tell(f"\nPlot: {html}")

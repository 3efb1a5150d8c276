"""`runs` and `history`: a folder of runs as a whole."""

from pathlib import Path

from fleetprof.cli.task import command, print_json, tell
from fleetprof.text import fold_hosts


@command()
def runs(out: str = "runs", json: bool = False) -> None:
    """List the runs."""
    from fleetprof.report.terminal import make_console, status_text, table
    from fleetprof.store.listing import listed
    from fleetprof.store.runs import list_runs

    rows = list(map(listed, list_runs(Path(out))))
    if json:
        print_json(rows)
    elif not rows:
        tell(f"There is no run in {out}.")
    else:
        cells = (
            (id, status_text(status), tag or "", fold_hosts(hosts), ", ".join(apps))
            for id, status, tag, _, hosts, apps, _ in map(dict.values, rows)
        )
        make_console().print(table(("id", "status", "tag", "hosts", "apps"), cells))

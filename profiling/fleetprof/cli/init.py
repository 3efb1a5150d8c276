"""Help with writing a cluster file: `init` and `schema`."""

import shlex
from pathlib import Path

from invoke.context import Context

from fleetprof.cli.task import command, print_json
from fleetprof.errors import ExitCode
from fleetprof.text import printable


@command(
    hosts="A range, a word like slurm, or demo for a copy of the demo (default: this machine).",
    to="The file (default: cluster.yml).",
    dry="Write nothing.",
)
def init(context: Context, hosts: str = "", to: str = "cluster.yml", dry: bool = False) -> int:
    """Write a starter cluster file."""
    from fleetprof.spec.starter import write_starter

    if dry:
        print(printable(f"Would write {to}."))
        return ExitCode.OK
    write_starter(Path(to), hosts)
    print(printable(f"Wrote {to}. Run it with: fleetprof run --hosts {shlex.quote(to)}"))
    return ExitCode.OK


@command()
def schema(context: Context) -> int:
    """Print the cluster file's JSON Schema, for editors."""
    from fleetprof.collectors import options
    from fleetprof.spec.schema import cluster_schema

    print_json(cluster_schema(options()))
    return ExitCode.OK

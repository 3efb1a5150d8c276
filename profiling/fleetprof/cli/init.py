"""Help with writing a cluster file: `init` and `schema`."""

import shlex
from pathlib import Path

from fleetprof.cli._program import as_typed
from fleetprof.cli.task import command, print_json, tell


@command(
    hosts="A range, a word like slurm, or demo for a copy of the demo (default: this machine).",
    to="The file (default: cluster.yml).",
    dry="Write nothing.",
    examples={"For three hosts": "--hosts 'node[1-3]'", "A copy of the demo": "--hosts demo"},
)
def init(hosts: str = "", to: str = "cluster.yml", dry: bool = False) -> None:
    """Write a starter cluster file."""
    from fleetprof.spec.starter import write_starter

    if dry:
        tell(f"Would write {to}.")
        return
    write_starter(Path(to), hosts)
    tell(f"Wrote {to}. Run it with: {as_typed()} run --hosts {shlex.quote(to)}")


@command(examples={"Print it": ""})
def schema() -> None:
    """Print the cluster file's JSON Schema, for editors."""
    from fleetprof.collectors import options
    from fleetprof.spec.schema import cluster_schema

    print_json(cluster_schema(options()))
